"""A scanner is a chain of steps: written inline, in a YAML file, or shipped under a name."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError, ValidationInfo

from medda.errors import InputError, unknown_name
from medda.scanner import CORRUPTIONS
from medda.scanner.steps import Step, first_problem
from medda.settings import Settings
from medda.yaml_reading import read_yaml

PROFILES = {path.stem: path for path in sorted(Path(__file__).parent.glob("profiles/*.yaml"))}

_Part = str | Path | Step | Mapping[str, Any]
ScannerLike = _Part | Sequence[_Part]
"""A profile's name, a profile's file, a step, or a list of these."""


class Profile(Settings):
    """The content of a profile's file."""

    description: str = ""
    steps: tuple[Step, ...] = Field(min_length=1)


def read_profile(path: Path) -> Profile:
    try:
        content = read_yaml(path)
        return Profile.model_validate({"steps": content} if isinstance(content, list) else content)
    except OSError as error:
        raise InputError(f"Cannot read the scanner profile {path}: {error}") from error
    except ValidationError as error:
        problem = first_problem(error)
        raise InputError(f"{path} must list a scanner's `steps`. {problem}") from error


def _steps_of(part: Any, folder: Path) -> Sequence[Any]:
    if not isinstance(part, str | Path):
        return [part]
    text = str(part).strip()
    if text.lower().endswith((".yaml", ".yml")):
        return read_profile(folder / Path(text).expanduser()).steps
    if text.lower() in PROFILES:
        return read_profile(PROFILES[text.lower()]).steps
    if ":" not in text and text.lower() not in CORRUPTIONS:
        raise InputError(unknown_name("profile or corruption", text, [*PROFILES, *CORRUPTIONS]))
    return re.split(r",(?=\s*\w+\s*:)", text)  # gamma:2,blur:1


def _expand_profiles(value: Any, info: ValidationInfo) -> list[Any]:
    """A profile's file is relative to the validation context's `folder`, if there is one."""
    folder = (info.context or {}).get("folder", Path())
    parts = value if isinstance(value, list | tuple) else [value]
    return [step for part in parts for step in _steps_of(part, folder)]


ScannerSpec = Annotated[tuple[Step, ...], Field(min_length=1), BeforeValidator(_expand_profiles)]
"""A recipe's `scanner:`. Profiles expand on loading, so a saved recipe needs no other file."""

_SPEC: TypeAdapter[ScannerSpec] = TypeAdapter(ScannerSpec)


def parse_scanner(spec: ScannerLike) -> ScannerSpec:
    try:
        return _SPEC.validate_python(spec)
    except ValidationError as error:
        raise InputError(first_problem(error)) from error
