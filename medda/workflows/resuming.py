"""What must not change for the work in a folder to go on. Files and hardware may move.

Nothing here reaches training: it only refuses to go on.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any, Self

import pandas as pd

from medda.data.study import Study
from medda.errors import some_of
from medda.files import OutputTakenError, write_json
from medda.methods import create_method
from medda.names import without_missing
from medda.recipe.loading import load_recipe
from medda.recipe.schema import Recipe
from medda.runs.card import ModelCard
from medda.runs.record import RunRecord
from medda.runs.run import Run
from medda.runs.versioned import FORMAT_VERSION, damaged, migrate, read_document
from medda.tables import read_table


@dataclass(frozen=True)
class Identity:
    """Of a run or a comparison."""

    recipe: Recipe
    images: dict[str, str] = field(default_factory=dict)
    """A run's fingerprints."""
    oracle: bool = False
    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, path: Path, remedy: str) -> Self:
        """Through the schema, so that keys added since then have their defaults."""
        content = read_document(path, remedy, unstated_version=1)
        own = ("images", "oracle", "format_version")
        beside = {key: content.pop(key) for key in own if key in content}
        try:
            settings = migrate("Identity", content, since=beside["format_version"])
            return cls(Recipe.model_validate(settings), **beside)
        except (ValueError, KeyError) as error:
            raise damaged(path, remedy, error) from error

    @classmethod
    def of_run(cls, run: Run) -> Self | None:
        """That of the run which was started in the folder, if one was."""
        if run.identity.exists():
            return cls.read(run.identity, "Delete it, and --resume trains from the start.")
        if not run.record.exists():
            return None
        record = RunRecord.read(run.record)
        version = record.started_in_format or FORMAT_VERSION
        return cls(load_recipe(run.recipe), record.fingerprints, format_version=version)

    def write(self, path: Path) -> None:
        beside = {key: value for key, value in vars(self).items() if key != "recipe" and value}
        write_json(path, beside | self.recipe.model_dump(mode="json"))

    def with_its_defaults(self, recipe: Recipe) -> Recipe:
        """The recipe as it was meant when this work began, so that all of the work is alike."""
        stated = recipe.model_dump() | {"model": recipe.model.model_dump(exclude_unset=True)}
        settings = migrate("defaults", stated, since=self.format_version)
        for section in ("train", "model"):
            recipe = recipe.changed(section, **settings[section])
        return recipe.changed("preprocessing", binning=settings["preprocessing"]["binning"])

    def completed(self) -> Self:
        """With the defaults of any keys that are newer than the run."""
        recipe = self.with_its_defaults(self.recipe)
        return replace(self, recipe=create_method(recipe.method).complete(recipe, 0))

    def require_same(self, now: "Identity", place: Path) -> None:
        # A fingerprint that was not taken then cannot be compared.
        images = {name: now.images.get(name) for name in self.images}
        recipe = self.recipe
        if recipe.data.positive_class is None:  # It may be stated later: the models show it.
            recipe = recipe.changed("data", positive_class=now.recipe.data.positive_class)
        before = _settings(recipe) | {"oracle": self.oracle, "images": self.images}
        after = _settings(now.recipe) | {"oracle": now.oracle, "images": images}
        if changed := list(_differences(before, after)):
            raise OutputTakenError(
                f"{place} was started with other settings, images or labels: {some_of(changed)}. "
                "Go on with the same ones, or choose another --out."
            )


def require_same_labels(run: Run, study: Study) -> None:
    """For a run that is known to have the study's images, and so lists them in the same order."""
    _require_same_positive_class(run, study)
    scored = {
        "scored": (run.predictions, study.evaluated),
        "source": (run.source_predictions, study.source.test if study.source else None),
    }
    for name, (path, part) in scored.items():
        if part is None or not path.exists():
            continue
        before, now = map(_facts, (read_table(path, ["label"]), part.cases.table))
        if len(before) != len(now):
            raise _stale(run, f"the number of {name} cases has changed")
        for column in before.columns.intersection(now.columns):
            if changed := int((before[column] != now[column]).sum()):
                raise _stale(run, f"the {column} of {changed:,} {name} cases has changed")


def require_same_cases(run: Run, study: Study) -> None:
    """For a run with another seed, and so with other splits and fingerprints."""
    _require_same_positive_class(run, study)
    before, now = map(_labelled_files, (read_table(run.cases, ["label"]), study.case_flow))
    if changed := max((before - now).total(), (now - before).total()):
        raise _stale(run, f"the file or the label of {changed:,} cases has changed")


def _require_same_positive_class(run: Run, study: Study) -> None:
    before = ModelCard.read(run.card).decision.positive_class
    if before != study.labels.positive_class:
        raise _stale(run, f"the positive class was '{before}'")


def _facts(cases: pd.DataFrame) -> pd.DataFrame:
    """What results depend on. A case with no patient has its path there, which may change."""
    patients = cases["patient"].mask(cases["patient"] == cases["path"], "")
    facts = cases.assign(patient=patients).drop(columns="path").reset_index(drop=True)
    subgroups = facts.columns.drop(["label", "patient"])
    facts[subgroups] = facts[subgroups].apply(without_missing)  # Format 1 kept NA as it was typed.
    return facts.apply(lambda cells: cells.str.split().str.join(" "))


def _labelled_files(cases: pd.DataFrame) -> Counter[tuple[str, str, str]]:
    rows = cases[["domain", "path", "label"]].itertuples(index=False)
    return Counter((domain, PurePath(path).name, label) for domain, path, label in rows)


def _stale(run: Run, change: str) -> OutputTakenError:
    return OutputTakenError(
        f"The results in {run.folder} no longer hold: {change}. Choose another --out, or score "
        "a finished model on corrected labels with `medda evaluate`."
    )


def _settings(recipe: Recipe) -> dict[str, Any]:
    """Without places on disk: fingerprints vouch for what lies there."""
    local = recipe.changed("model", weights=Path(recipe.model.weights).name)
    settings = local.model_dump(mode="json", exclude={"train": {"device"}, "data": {"root"}})
    return settings | {"data": _without_paths(settings["data"])}


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_paths(inner) for key, inner in value.items() if key != "path"}
    return [_without_paths(item) for item in value] if isinstance(value, list) else value


def _differences(before: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    for key in before | now:
        old, new = before.get(key), now.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from (f"{key}.{inner}" for inner in _differences(old, new))
        elif old != new:
            yield key
