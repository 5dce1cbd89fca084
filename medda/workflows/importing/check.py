"""`--check`: does the import give the model's own predictions, and if not, which setting would?"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self, get_args

import numpy as np
import timm
from pydantic import ValidationError
from scipy.optimize import least_squares, linear_sum_assignment
from scipy.special import logit
from timm.data import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from medda.data.paths import locate
from medda.data.pixels import Pixels, stream_pixels
from medda.errors import InputError
from medda.imaging.discovery import ref_for
from medda.imaging.refs import ImageRef
from medda.imaging.settings import IMAGENET_MEAN, IMAGENET_STD, Interpolation, OwnPreprocessing
from medda.models.model import Model
from medda.names import NamedColumns
from medda.progress import track
from medda.reporting.clinical.prediction_table import PredictionTable
from medda.runs.card import ImportRecord
from medda.tables.columns import parse_columns
from medda.workflows.importing.assembly import Assembly
from medda.workflows.importing.options import GREY_MEAN, GREY_STD, as_options

TOLERANCE = 0.005
LOG_ODDS_TOLERANCE = 0.5
"""A sure model's probabilities stay near 0 or 1 under a wrong setting. Its log odds move."""
TRIED_IMAGES = 6
MOST_CHANGES = 3
USUAL_SIDES = (128, 224, 256, 299, 384, 512)
_SUREST = 1e-5


@dataclass(frozen=True)
class Predictions:
    """The model's own, as its user gives them."""

    refs: Sequence[ImageRef]
    probabilities: np.ndarray
    rounding: float
    """The most that the table's digits can be off."""

    @classmethod
    def read(cls, path: Path, columns: NamedColumns, assembly: Assembly) -> Self:
        table = PredictionTable(path, parse_columns(columns))
        given = table.scores(assembly.labels)
        if (is_odd := ~((given >= 0) & (given <= 1)).all(axis=1)).any():
            raise InputError(
                f"{path}, row {table.frame.index[is_odd.argmax()]} has no probability between 0 "
                "and 1. --check needs those that the model gives, after its softmax or sigmoid."
            )
        refs = []
        for row, name in table.require("path").items():
            places = (locate(name, base) for base in (path.parent, Path()))
            found = [ref for ref in map(ref_for, places) if name and ref.files[0].exists()]
            if not found:
                raise InputError(f"{path}, row {row}: there is no image at '{name}'.")
            refs.append(found[0])
        digits = next((n for n in range(2, 7) if np.allclose(given, given.round(n), 0, 1e-12)), 12)
        is_half = np.array_equal(given.max(axis=1), given.max(axis=1).astype(np.float16))
        return cls(refs, given, max(10**-digits / 2, is_half * 2**-12))

    def select(self, rows: np.ndarray) -> Self:
        refs = [self.refs[row] for row in rows]
        return replace(self, refs=refs, probabilities=self.probabilities[rows])

    def log_odds_gaps(self, found: np.ndarray) -> np.ndarray:
        surest = min(0.05, max(_SUREST, 10 * self.rounding))
        ours, theirs = (logit(p.clip(surest, 1 - surest)) for p in (found, self.probabilities))
        return ours - theirs

    def agree_with(self, found: np.ndarray) -> bool:
        is_near = np.abs(found - self.probabilities).max() <= TOLERANCE + self.rounding
        return bool(is_near and np.abs(self.log_odds_gaps(found)).max() <= LOG_ODDS_TOLERANCE)


