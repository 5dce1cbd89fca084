"""Self-contained HTML pages.

A template extends `base.html` and fills its `content` block. Its context holds `title` and,
optionally, `subtitle` and `synthetic`. `page.css` holds the shared classes.
"""

from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(
    loader=PackageLoader("medda.reporting"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)

SYNTHETIC = "SYNTHETIC: generated images. These results have no clinical meaning."
RESEARCH_USE = "medda is for research use. It is not a medical device."


def render_page(template_name: str, **context: object) -> str:
    """Fill a template of `templates/`. Every value is escaped, so users' text stays text."""
    return _TEMPLATES.get_template(template_name).render(
        synthetic_notice=SYNTHETIC, research_use=RESEARCH_USE, **context
    )
