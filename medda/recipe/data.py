"""The `data:` section of a recipe: its domains, and how their cases are chosen and labelled."""

import logging
from collections.abc import Callable, Mapping, Sequence
from itertools import permutations
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    WrapSerializer,
    model_validator,
)

from medda.class_names import names_no_finding
from medda.data.datasets import ADAPTERS
from medda.data.paths import locate, require_found
from medda.errors import InputError, unknown_name
from medda.imaging.settings import as_list
from medda.names import finding_key, fold
from medda.runs.card import Labelling, ModelCard
from medda.scanner.profile import ScannerSpec
from medda.settings import Settings

ROLES = ("source", "target", "test", "labelled_target")

Identifiers = Literal["per_dataset", "per_site", "shared"]

log = logging.getLogger(__name__)


def _unwrap_single(value: Any, serialise: SerializerFunctionWrapHandler) -> Any:
    items = serialise(value)
    return items[0] if len(items) == 1 else items


DatasetName = Annotated[str, AfterValidator(ADAPTERS.check)]
Values = Annotated[tuple[str, ...], BeforeValidator(as_list), Field(min_length=1)]


class FindingSettings(Settings):
    """For tables that code findings as 1, 0, -1 or blank, and labels that list several."""

    finding: str | None = None
    """The finding to label by: a column, or a name in the labels. Published sets default to
    pneumonia."""
    uncertain: Literal["unlabelled", "positive", "negative", "own_class"] = "unlabelled"
    """What -1 stands for."""
    blank: Literal["unlabelled", "positive", "negative"] | None = None
    """What an empty cell stands for. By default negative in CheXpert, and unlabelled elsewhere."""
    other_findings: Literal["negative", "unlabelled"] = "negative"
    """What an image with other findings only is: `unlabelled` leaves the healthy as
    the only negatives."""


class SeveralFindings(FindingSettings):
    """Asks a reader for labels that list each image's findings."""

    names: tuple[str, ...] = ()
    """Empty for all that the labels or a published table have."""
    renamed: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, given: FindingSettings, names: Sequence[str], *renames: Mapping[str, str]) -> Self:
        if given.finding or given.uncertain == "own_class" or given.other_findings != "negative":
            raise InputError(
                "`finding`, `other_findings` and `uncertain: own_class` make classes of a single "
                "finding, and these labels are read as several. Remove them, or give every domain "
                "a `finding` and leave data.findings out."
            )
        final: dict[str, str] = {}
        for rename in map(cls.keyed, reversed(renames)):
            final |= {old: final.get(finding_key(new), new) for old, new in rename.items()}
        return cls(**dict(given), names=names, renamed=tuple(final.items()))

    @classmethod
    def for_model(cls, card: ModelCard) -> Self | None:
        """As its own cases were read, if it tells several findings."""
        if card.labels.exclusive:
            return None
        given = FindingSettings.model_validate(card.labelling.findings)
        return cls.of(given, card.classes, card.labelling.rename)

    @staticmethod
    def keyed(rename: Mapping[str, str]) -> dict[str, str]:
        return {finding_key(old): new.strip() for old, new in rename.items()}

    @property
    def rename(self) -> dict[str, str]:
        """New names, by the `finding_key` of the old ones."""
        return dict(self.renamed)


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


Pool = Annotated[
    tuple[DomainSettings, ...], BeforeValidator(as_list), WrapSerializer(_unwrap_single)
]
"""One domain, or several that are used as one."""


