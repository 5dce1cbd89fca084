"""The manual keeps up with the code. Nothing here runs a command."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from docs.references import PAGES
from medda.cli import app
from medda.methods import METHODS
from medda.recipe.data import DomainSettings
from medda.recipe.schema import Recipe

ROOT = Path(__file__).parents[1]
MEDDA = typer.main.get_command(app)
FENCED = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
WHOLE_LINE = re.compile(r"^(?: *|torchrun .* -m )medda (.+)", re.MULTILINE)
MENTION = re.compile(r"`medda\s([^`]+)`")
OVERRIDE = re.compile(r"--set\s+'?([a-z][\w.]*)=")


def check_page(text):
    """A line in a code block must be complete; one with … or in a sentence may leave things out."""
    for block in FENCED.findall(text):
        for line in WHOLE_LINE.findall(block.replace("\\\n", " ")):
            check_command(line, is_complete="…" not in line)
    indented = re.findall(r"^    medda (.+)", FENCED.sub("", text), re.MULTILINE)
    for line in (*indented, *MENTION.findall(FENCED.sub("", text))):
        check_command(line, is_complete=False)
    for key in OVERRIDE.findall(text):
        check_key(key)


def check_command(line, is_complete):
    name, *words = shlex.split(line, comments=True)
    if name == "--trust":
        _, name, *words = words
    if name == "COMMAND":
        return
    command, words = (MEDDA, [name]) if name.startswith("-") else (MEDDA.commands[name], words)
    known = {"--help", *(option for parameter in command.params for option in parameter.opts)}
    assert set(re.findall(r"(?<![\w-])--[\w-]+", " ".join(words))) <= known, line
    if is_complete:
        command.make_context(name, words)


def check_key(key):
    section, *inner = key.split(".")
    settings = Recipe.model_fields[section].default
    if section == "method" and any(inner[0] in METHODS.load(m).option_types() for m in METHODS):
        return
    if inner:
        assert inner[0] in type(settings).model_fields, key
    if section == "data" and inner[1:] and inner[0] in ("source", "target", "test"):
        assert inner[1] in DomainSettings.model_fields, key


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_every_command_line_parses(page):
    check_page(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("Run `medda trian`.", KeyError),
        ("Run `medda train\n--recipy x`.", AssertionError),
        ("Add `--set train.stepz=3`.", AssertionError),
        ("```\nmedda predict runs/a images\n```", typer.BadParameter),
        ("```\nmedda shift a b --out c --seed many\n```", typer.BadParameter),
    ],
)
def test_a_wrong_command_line_is_noticed(text, error):
    with pytest.raises(error):
        check_page(text)


@pytest.mark.parametrize("page", PAGES)
def test_a_generated_page_is_current(page):
    committed = (ROOT / "docs" / page).read_text(encoding="utf-8")
    assert committed == PAGES[page](), "Run `make references`."
