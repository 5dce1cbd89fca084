"""Write the references and the methods' catalogue from the code: `make references`."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import typer

import medda
from docs.recipe_reference import recipe_reference
from medda.cli import app
from medda.methods.options import CATALOGUE, catalogue_text

DOCS = Path(__file__).parent
MADE_BY = "<!-- Made by `make references`. Edit the code instead. -->"

COMMANDS_OPENING = """\
`medda COMMAND --help` prints the same, and `medda --version` the version. Each command is also a
[Python function](api.md), and ends with an [exit status](architecture.md#exit-status).
`--set` takes any [recipe key](recipe.md)."""

API_OPENING = """\
These are the functions and classes that the manual uses. A command's function takes what its
[command](commands.md) takes, and also [data in memory](data.md#data-in-python).
Bad input raises `medda.InputError`, and messages go to the `medda`
logger. `medda.__version__` is the version."""

RESULTS = {
    "medda.runs.run": "Run",
    "medda.reporting.clinical.report": "Report",
    "medda.reporting.document": "Document",
    "medda.workflows.compare": "Comparison",
    "medda.workflows.sample": "Worklist",
    "medda.workflows.calibrate": "Calibrated",
    "medda.workflows.audit": "Audit",
    "medda.workflows.shift": "Shift",
    "medda.workflows.corrupt": "Corrupted",
    "medda.workflows.stress": "StressTest",
    "medda.workflows.importing": "ImportedModel",
    "medda.workflows.export": "Exported",
    "medda.workflows.download": "Download",
    "medda.workflows.cache": "CacheUse",
}
PARTS = {
    "Writing a method": {"medda.methods.base": "Method Needs Batch"},
    "Losses": {
        "medda.losses": "LinearMMD MKMMD CORAL LMMD CMMD JMMD NuclearWasserstein DomainAdversarial "
        "SelfRefinement BNM MCC Entropy InformationLoss ramp"
    },
    "Images": {
        "medda.imaging.reading": "read_scan",
        "medda.imaging.discovery": "ref_for",
        "medda.imaging.pipelines": "chest_xray dermoscopy mri neutral pipeline_for",
        "medda.imaging.augmentation": "augment",
        "medda.workflows.bundle": "Preprocess",
        "medda.scanner.transforms": "RandScanner RandScannerd",
        "medda.scanner.virtual": "VirtualScanner",
        "medda.data.phantom": "write_phantom",
        "medda.data.brain_phantom": "write_brain_phantom",
    },
    "Statistics": {
        "medda.metrics.summary": "summarise Extras",
        "medda.drift.predictions": "observe",
        "medda.drift.distance": "separability mmd_test",
        "medda.drift.embedding": "embed",
        "medda.drift.scores": "label_free_scores",
        "medda.drift.label_shift": "bbse em reweight",
        "medda.drift.accuracy": "atc_threshold atc",
    },
    "Memory": {"medda.allocator": "reuse_freed_memory"},
}
MEMBERS = {
    "Run": "folder report",
    "Report": "verdict",
    "Document": "title synthetic sections results tables figures",
    "Method": "needs network label_space steps fit set_up forward align before_step after_step "
    "embed",
    "Needs": "source target batch_norm tokens frozen_backbone trained_backbone",
}
"""Of these classes, only so much is meant for users."""

Definition = ast.FunctionDef | ast.ClassDef


def command_reference() -> str:
    parts = ["# Command reference", MADE_BY, COMMANDS_OPENING]
    for name, command in typer.main.get_command(app).commands.items():
        shown = [parameter for parameter in command.params if not parameter.hidden]
        rows = ["| Argument or option | Default | Meaning |", "|---|---|---|", *map(_row, shown)]
        parts += [f"## `medda {name}`", command.help, "\n".join(rows)]
    return "\n\n".join(parts) + "\n"


def _row(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        usage = parameter.metavar or parameter.name.upper() + "..." * (parameter.nargs != 1)
    elif parameter.is_flag:
        usage = parameter.opts[0]
    else:
        usage = f"{parameter.opts[0]} {parameter.metavar or parameter.name.upper()}"
    stated = isinstance(parameter.show_default, str)
    value = parameter.show_default if stated else parameter.default
    default = "" if value is None or value is False else f"`{value}`"
    return f"| `{usage}` | {'required' if parameter.required else default} | {parameter.help} |"


def api_reference() -> str:
    sections = {
        "Functions": [(f"medda.{name}", home, name) for name, home in medda._HOMES.items()],
        "What they return": [(name, home, name) for home, name in RESULTS.items()],
        "Errors": [(f"medda.{name}", "medda", name) for name in medda.__all__],
    }
    for title, homes in PARTS.items():
        named = [(home, name) for home, names in homes.items() for name in names.split()]
        sections[title] = [(f"{home}.{name}", home, name) for home, name in named]
    parts = ["# API reference", MADE_BY, API_OPENING]
    for title, entries in sections.items():
        parts.append(f"## {title}")
        for heading, home, name in entries:
            parts += [f"### `{heading}`", *filter(None, _describe(*_find(home, name)))]
    return "\n\n".join(parts) + "\n"


def _find(module: str, name: str) -> tuple[str, Definition]:
    """The definition and its own module, through any modules that only pass it on."""
    path = DOCS.parent.joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    for node in ast.parse(file.read_bytes()).body:
        if isinstance(node, Definition) and node.name == name:
            return module, node
        if isinstance(node, ast.ImportFrom) and name in [alias.name for alias in node.names]:
            return _find(node.module or "", name)
    raise LookupError(f"{module} has no {name}.")


def _describe(module: str, node: Definition) -> list[str | None]:
    if isinstance(node, ast.FunctionDef):
        return [_code(_signature(node, node.name)), ast.get_docstring(node)]
    start = _constructor(module, node)
    return [
        start and _code(_signature(start, node.name)),
        ast.get_docstring(node),
        "\n".join(_members(node)),
    ]


def _constructor(module: str, owner: ast.ClassDef) -> ast.FunctionDef | None:
    """Its own, or one that it inherits within medda."""
    for node in owner.body:
        if isinstance(node, ast.FunctionDef) and node.name == "__init__":
            return node
    for base in owner.bases:
        with suppress(LookupError, FileNotFoundError):
            return _constructor(*_find(module, ast.unparse(base)))
    return None


def _members(owner: ast.ClassDef) -> Iterator[str]:
    for node, after in zip(owner.body, [*owner.body[1:], None], strict=True):
        match node:
            case ast.AnnAssign(target=ast.Name(id=name)):
                is_documented = isinstance(after, ast.Expr)
                usage, about = name, ast.literal_eval(after.value) if is_documented else ""
            case ast.FunctionDef(name=name):
                is_property = any("property" in ast.unparse(one) for one in node.decorator_list)
                usage = name if is_property else f"{name}({_parameters(node)})"
                about = ast.get_docstring(node) or ""
            case _:
                continue
        is_public = name == "__call__" or not name.startswith("_")
        if is_public and name in MEMBERS.get(owner.name, name).split():
            yield f"- `{usage}`" + (about and f": {' '.join(about.split())}")


def _signature(function: ast.FunctionDef, name: str) -> str:
    returned = ast.unparse(function.returns).strip("'") if function.returns else "None"
    ending = "" if returned == "None" else f" -> {returned}"
    if len(line := f"{name}({_parameters(function)}){ending}") <= 80:
        return line
    lines = ",\n    ".join(_parameter_list(function))
    return f"{name}(\n    {lines},\n){ending}"


def _parameters(function: ast.FunctionDef) -> str:
    return ", ".join(_parameter_list(function))


def _parameter_list(function: ast.FunctionDef) -> list[str]:
    """Without annotations, whose aliases mean nothing outside the source."""
    given = function.args
    leading = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(leading) - len(given.defaults)) + given.defaults
    star = [f"*{given.vararg.arg}"] if given.vararg else ["*"] * bool(given.kwonlyargs)
    listed = [
        *map(_parameter, leading, defaults),
        *star,
        *map(_parameter, given.kwonlyargs, given.kw_defaults),
        *([f"**{given.kwarg.arg}"] if given.kwarg else []),
    ]
    return [one for one in listed if one not in ("self", "cls")]


def _parameter(name: ast.arg, default: ast.expr | None) -> str:
    return f"{name.arg}={ast.unparse(default)}" if default else name.arg


def _code(text: str) -> str:
    return f"```text\n{text}\n```"


PAGES = {"commands.md": command_reference, "api.md": api_reference, "recipe.md": recipe_reference}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (DOCS / page).write_text(write(), encoding="utf-8")
    CATALOGUE.write_text(catalogue_text(), encoding="utf-8")
