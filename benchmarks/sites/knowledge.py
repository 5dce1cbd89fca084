"""What a hospital's own knowledge adds to `auto`: a stated prevalence, a few labels, all labels.

Each goes on from a finished comparison's baseline and its cached features, in seconds.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from medda.metrics.comparison import compare_with_baseline
from medda.metrics.resampling import Bootstrap
from medda.metrics.selection import pick_for_training
from medda.metrics.summary import Assessment, Scored, assess
from medda.models.inputs import EncodedInputs
from medda.models.model import Model, load_model
from medda.recipe.loading import load_recipe
from medda.runs.run import Run
from medda.tables import write_csv
from medda.training.data import FewLabels
from medda.training.few_labels import refit
from medda.training.trainer import TrainingLog
from medda.workflows.experiment import Experiment, Fitted

FILE = "knowledge.csv"
MISSTATED = {"stated": 1.0, "stated × 0.5": 0.5, "stated × 1.5": 1.5}
"""Of the rarest class's share."""
METRICS = ["auc", "balanced_accuracy"]
COUNTS = (20, 50, 100)
DRAWS = 5
FOLDS = 4


def measure_knowledge(comparison: Path) -> None:
    for folder in sorted(comparison.glob("runs/*/auto/*")):
        if Run(folder).is_finished and not (folder / FILE).exists():
            write_csv(pd.DataFrame(_Site(folder).trials()), folder / FILE)


class _Site:
    def __init__(self, auto: Path) -> None:
        self.folder, self.recipe = auto, load_recipe(Run(auto).recipe)
        self.experiment = Experiment.prepare(self.recipe)
        baseline = Fitted(load_model(Run(auto).baseline.model), TrainingLog())
        self.baseline = self.experiment.adopt_baseline(self.recipe, baseline)
        self.inputs, cases = self.experiment.evaluated, self.experiment.study.evaluated
        self.labels, self.patients = cases.labels, pd.factorize(cases.cases.table["patient"])[0]
        self.auto = self._fit(None)

    def trials(self) -> Iterator[dict[str, object]]:
        """Each is scored beside label-free `auto`, on the patients whose labels it has not had."""
        everyone = np.ones(len(self.labels), bool)
        for name, factor in MISSTATED.items():
            shares = np.bincount(self.labels) / len(self.labels)
            shares[shares.argmin()] *= factor
            is_other = np.arange(len(shares)) != np.bincount(self.labels).argmin()
            shares[is_other] *= (1 - shares[~is_other].sum()) / shares[is_other].sum()
            stated = dict(zip(self.auto.card.classes, shares.tolist(), strict=True))
            model = self._fit(stated)
            yield self._row(name, model, everyone) | {"harmed": self._is_harmed(model)}
        patients = self.patients.max() + 1
        for count, draw in product(COUNTS, range(DRAWS)):
            if 2 * count <= patients:
                chosen = pick_for_training(patients, count, draw)
                yield self._with_labels(f"{count} labels", np.isin(self.patients, chosen))
        for fold in range(FOLDS):
            yield self._with_labels("ceiling", self.patients % FOLDS != fold)

    def _fit(self, prevalence: dict[str, float] | None) -> Model:
        recipe = self.recipe.changed("decision", prevalence=prevalence)
        return self.experiment.fit(recipe, self.folder / "checkpoints", self.baseline).model

    def _is_harmed(self, model: Model) -> bool:
        """Whether a paired 95% interval against the baseline lies below zero."""
        bootstrap = Bootstrap(self.patients)

        def assessed(one: Model) -> Assessment:
            scores, positive = one.probabilities(self.inputs), one.card.labels.positive
            return assess(Scored(self.labels, scores, one.decide(scores), positive), bootstrap)

        baseline = assessed(self.baseline.model)
        [differences] = compare_with_baseline(baseline, {0: assessed(model)}, bootstrap).values()
        return any((differences[metric].high or 0) < 0 for metric in METRICS)

    def _with_labels(self, name: str, is_given: np.ndarray) -> dict[str, object]:
        assert isinstance(self.inputs, EncodedInputs)
        if len(set(self.labels[is_given])) < 2:  # `adapt` refuses them, so nothing is gained.
            return self._row(name, self.auto, ~is_given)
        pixels = self.experiment.study.evaluated.pixels
        features = self.inputs.features[is_given[pixels.case_of]]
        inputs = EncodedInputs(pixels.select(is_given), self.inputs.device, features)
        given = FewLabels(inputs, self.labels[is_given], pd.factorize(self.patients[is_given])[0])
        refitted = refit(self.auto, given, self.inputs, self.baseline.acquisition_changes, "auto")
        return self._row(name, refitted, ~is_given)

    def _row(self, name: str, model: Model, is_scored: np.ndarray) -> dict[str, object]:
        row: dict[str, object] = {"trial": name}
        labels = self.labels[is_scored]
        present = np.unique(labels)
        for prefix, one in {"": model, "auto_": self.auto}.items():
            probabilities = one.probabilities(self.inputs)[is_scored]
            row[f"{prefix}auc"] = roc_auc_score(
                labels[:, None] == present, probabilities[:, present]
            )
            decided = one.decide(probabilities)
            row[f"{prefix}balanced_accuracy"] = balanced_accuracy_score(labels, decided)
        return row
