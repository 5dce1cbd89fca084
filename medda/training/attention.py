"""Learning where to look in a bag, from a frozen backbone's features and the cases' labels.

A query is the linear discriminant between the cases with a finding and those without, as it pools
them itself. It starts from their means, and each round attends more to the images that show the
finding. The covariance is that of all images, of which there are many more than cases. And a case
is pooled by a query that has not seen it, which would otherwise attend to its own noise.
"""

from dataclasses import replace

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor

from medda.label_space import LabelSpace
from medda.models.features import FeatureCache, ImageFeatures
from medda.models.inference import scoring
from medda.models.inputs import Bags, ChosenImages, Inputs
from medda.models.pooling import Attention
from medda.models.statistics import spread_sample
from medda.training.data import Labelled, SourceData

ROUNDS = 8
FOLDS = 5
RIDGE, TUNED_RIDGE = 1.0, 250.0
"""Multiples of each feature's variance. Tuning makes a finding one of the things in which features
vary most, and whitening would trade it for faint directions that another scanner moves."""
SHARPNESS = 2.0
"""The deviation of the scores within a bag. It is flat within a factor of two."""
LEAST_GAIN = 0.1
"""The share of the mean's misordered pairs that attention must mend. Of several rounds, one is a
little better by chance."""
MOST_CASES = 1024
KEY_IMAGES = 4

_ROWS_AT_ONCE = 512


def _sought_findings(space: LabelSpace, labels: np.ndarray) -> list[np.ndarray]:
    """For each query, 1 where a case has its finding, 0 where it has not, and -1 if unknown."""
    return [
        np.where((own := problem.labels_of(labels)) < 0, -1, own == finding)
        for problem in space.problems
        for finding in problem.labels.findings
    ]


@torch.no_grad()
def fit_attention(
    attention: Attention,
    bags: ImageFeatures,
    labels: np.ndarray,
    space: LabelSpace,
    *,
    tuned: bool = False,
) -> None:
    findings = _sought_findings(space, labels)
    each = [_balanced_sample(shown) for shown in findings]
    cases = np.unique(np.concatenate(each))
    ridge = TUNED_RIDGE if tuned else RIDGE
    factor = _covariance_factor(bags, cases[spread_sample(len(cases), MOST_CASES)], ridge)
    queries = [
        _query(bags, own, shown[own] == 1, factor)
        for own, shown in zip(each, findings, strict=True)
    ]
    attention.queries.copy_(torch.stack(queries, dim=1))


def single_images(source: SourceData, cache: FeatureCache) -> SourceData:
    """The images that a backbone is tuned on, each under its case's label.

    They are drawn by the attention, so that a lesion in three slices is not lost among thirty.
    """

    def chosen(cases: Labelled) -> Labelled:
        bags, device = cases.inputs.pixels, cases.inputs.device
        assert isinstance(bags, Bags)
        assert cache.pooling
        marks, samples = (np.arange(KEY_IMAGES) + 0.5) / KEY_IMAGES, []
        for case, features in enumerate(cache.of_images(bags)):
            with scoring():
                shares = cache.pooling.shares(features)[0].cpu().numpy()
            samples.append(bags.members(case)[np.searchsorted(shares.cumsum()[:-1], marks)])
        images = ChosenImages(bags.images, np.concatenate(samples))
        return Labelled(Inputs(images, device), cases.labels.repeat(KEY_IMAGES, axis=0))

    return replace(
        source,
        train=chosen(source.train),
        own_samples=KEY_IMAGES * source.own_samples,
        validation=chosen(source.validation),
        sites=None if source.sites is None else source.sites.repeat(KEY_IMAGES),
    )


def _balanced_sample(shown: np.ndarray) -> np.ndarray:
    groups = (np.flatnonzero(shown == value) for value in (0, 1))
    return np.concatenate([one[spread_sample(len(one), MOST_CASES // 2)] for one in groups])


def _covariance_factor(bags: ImageFeatures, cases: np.ndarray, ridge: float) -> Tensor:
    """Cholesky's, of the covariance of these cases' images with its ridge."""
    samples = np.concatenate([bags.bags.members(case) for case in cases])
    parts = np.array_split(samples, -(-len(samples) // _ROWS_AT_ONCE))
    mean = sum(torch.from_numpy(bags.rows[part]).sum(dim=0) for part in parts) / len(samples)
    covariance = torch.zeros(bags.rows.shape[1], bags.rows.shape[1])
    for part in parts:
        rows = torch.from_numpy(bags.rows[part]) - mean
        covariance.addmm_(rows.T, rows, alpha=1 / len(samples))
    variances = covariance.diagonal()
    variances += ridge * variances + 1e-6 * variances.mean() + 1e-12
    return torch.linalg.cholesky(covariance)


def _query(bags: ImageFeatures, cases: np.ndarray, has_it: np.ndarray, factor: Tensor) -> Tensor:
    """That of the round which tells unseen cases best, or zero unless it clearly beats the mean."""
    folds, has_several = np.arange(len(cases)) % FOLDS, bags.bags.sizes[cases] > 1
    # Each fold's contrast between the other folds' cases, and then that between all of them.
    is_seen = folds[:, None] != np.arange(FOLDS + 1)
    having, lacking = (is_seen & side[:, None] for side in (has_it, ~has_it))
    if not (has_several.any() and (having.any(axis=0) & lacking.any(axis=0)).all()):
        return torch.zeros(len(factor))
    contrasts = torch.from_numpy(
        having / having.sum(axis=0) - lacking / lacking.sum(axis=0)
    ).float()

    queries, best, best_auc = torch.zeros(len(factor), FOLDS + 1), torch.zeros(len(factor)), 0.0
    for attends in range(ROUNDS + 1):
        pooled, variances = torch.empty(len(cases), len(factor)), torch.empty(len(cases))
        for row, (case, fold) in enumerate(zip(cases, folds, strict=True)):
            images = bags[case][0].cpu()
            pooled[row] = (images @ queries[:, fold]).softmax(dim=0) @ images
        pooled -= pooled.mean(dim=0)
        directions = torch.cholesky_solve(pooled.T @ contrasts, factor)
        held_out = (pooled @ directions)[np.arange(len(cases)), folds]
        if (auc := roc_auc_score(has_it, held_out)) >= best_auc:
            best, best_auc = queries[:, FOLDS], auc if attends else auc + LEAST_GAIN * (1 - auc)
        for row, (case, fold) in enumerate(zip(cases, folds, strict=True)):
            variances[row] = (bags[case][0].cpu() @ directions[:, fold]).var(correction=0)
        queries = directions * SHARPNESS / variances[has_several].mean().sqrt().clamp(min=1e-6)
    return best
