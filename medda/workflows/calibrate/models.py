"""A calibrated model: its parent's weights, under a new card that names the parent."""

import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from medda.data.cases import Cases
from medda.data.new_cases import CALIBRATION, FLOW_COLUMNS, TrainingSet
from medda.errors import InputError, some_of
from medda.files import sha256_of
from medda.imaging.discovery import ref_for
from medda.reporting.clinical.cohort import Cohort
from medda.reporting.clinical.scores import Scores
from medda.runs.calibrated import CalibrationFolder, SiteDecision
from medda.runs.card import CARD_FILE, WEIGHTS_FILE, ModelCard
from medda.runs.run import Run
from medda.runs.seen import SEEN_FILE, SeenImages
from medda.tables import write_csv
from medda.workflows.scoring import SavedModel, Scorer

MOST_RESCORED_WITHOUT_LABELS = 32
OTHER_MODEL = 0.02
"""A median difference in probability that no rounding or precision explains."""
LONGEST_NAME = 40


class Checked(NamedTuple):
    cohort: Cohort
    """Less the cases that the model learnt from."""
    spent: pd.DataFrame
    """The `FLOW_COLUMNS` of the cases whose labels are used."""
    digests: list[str]
    """Of their images, as far as those were found."""
    notes: list[str]


@dataclass(frozen=True)
class Parent:
    folder: Path
    scorer: Scorer
    past: TrainingSet

    @classmethod
    def open(cls, path: str | Path, device: str) -> Self:
        saved = SavedModel.open(path, None, device)
        return cls(saved.folder, saved.probabilities, TrainingSet.of(saved.folder, saved.card))

    @property
    def card(self) -> ModelCard:
        return self.past.card

    def adopt(self, site: Scores) -> Scores:
        """The scores at this model's threshold, unless another is given.

        Two classes may have other names in the table, such as 0 and 1.
        """
        card = self.card.of_finding(site.source.finding) if site.source.finding else self.card
        labels, given = card.labels, site.label_space
        if given != labels and not (given.thresholded and labels.thresholded):
            raise InputError(
                f"{site.table.path} has the classes {some_of(given.classes)}, and the model's are "
                f"{some_of(labels.classes)}. Give this model's predictions."
            )
        if site.source.threshold is not None:
            return site
        update = {"threshold": card.decision.threshold}
        return replace(site, source=site.source.model_copy(update=update))

    def check(
        self, site: Scores, cohort: Cohort, uses_labels: bool, other_patients: bool
    ) -> Checked:
        """Refuse another model's scores, and leave out the cases that this one learnt from."""
        if not cohort.scored("model").are_probabilities:
            raise InputError(f"{site.table.path} has scores outside 0 to 1, so not this model's.")
        flow, notes = _flow(site).iloc[cohort.rows].reset_index(drop=True), []
        looked_for = flow["path"] if uses_labels else flow["path"][:MOST_RESCORED_WITHOUT_LABELS]
        refs = {
            at: ref for at, path in looked_for.items() if (ref := ref_for(path)).files[0].exists()
        }
        if missing := len(looked_for) - len(refs):
            notes.append(
                f"{missing:,} images were not found, so it was not checked that their scores are "
                "this model's, nor that they are new to it."
            )
        is_new, digests = np.ones(len(cohort), bool), []
        if found := list(refs):
            known = flow.loc[found, ["patient", "site"]]
            cases = Cases.build(list(refs.values()), dict(known.items()))
            probabilities, overlap = self.past.score_and_check(
                cases, self.scorer.each, other_patients=other_patients
            )
            self._require_own(site, cohort.select(np.array(found)), probabilities)
            if uses_labels:
                is_new[found], digests = ~overlap.is_learnt, overlap.digests
        is_new = ~np.isin(cohort.patients, cohort.patients[~is_new])
        if not is_new.any():
            raise InputError(
                f"The model was trained or validated on all of {site.table.path}, and calibration "
                "needs other patients. If equal names are a coincidence, add --other-patients."
            )
        if not is_new.all():
            notes.append(
                f"Left out: {(~is_new).sum():,} cases of patients that the model learnt from."
            )
        return Checked(
            cohort.select(np.flatnonzero(is_new)), flow[is_new & uses_labels], digests, notes
        )

    def write_children(
        self, decision: SiteDecision, checked: Checked, place: CalibrationFolder
    ) -> SiteDecision:
        """A model for the site, and one for each device. The decision then names them."""
        weights = self.card.weights_sha256 or sha256_of(self.folder / WEIGHTS_FILE)
        seen = self.past.seen or SeenImages(
            synthetic=self.card.synthetic, salt=weights, labelled=None
        )

        def write(folder: Path, threshold: float | None, device: str = "") -> None:
            shutil.copytree(self.folder, folder, copy_function=shutil.copyfile)
            hashes = {"weights_sha256": weights, "parent_sha256": weights}
            self._card(decision, threshold, device).model_copy(update=hashes).write(
                folder / CARD_FILE
            )
            seen.calibrated_on(checked.digests).write(folder / SEEN_FILE)

        write(place.model, decision.threshold)
        devices = list(decision.devices)
        for number, one in enumerate(devices):
            if one.threshold is not None:
                name = re.sub(r"\W+", "_", f"model {number + 1} {' '.join(one.device.values())}")
                devices[number] = one.model_copy(update={"model": name[:LONGEST_NAME]})
                write(place.folder / name[:LONGEST_NAME], one.threshold, one.name)
        if len(flow := pd.concat([self.past.case_flow, checked.spent])):
            write_csv(flow, place.cases)
        parent = {
            "parent_sha256": weights,
            "parent_card_sha256": sha256_of(self.folder / CARD_FILE),
        }
        return decision.model_copy(update=parent | {"devices": tuple(devices)})

    def _card(self, site: SiteDecision, threshold: float | None, device: str) -> ModelCard:
        if not site.findings:
            return self._decided(self.card, site, threshold, device)
        return self.card.with_parts(
            self._decided(card, own, own.threshold, device)
            if (own := site.findings.get(name))
            else card
            for name, (_, card) in zip(self.card.classes, self.card.parts, strict=True)
        )

    @staticmethod
    def _decided(
        card: ModelCard, site: SiteDecision, threshold: float | None, device: str
    ) -> ModelCard:
        decision = card.decision
        if site.method != "recalibration" or threshold is None:
            origin = site.origin + (f" It belongs to the device with {device}." if device else "")
            decision = decision.model_copy(update={"origin": origin})
        if threshold is None:
            decision = decision.model_copy(update={"rule": "balanced_argmax"})
        for rate, wanted in site.guaranteed.items():
            decision = decision.model_copy(update={"rule": rate, "wanted": wanted})
        if local := site.recalibration:
            if (positive := card.labels.positive) is not None:
                if site.classes.index(site.positive_class) != positive:  # In the model's order.
                    flipped = {
                        "bias": local.bias[::-1],
                        "prevalence": (local.prevalence or ())[::-1],
                    }
                    local = local.model_copy(update=flipped)
                at_threshold = card.labels.all_scores({positive: np.array([threshold])})
                assert at_threshold is not None
                threshold = float(local.of_scores(at_threshold)[0, positive])
            card = card.model_copy(update={"calibration": local.after(card.calibration)})
        return card.model_copy(
            update={"decision": decision.model_copy(update={"threshold": threshold})}
        )

    def _require_own(self, site: Scores, cohort: Cohort, probabilities: np.ndarray) -> None:
        run = Run.around(self.folder)
        if (
            run
            and run.model == self.folder.resolve()
            and run.predictions == site.table.path.resolve()
        ):
            return  # They may have come through a simulated scanner.
        _, given = cohort.label_space.likeliest_finding(cohort.outputs["model"].scores)
        _, own = self.card.labels.likeliest_finding(probabilities)
        if (difference := np.median(abs(own - given))) > OTHER_MODEL:
            raise InputError(
                f"{site.table.path} does not hold this model's scores: on the same images, its own "
                f"differ by a median of {difference:.2f}. Make the table with `medda predict`."
            )


def _flow(site: Scores) -> pd.DataFrame:
    table = site.table
    patients = table.units.names.mask(table.units.names == table.paths, "")
    sites = table.column("site")
    cells = (table.whole_paths(table.paths), patients, "" if sites is None else sites, CALIBRATION)
    return pd.DataFrame(dict(zip(FLOW_COLUMNS, cells, strict=True)))
