"""The recipes that come with medda."""

from pathlib import Path

from medda.errors import InputError, unknown_name

_PACKAGE = Path(__file__).parent
# A wheel holds the checkout's recipes/ folder inside the package.
FOLDER = next(filter(Path.is_dir, [_PACKAGE / "shipped", _PACKAGE.parents[1] / "recipes"]))


def shipped_recipes() -> dict[str, Path]:
    paths = sorted(FOLDER.rglob("*.yaml"), key=lambda path: (len(path.parts), path))
    return {path.relative_to(FOLDER).as_posix(): path for path in paths}


def find_recipe(name: str | Path) -> Path:
    """The file at this path, or else the shipped recipe of this name."""
    if (path := Path(name).expanduser()).is_file():
        return path
    shipped = shipped_recipes()
    if (key := path.as_posix().lower().removesuffix(".yaml") + ".yaml") in shipped:
        return shipped[key]
    raise InputError(f"There is no file {name}. {unknown_name('recipe', name, shipped)}")


def recipe_summaries() -> dict[str, str]:
    """Each shipped recipe's first line, which is a comment."""
    texts = {name: path.read_text(encoding="utf-8") for name, path in shipped_recipes().items()}
    return {name: text.partition("\n")[0].lstrip("# ") for name, text in texts.items()}
