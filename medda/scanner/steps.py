"""One step of a scanner: a generator at a severity, or with stated physical parameters."""

import re
from typing import Any, Self

from pydantic import ConfigDict, ValidationError, field_validator, model_validator

from medda.errors import InputError, unknown_name
from medda.scanner import CORRUPTIONS
from medda.scanner.corruption import SEVERITIES, Corruption
from medda.settings import Settings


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
            raise InputError(f"{self.name}: {first_problem(error)}") from error


def first_problem(error: ValidationError) -> str:
    """One sentence on why pydantic refused a value."""
    problem = error.errors()[0]
    if "error" in problem.get("ctx", {}):
        return str(problem["ctx"]["error"])
    key = "".join(f"{part}: " for part in problem["loc"] if isinstance(part, str))
    return f"{key}{problem['msg']}, but got {problem['input']!r}."
