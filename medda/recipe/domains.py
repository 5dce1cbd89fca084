"""One domain of a recipe: where its cases are, and which of them to take."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    WrapSerializer,
    model_validator,
)

from medda.data.adapters import ADAPTERS
from medda.data.paths import locate
from medda.recipe.findings import FindingSettings
from medda.scanner.profile import ScannerSpec


def as_list(value: Any) -> Any:
    """Let a recipe write one item where a list is allowed."""
    if value is None:
        return ()
    return value if isinstance(value, list | tuple) else (value,)


def _unwrap_single(value: Any, serialise: SerializerFunctionWrapHandler) -> Any:
    items = serialise(value)
    return items[0] if len(items) == 1 else items


def absolute(path: Path, base: Path) -> Path:
    return locate(path, base)


DatasetName = Annotated[str, AfterValidator(ADAPTERS.check)]
Values = Annotated[tuple[str, ...], BeforeValidator(as_list), Field(min_length=1)]


class DomainSettings(FindingSettings):
    """A set of cases. A plain string stands for its `path`."""

    path: Path | None = None
    """Class folders, a flat folder, a manifest or a published dataset, relative to the recipe.
    Without it, the cases come from `data.root`."""
    folder: Path | None = None
    """A folder or manifest inside `data.root`, when the root holds several."""
    dataset: DatasetName | None = None
    """The adapter that reads it. By default `data.dataset`, or whichever knows the layout."""
    columns: dict[str, str] = Field(default={})
    """This manifest's own column for a role, such as `{label: diagnosis}`, over `data.columns`."""
    where: dict[str, Values] = Field(default={})
    """Keep the cases whose column or DICOM tag has this value, or one of these values."""
    share: tuple[float, float] | None = None
    """Keep this range of the set's patients: `[0, 0.7]` and `[0.7, 1]` have nobody in common."""
    rename: dict[str, str] = Field(default={})
    """New names for this domain's classes, applied before `data.rename`."""
    scanner: ScannerSpec | None = None
    """A scanner profile that makes a virtual site of these images."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str | Path) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.path and self.folder:
            raise ValueError("Give either `path`, or `folder` for a place inside the root.")
        if self.share and not 0 <= self.share[0] < self.share[1] <= 1:
            raise ValueError("`share` is a rising range between 0 and 1, such as [0, 0.7].")
        return self

    @property
    def findings(self) -> FindingSettings:
        return FindingSettings(**self.model_dump(include=set(FindingSettings.model_fields)))

    def resolved(self, base: Path) -> Self:
        return self.model_copy(update={"path": self.path and absolute(self.path, base)})


Pool = Annotated[
    tuple[DomainSettings, ...], BeforeValidator(as_list), WrapSerializer(_unwrap_single)
]
"""One domain, or several that are used as one."""