class DataSettings(Settings):
    """Which images a run learns from, adapts to and is scored on."""

    dataset: DatasetName | None = None
    """The adapter that reads `root`: see `medda list datasets`. By default, told by the layout."""
    root: Path | None = None
    """Where the dataset lies; `--data` sets it. Domains with no `path` take their cases from it."""
    domains: dict[str, Pool] = Field(default={})
    """Domains by name, for `source` and `target` to refer to and `medda compare` to pair."""
    source: Pool = ()
    """The labelled images to learn from: a path, a domain, a domain's name, or a list to pool."""
    sites_apart: bool = False
    """Do not pool the source's sites: draw every class from them in the same proportions, and let
    `dann` tell each from the others. A site is a value of `site`, or else an entry of `source`."""
    target: Pool = ()
    """The images to adapt to. Their labels, if any, are used for scoring alone. Without a
    target, only a source model is trained."""
    test: Pool = ()
    """Other images of the target site, scored in place of `target`."""
    labelled_target: Pool = ()
    """Target images whose labels may be trained on. Their patients are never scored."""
    labelled_target_fraction: float = Field(default=0, ge=0, lt=1)
    """The share of the target's patients, drawn at random, to use as `labelled_target`."""
    columns: dict[str, str] = Field(default={})
    """The manifests' own column for a role, such as `{label: diagnosis}`."""
    classes: tuple[str, ...] | None = Field(default=None, min_length=2)
    """The classes to keep, after renaming. By default, those of the source."""
    findings: Annotated[Values, WrapSerializer(_unwrap_single)] | None = None
    """Tell several findings for each image: these columns or names in the labels, or `all` that the
    source lists. Labels such as `Effusion|Mass` need no such key."""
    rename: dict[str, str] = Field(default={})
    """New names for classes, in every domain. Classes given the same name are merged."""
    positive_class: str | None = None
    """Of two classes, the one that sensitivity refers to. By default, told by their names."""
    bag_by: str | None = Field(default=None, min_length=1)
    """Make one case of the images that share a `patient`, a `study`, or another column or DICOM
    tag. It has whatever any of them shows."""
    phantom: Literal["chest", "brain"] = "chest"
    """The SYNTHETIC sites that stand in when no images are given."""
    identifiers: Identifiers = "per_dataset"
    """Where equal patient identifiers mean one person: in one dataset, at one site, or anywhere."""
    on_unreadable: Literal["error", "exclude"] = "error"
    """Stop at unreadable images, or count them and go on."""
    validation_fraction: float = Field(default=0.15, gt=0, lt=1)
    """The share of source patients kept for selection, calibration and the threshold."""
    test_fraction: float = Field(default=0.15, gt=0, lt=1)
    """The share of source patients kept for the source-side results."""

    @model_validator(mode="before")
    @classmethod
    def _expand_domain_names(cls, given: Any) -> Any:
        named = given.get("domains") if isinstance(given, dict) else None
        if not named or not isinstance(named, dict):
            return given
        return given | {
            role: [domain for item in as_list(given[role]) for domain in _look_up(item, named)]
            for role in ROLES
            if role in given
        }

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.labelled_target and self.labelled_target_fraction:
            raise ValueError("Give `labelled_target` or `labelled_target_fraction`, not both.")
        if self.validation_fraction + self.test_fraction >= 1:
            raise ValueError("`validation_fraction` and `test_fraction` leave nothing to train on.")
        if self.classes and len(set(map(fold, self.classes))) < len(self.classes):
            raise ValueError("`classes` names a class twice. Merge classes with `rename`.")
        if self.findings and (self.classes or self.positive_class):
            raise ValueError("`classes` and `positive_class` do not go with `findings`.")
        keys = [finding_key(name) for name in self.findings or ()]
        for name, key in zip(self.findings or (), keys, strict=True):
            if set(name) & set("|;?") or names_no_finding(name) or keys.count(key) > 1:
                raise ValueError(
                    f"`findings` cannot have '{name}'. List each finding once, as in [Effusion, "
                    "Mass], and leave out what says that there is none."
                )
        return self

    @property
    def named_findings(self) -> tuple[str, ...]:
        return () if [*map(fold, self.findings or ())] == ["all"] else self.findings or ()

    @property
    def pools(self) -> dict[str, tuple[DomainSettings, ...]]:
        """The domains of each role that has any."""
        return {role: getattr(self, role) for role in ROLES if getattr(self, role)}

    @property
    def has_paths(self) -> bool:
        """Whether anything here points at files."""
        return self.root is not None or any(domain.path for domain in self._every_domain())

    @property
    def has_target(self) -> bool:
        """Whether a run has images to adapt to. On the phantom it always has."""
        return bool(self.target) or not self.has_paths

    @property
    def labelling(self) -> Labelling:
        """That of the site which the model is for, and failing that the source's."""
        keys = set(FindingSettings.model_fields)
        domains = (*self.test, *self.target, *self.source)
        stated = (domain.model_dump(include=keys, exclude_defaults=True) for domain in domains)
        rename = dict(self.rename)
        for domain in reversed(domains):
            rename |= {old: self.rename.get(new, new) for old, new in domain.rename.items()}
        return Labelling(findings=next(filter(None, stated), {}), rename=rename, bag_by=self.bag_by)

    def resolved(self, base: Path) -> Self:
        """The same settings, with relative paths taken from the folder `base`."""
        changed = self._with_each_domain(lambda one: {"path": one.path and locate(one.path, base)})
        return changed.model_copy(update={"root": self.root and locate(self.root, base)})

    def with_paths(
        self,
        root: str | Path | None = None,
        source: str | Path | None = None,
        target: str | Path | None = None,
        test: str | Path | None = None,
    ) -> Self:
        """Apply `--data`, `--source`, `--target` and `--test`, relative to the working folder.

        A path replaces where the role's cases are, and keeps how they are read and labelled.
        With `--source` alone, a target or test set that has no place is left out.
        """
        changes: dict[str, Any] = {}
        if source is not None and target is None and root is None and self.root is None:
            for role in ("target", "test"):
                if not any(domain.path for domain in getattr(self, role)):
                    changes[role] = ()
            if self.target and "target" in changes:
                log.info("No --target is given, so the recipe's target is left out.")
        for role, path in {"source": source, "target": target, "test": test}.items():
            if path is not None:
                changes[role] = (self._replacement(role, locate(path)),)
        if source is not None or target is not None:
            changes["domains"] = {}
        if root is not None:
            changes["root"] = locate(root)
        changed = self.model_copy(update=changes)
        if root is not None and all(domain.path for domain in changed._every_domain()):
            raise InputError(
                "--data would go unused, because no domain takes its cases from it. Give either "
                "--data with a recipe that selects from a dataset, or --source and --target."
            )
        if changed.has_paths and not changed.domains:
            changed.require_complete()
        return changed

    def with_columns(self, columns: Mapping[str, str]) -> Self:
        """Apply `--column`, which outranks what the recipe says of any domain."""
        return self._with_each_domain(lambda one: {"columns": {**one.columns, **columns}})

    def require_complete(self) -> None:
        """Refuse settings that leave the source or a domain's place unsaid."""
        needed = ("source", "target") if self.labelled_target_fraction else ("source",)
        for role in ROLES:
            pool = getattr(self, role)
            lacks_role = not pool and role in needed
            if lacks_role or (self.root is None and not all(domain.path for domain in pool)):
                option = "" if role == "labelled_target" else f"--{role}, or "
                root = "" if lacks_role else "--data for the recipe's dataset, or "
                raise InputError(
                    f"No {role} images are given. Give {option}{root}a path as data.{role}."
                )

    def require_present(self) -> None:
        """Refuse settings that are not complete, or name a place that does not exist."""
        self.require_complete()
        for role, pool in self.pools.items():
            for domain in pool:
                require_found(f"data.{role if domain.path else 'root'}", domain.path or self.root)

    def pairs(self) -> dict[tuple[str, str], Self]:
        """The settings of every ordered pair of `domains`, by source and target name."""
        if len(self.domains) < 2:
            raise InputError("Pairing needs two or more named domains under data.domains.")
        if self.test or self.labelled_target:
            raise InputError(
                "data.test and data.labelled_target belong to one target, so they cannot serve "
                "every pair of domains. Remove them, or compare on one pair."
            )
        return {
            (source, target): self.model_copy(
                update={"source": self.domains[source], "target": self.domains[target]}
            )
            for source, target in permutations(self.domains, 2)
        }

    def _every_domain(self) -> list[DomainSettings]:
        pools = [*self.pools.values(), *self.domains.values()]
        return [domain for pool in pools for domain in pool]

    def _with_each_domain(self, change: Callable[[DomainSettings], dict[str, Any]]) -> Self:
        def changed(pools: Mapping[str, Pool]) -> dict[str, Any]:
            return {
                name: tuple(domain.model_copy(update=change(domain)) for domain in pool)
                for name, pool in pools.items()
            }

        return self.model_copy(update=changed(self.pools) | {"domains": changed(self.domains)})

    def _replacement(self, role: str, path: Path) -> DomainSettings:
        # A test set comes from the target's site, so it is read as the target is.
        pool = (self.test or self.target) if role == "test" else getattr(self, role)
        rename = {old: new for domain in pool for old, new in domain.rename.items()}
        replacements = [self._moved(domain, path, rename | domain.rename) for domain in pool]
        for key in DomainSettings.model_fields:
            if any(getattr(each, key) != getattr(replacements[0], key) for each in replacements):
                raise InputError(
                    f"--{role} is one set of images, but the recipe pools several that differ in "
                    f"their `{key}`. Give each its own path under data.{role}."
                )
        if pool and (dropped := sorted(pool[0].where.keys() - replacements[0].where.keys())):
            log.info("--%s replaces the recipe's choice by %s.", role, " and ".join(dropped))
        return replacements[0] if pool else DomainSettings(path=path)

    def _moved(self, domain: DomainSettings, path: Path, rename: dict[str, str]) -> DomainSettings:
        """The domain at another path, less whatever only picked it out of a larger set."""
        filters = {
            key: values
            for key, values in domain.where.items()
            if fold(key) not in ("split", "site", "label")
            and all(other.where.get(key, values) == values for other in self._every_domain())
        }
        place = {"path": path, "folder": None, "dataset": None, "share": None, "where": filters}
        return domain.model_copy(update=place | {"rename": rename})


def _look_up(item: Any, named: dict[Any, Any]) -> Any:
    """The domains that `item` stands for. Beside named domains, a bare word must be a name."""
    by_name = {fold(str(name)): pool for name, pool in named.items()}
    if not isinstance(item, str | int):
        return [item]
    if fold(str(item)) in by_name:
        return as_list(by_name[fold(str(item))])
    if set(str(item)) & set("/\\."):
        return [item]
    raise ValueError(f"{unknown_name('domain', item, map(str, named))} For a path, write ./{item}")
