"""A scanner is a chain of steps: written inline, in a YAML file, or shipped under a name."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from medda.errors import InputError, unknown_name
from medda.scanner import CORRUPTIONS
from medda.scanner.corruption import SEVERITIES, Corruption
from medda.settings import Settings
from medda.yaml_reading import read_yaml

PROFILES = {path.stem: path for path in sorted(Path(__file__).parent.glob("profiles/*.yaml"))}


class Step(Settings):
    """`{name: blur, severity: 2}` or `{name: gamma, gamma: 1.5}`.

    As text, these are `blur:2` and `gamma:gamma=1.5`. A stated parameter overrides the severity's.
    """

    model_config = ConfigDict(extra="allow")

    name: str
    """A generator from `medda list corruptions`."""
    severity: int | None = None
    """From 1 to 5."""

    @model_validator(mode="before")
    @classmethod
    def _read_text(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if re.search(r"=\s*\d+,\d", value):
            raise InputError(f"'{value}' has a decimal comma; decimals take a point.")
        name, _, settings = value.partition(":")
        fields = {"name": name.strip()}
        for setting in filter(str.strip, settings.split(",")):
            key, _, number = setting.rpartition("=")
            key = key.strip() or "severity"
            if key in fields:
                raise InputError(f"'{value}' gives {key} twice. Give it once.")
            fields[key] = number.strip()
        return fields

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        return CORRUPTIONS.check(name)

    @field_validator("severity", mode="before")
    @classmethod
    def _check_severity(cls, severity: Any) -> Any:
        if severity is not None and str(severity) not in map(str, SEVERITIES):
            raise InputError(
                f"A severity is 1, 2, 3, 4 or 5, not '{severity}'. A physical value goes with "
                "its parameter's name, as in gaussian_noise:sigma=0.06."
            )
        return severity

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        corruption, stated = self.corruption(), self.model_extra or {}
        stated.update(corruption.model_dump(include=set(stated)))  # Numbers in place of text.
        return self

    def corruption(self) -> Corruption:
        """The generator with its parameters set."""
        generator, stated = CORRUPTIONS.load(self.name), self.model_extra or {}
        for key in stated:
            if key not in generator.model_fields:
                choices = ["severity", *generator.model_fields]
                raise InputError(unknown_name(f"parameter of {self.name}", key, choices))
        if self.severity is None and not stated.keys() >= generator.levels.keys():
            raise InputError(
                f"{self.name} needs a severity from 1 to 5, as in {self.name}:3, "
                f"or a value for {' and '.join(generator.levels)}."
            )
        preset = generator.parameters_at(self.severity) if self.severity else {}
        try:
            return generator.model_validate(preset | stated)
        except ValidationError as error:
            raise InputError(f"{self.name}: {_first_problem(error)}") from error


class Profile(Settings):
    """The content of a profile's file."""

    description: str = ""
    steps: tuple[Step, ...] = Field(min_length=1)


_Part = str | Path | Step | Mapping[str, Any]
ScannerLike = _Part | Sequence[_Part]
"""A profile's name, a profile's file, a step, or a list of these."""


def parse_scanner(spec: ScannerLike) -> tuple[Step, ...]:
    try:
        return _SPEC.validate_python(spec)
    except ValidationError as error:
        raise InputError(_first_problem(error)) from error


def _expand_profiles(value: Any, info: ValidationInfo) -> list[Any]:
    """A profile's file is relative to the validation context's `folder`, if there is one."""
    folder = (info.context or {}).get("folder", Path())
    parts = value if isinstance(value, list | tuple) else [value]
    return [step for part in parts for step in _steps_of(part, folder)]


ScannerSpec = Annotated[tuple[Step, ...], Field(min_length=1), BeforeValidator(_expand_profiles)]
"""A recipe's `scanner:`. Profiles expand on loading, so a saved recipe needs no other file."""

_SPEC: TypeAdapter[ScannerSpec] = TypeAdapter(ScannerSpec)


def _steps_of(part: Any, folder: Path) -> Sequence[Any]:
    if not isinstance(part, str | Path):
        return [part]
    text = str(part).strip()
    if text.lower().endswith((".yaml", ".yml")):
        return _read_profile(folder / Path(text).expanduser()).steps
    if text.lower() in PROFILES:
        return _read_profile(PROFILES[text.lower()]).steps
    if ":" not in text and text.lower() not in CORRUPTIONS:
        raise InputError(unknown_name("profile or corruption", text, [*PROFILES, *CORRUPTIONS]))
    return re.split(r",(?=\s*\w+\s*:)", text)  # gamma:2,blur:1


def _read_profile(path: Path) -> Profile:
    try:
        content = read_yaml(path)
        return Profile.model_validate({"steps": content} if isinstance(content, list) else content)
    except OSError as error:
        raise InputError(f"Cannot read the scanner profile {path}: {error}") from error
    except ValidationError as error:
        problem = _first_problem(error)
        raise InputError(f"{path} must list a scanner's `steps`. {problem}") from error


def _first_problem(error: ValidationError) -> str:
    """One sentence on why pydantic refused a value."""
    problem = error.errors()[0]
    if "error" in problem.get("ctx", {}):
        return str(problem["ctx"]["error"])
    key = "".join(f"{part}: " for part in problem["loc"] if isinstance(part, str))
    return f"{key}{problem['msg']}, but got {problem['input']!r}."
