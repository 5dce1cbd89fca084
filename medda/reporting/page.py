# TEMPORARY: goes with base.html, once no page has a template of its own.
from medda.reporting.formats.html import _TEMPLATES


def render_page(template_name: str, **context: object) -> str:
    return _TEMPLATES.get_template(template_name).render(**context)