def require_reproduced(
    assembly: Assembly, scores: str | Path, columns: NamedColumns
) -> ImportRecord:
    theirs, model = Predictions.read(locate(scores), columns, assembly), assembly.model()
    chunks = stream_pixels(theirs.refs, model.card.preprocessing)
    found = np.concatenate([model.probabilities(chunk) for chunk in chunks])
    if assembly.rescaled_at and not theirs.agree_with(found):
        theirs = _before_rescaling(theirs, assembly)
    gaps = np.abs(found - theirs.probabilities).max(axis=1)
    if theirs.agree_with(found):
        return ImportRecord(checked_images=len(gaps), largest_difference=round(gaps.max(), 6))
    odds = np.abs(theirs.log_odds_gaps(found)).max(axis=1)
    worst = np.union1d(
        np.argsort(-gaps)[: TRIED_IMAGES // 2], np.argsort(-odds)[: TRIED_IMAGES // 2]
    )
    by = f"{gaps.max():.3f} in probability, where {TOLERANCE} is allowed"
    if gaps.max() <= TOLERANCE + theirs.rounding:
        by = f"{odds.max():.1f} in log odds, where {LOG_ODDS_TOLERANCE} is allowed"
    raise InputError(
        f"The import does not reproduce {scores}: it differs by up to {by}. Nothing was saved.\n"
        f"{_Search(assembly, theirs.select(worst)).advice()}\n"
        f"It was tried with: {_naming(assembly, assembly.labels.classes)} "
        f"{as_options(assembly.own)}"
    )


def _naming(assembly: Assembly, names: Iterable[str]) -> str:
    return f"--{'classes' if assembly.labels.exclusive else 'findings'} {','.join(names)}"


def _before_rescaling(theirs: Predictions, assembly: Assembly) -> Predictions:
    parts = []
    for problem, threshold in zip(assembly.labels.problems, assembly.rescaled_at, strict=True):
        reported = problem.probabilities_of(theirs.probabilities)[:, 1]
        scores = np.interp(reported, (0, 0.5, 1), (0, threshold, 1))
        parts.append(np.column_stack([1 - scores, scores]))
    return replace(theirs, probabilities=assembly.labels.joined_probabilities(parts))


class _Trial(NamedTuple):
    own: OwnPreprocessing
    order: np.ndarray
    """For each output, the stated class that it follows best."""
    misfit: float
    agrees: bool


class _Search:
    """Changes one setting at a time, on the few images that differ most."""

    def __init__(self, assembly: Assembly, theirs: Predictions) -> None:
        self.assembly, self.theirs = assembly, theirs
        self._framed: dict[OwnPreprocessing, tuple[Model, Pixels]] = {}

    def advice(self) -> str:
        best = first = self._try(self.assembly.own)
        for _ in range(0 if self.assembly.given.card else MOST_CHANGES):
            if best.agrees or (better := self._best_change(best)).misfit >= 0.9 * best.misfit:
                break
            best = better
        if not (best.agrees or self.assembly.given.card):
            fitted = map(self._fit_normalisation, [first] if best is first else [first, best])
            best = next((trial for trial in fitted if trial.agrees), best)
        classes = self.assembly.labels.classes
        changes = as_options(best.own, unlike=first.own)
        if (order := tuple(classes[place] for place in best.order)) != classes:
            changes = f"{_naming(self.assembly, order)} {changes}".strip()
        if best.agrees and changes:
            return f"Likeliest cause: it is reproduced with {changes}"
        elsewhere = (
            "Compare the options with the model's own code, and make the predictions in eval "
            "mode and float32, without augmentation."
        )
        if changes and best.misfit < first.misfit / 2:
            return f"No setting that was tried reproduces it. Nearest is {changes}. {elsewhere}"
        return f"No setting that was tried reproduces it. {elsewhere}"

    def _best_change(self, best: _Trial) -> _Trial:
        options = list(dict.fromkeys(self._alternatives(best.own)))
        for own in track(options, "Trying other settings", total=len(options)):
            with suppress(InputError):  # A size that the network does not take.
                best = min(best, self._try(own), key=lambda trial: trial.misfit)
            if best.misfit < TOLERANCE / 5:
                break
        return best

    def _alternatives(self, own: OwnPreprocessing) -> Iterator[OwnPreprocessing]:
        side = min(own.image_size)
        changes: list[dict[str, Any]] = []
        for mean, std in self._normalisations():
            changes += [{"mean": mean}, {"std": std}, {"mean": mean, "std": std, "scaling": "unit"}]
        changes += [{"resize": how, "resize_to": None} for how in ("stretch", "crop", "pad")]
        margins = {256, round(side / 0.875), *(int(side / share) for share in (0.875, 0.9, 0.95))}
        if own.resize_to:
            margins |= {own.resize_to + step for step in (-2, -1, 1, 2)}
        for how, margin in product(("crop", "stretch"), sorted(margins)):
            changes.append({"resize": how, "resize_to": margin})
        changes += [{"interpolation": kind} for kind in get_args(Interpolation)]
        changes += [{"scaling": "minmax"}, {"bgr": own.channels == 3 and not own.bgr}]
        changes.append({"float_resize": not own.float_resize})
        changes += [{"transpose": not own.transpose}, {"floor_crop": not own.floor_crop}]
        changes.append({"scaling": "byte", "mean": (0,), "std": (1,)})
        changes += [{"image_size": (one, one), "resize_to": None} for one in USUAL_SIDES]
        for change in changes:
            with suppress(ValidationError):
                yield OwnPreprocessing(**own.model_dump() | change)

    def _normalisations(self) -> Iterator[tuple[Sequence[float], Sequence[float]]]:
        yield from [(IMAGENET_MEAN, IMAGENET_STD), ((0.5,), (0.5,)), ((0,), (1,))]
        yield (
            (GREY_MEAN, GREY_STD)
            if self.assembly.own.channels == 1
            else (OPENAI_CLIP_MEAN, OPENAI_CLIP_STD)
        )
        library, _, name = self.assembly.given.name.partition(":")
        if library == "timm" and (config := timm.get_pretrained_cfg(name)):
            yield config.mean, config.std

    def _fit_normalisation(self, trial: _Trial) -> _Trial:
        """Makers often use their own images' mean and deviation."""

        def with_values(values: np.ndarray) -> OwnPreprocessing:
            return trial.own.model_copy(
                update={"mean": (values[0],), "std": (values[1],), "scaling": "unit"}
            )

        def gaps(values: np.ndarray) -> np.ndarray:
            found = self._probabilities(with_values(values))
            return self.theirs.log_odds_gaps(found[:, np.argsort(trial.order)]).ravel()

        start = np.mean(trial.own.normalisation, axis=1).clip(0.05, 0.95)
        fit = least_squares(gaps, start, bounds=(0.01, 1), diff_step=1e-3, max_nfev=12)
        return self._try(with_values(fit.x)) if len(self.theirs.refs) > 2 else trial

    def _try(self, own: OwnPreprocessing) -> _Trial:
        found, given = self._probabilities(own), self.theirs.probabilities
        _, order = linear_sum_assignment(np.abs(found[:, :, None] - given[:, None]).sum(axis=0))
        found = found[:, np.argsort(order)]
        misfit = float(np.abs(self.theirs.log_odds_gaps(found)).mean())
        return _Trial(own, order, misfit, self.theirs.agree_with(found))

    def _probabilities(self, own: OwnPreprocessing) -> np.ndarray:
        framing = own.model_copy(update={"mean": (0,), "std": (1,)})
        if framing not in self._framed:
            model = replace(self.assembly, own=own).model()
            chunks = stream_pixels(self.theirs.refs, model.card.preprocessing)
            self._framed[framing] = model, Pixels.concatenate(list(chunks))
        model, pixels = self._framed[framing]
        model.encoder.normalise_by(*own.normalisation)
        return model.probabilities(pixels)
