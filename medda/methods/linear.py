"""Methods that fit one projection of frozen features, then a logistic classifier."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from medda.methods import projections
from medda.methods.base import ClosedForm, FixedFeatures
from medda.models.network import Network
from medda.models.statistics import Statistics, use_statistics

PROJECTION = "head.bottleneck.projection"


class LinearMethod(ClosedForm):
    def project(self, features: FixedFeatures) -> tuple[np.ndarray, np.ndarray]:
        """The source's matrix and the target's."""
        raise NotImplementedError

    @torch.no_grad()
    def fit(self, network: Network, features: FixedFeatures) -> tuple[Statistics, Statistics]:
        like = network.get_buffer(PROJECTION)
        source, target = (
            {PROJECTION: torch.from_numpy(matrix.copy()).to(like)}
            for matrix in self.project(features)
        )
        use_statistics(network, source)
        projected = network.head.bottleneck(torch.from_numpy(features.source).to(like))
        logistic = LogisticRegression(C=0.1, class_weight="balanced", max_iter=1000)
        logistic.fit(projected.cpu().numpy(), features.labels)
        weight, bias = logistic.coef_, logistic.intercept_
        if network.head.class_count == 2:  # scikit-learn gives the second class's row alone.
            weight, bias = np.concatenate([-weight, weight]) / 2, np.concatenate([-bias, bias]) / 2
        state = {"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)}
        network.head.classifier.load_state_dict(state)
        return source, target


class LinearCORAL(LinearMethod):
    def project(self, features: FixedFeatures) -> tuple[np.ndarray, np.ndarray]:
        recolouring = projections.linear_coral(features.source, features.target)
        return recolouring, np.eye(len(recolouring))


class TCA(LinearMethod):
    dimensions: int = 30

    def project(self, features: FixedFeatures) -> tuple[np.ndarray, np.ndarray]:
        shared = projections.tca(features.source, features.target, self.dimensions)
        return shared, shared


class JDA(LinearMethod):
    dimensions: int = 30

    def project(self, features: FixedFeatures) -> tuple[np.ndarray, np.ndarray]:
        shared = projections.jda(*features, self.dimensions)
        return shared, shared
