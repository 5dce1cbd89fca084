"""The one place that reads YAML: as text, and within limits."""

import re
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import yaml

from medda.errors import InputError
from medda.files import read_text

MOST_BYTES = 1_000_000
LEAST_BYTES_PER_VALUE = 20  # Parsing takes its time by the value, however short.
MOST_LEVELS = 20
SPACING = re.compile(r"(?<![^\r\n])[- \xa0]*(?:\w+:[ \xa0]+)?")
"""A line up to its value. Copied from a web page, it has no-break spaces."""


def read_yaml(path: Path) -> Any:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over 1 MB, so it holds no settings. Give a YAML file.")
    return parse_yaml(read_text(path), str(path))


def parse_yaml(text: str, origin: str) -> Any:
    """Mappings and lists of text or None. `origin` starts any message."""
    text = SPACING.sub(lambda opening: opening[0].replace("\xa0", " "), text)
    if text.lstrip().startswith("```"):
        raise InputError(f"{origin} is wrapped in Markdown. Remove the lines that start with ```.")
    try:
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        remedy = error.note or (
            "Indent with spaces, and put single quotes around text with : # or \\ in it."
        )
        raise InputError(f"{origin}{line}: {str(error.problem)[:200]}. {remedy}") from None
    except yaml.reader.ReaderError as error:
        line = f", line {text.count(chr(10), 0, error.position) + 1}"
        raise InputError(f"{origin}{line} holds a control character. Remove it.") from None
    except (ValueError, OverflowError):
        raise InputError(f"{origin} has a \\U that is no character. Use single quotes.") from None


class _Extent(NamedTuple):
    """Of a value with its aliases written out."""

    size: int
    levels: int


class _TextLoader(yaml.SafeLoader):
    """Leaves typing to the schema: YAML's own guesses would make `no` False and `007` seven."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        first: [rule for rule in rules if rule[0].endswith((":null", ":merge"))]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    yaml_constructors: ClassVar = {
        tag: construct
        if tag is None or tag.endswith((":null", ":seq", ":map"))
        else yaml.SafeLoader.construct_yaml_str
        for tag, construct in yaml.SafeLoader.yaml_constructors.items()
    }

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._size = self._level = self._deepest = 0
        self._extents: dict[yaml.Node, _Extent] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        """Stop as soon as the document, with its aliases written out, is past a limit."""
        event = self.peek_event()
        if isinstance(event, yaml.AliasEvent):
            node = super().compose_node(parent, index)
            # A value that holds itself has no extent yet, and no end.
            self._count(self._extents.get(node, _Extent(0, MOST_LEVELS + 1)), event)
            return node
        size, deepest, self._deepest = self._size, self._deepest, 0
        self._count(_Extent(max(len(getattr(event, "value", "")), LEAST_BYTES_PER_VALUE), 1), event)
        self._level += 1
        node = super().compose_node(parent, index)
        self._level -= 1
        self._extents[node] = _Extent(self._size - size, self._deepest - self._level)
        self._deepest = max(deepest, self._deepest)
        if isinstance(node, yaml.MappingNode):
            _require_distinct_keys(node)
        return node

    def _count(self, extent: _Extent, event: yaml.Event) -> None:
        self._size += extent.size
        self._deepest = max(self._deepest, self._level + extent.levels)
        if self._deepest > MOST_LEVELS:
            problem = f"values are nested more than {MOST_LEVELS} deep"
            raise _error(problem, event, "No setting needs that: check the brackets and aliases.")
        if self._size > MOST_BYTES:
            most = MOST_BYTES // LEAST_BYTES_PER_VALUE
            problem = f"with its aliases written out, this is over 1 MB or {most:,} values"
            raise _error(problem, event, "Shorten it; a long list of cases belongs in a manifest.")


def _require_distinct_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key in (key for key, _ in mapping.value if isinstance(key, yaml.ScalarNode)):
        if key.value in seen:
            raise _error(f"'{key.value}' is repeated", key, "Give each key once.")
        seen.add(key.value)


def _error(problem: str, place: Any, remedy: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark, note=remedy)
