"""Maximum mean discrepancies under Gaussian kernels."""

from collections.abc import Iterable, Sequence
from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from medda.losses.guards import guarded, require_batches, require_paired, require_positive

SMALLEST_BANDWIDTH = 1e-30


class _MultiKernel(nn.Module):
    """The kernel that MKMMD, LMMD and CMMD share. They differ only in how they weight the rows."""

    def __init__(
        self, kernels: int = 5, multiplier: float = 2.0, bandwidth: float | None = None
    ) -> None:
        super().__init__()
        require_positive(kernels=kernels, multiplier=multiplier, bandwidth=bandwidth)
        self.scales = [multiplier ** (level - kernels // 2) for level in range(kernels)]
        self.bandwidth = bandwidth

    def _discrepancies(self, rows: Tensor, weights: Tensor, used: Tensor | None = None) -> Tensor:
        """vᵀKv for each column v of `weights`. Only rows marked in `used` set the bandwidth."""
        distances = _squared_distances(rows)
        used = rows.new_ones(len(rows)) if used is None else used
        pairs = used.sum() * (used.sum() - 1)
        bandwidth = self.bandwidth or _usable_bandwidth(used @ distances @ used / pairs)
        return (_gaussian_sum(distances, bandwidth, self.scales) @ weights * weights).sum(0)


class MKMMD(_MultiKernel):
    """Multi-kernel MMD: mean(K_SS) + mean(K_TT) − 2·mean(K_ST), diagonals included.

    Long et al., "Learning Transferable Features with Deep Adaptation Networks" (DAN).

    K_ij = Σ_l exp(−‖x_i − x_j‖² / (b·μ^l)), summed over `kernels` whole numbers l around 0, with
    μ the `multiplier`. Unless `bandwidth` fixes it, b is the mean squared distance between the
    rows of both batches, detached.

    Shapes: `source` n×d, `target` m×d.
    """

    @guarded
    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        require_batches(source=source, target=target)
        n, m = len(source), len(target)
        weights = torch.cat([source.new_full((n, 1), 1 / n), target.new_full((m, 1), -1 / m)])
        return self._discrepancies(torch.cat([source, target]), weights).sum()


class LMMD(_MultiKernel):
    """Local MMD: the mean of v_cᵀKv_c over the classes c that both batches show.

    Zhu et al., "Deep Subdomain Adaptation Network for Image Classification" (DSAN).

    v_c holds 1/n_c for the source rows of class c and −P_jc / Σ_j P_jc for every target row j,
    where P is the detached softmax of the logits. The target shows a class when some row predicts
    it; with no shared class the loss is a differentiable 0. K and its settings are `MKMMD`'s.

    Shapes: `source` n×d, `target` m×d, `source_labels` n class indices, `target_logits` m×C.
    """

    @guarded
    def forward(
        self, source: Tensor, target: Tensor, source_labels: Tensor, target_logits: Tensor
    ) -> Tensor:
        labelled, predicted = _memberships(source, target, source_labels, target_logits)
        shared = labelled.amax(0) * predicted.amax(0)
        # P_jc / Σ_j P_jc in the log domain, where an unlikely class cannot give 0/0.
        target_weights = target_logits.detach().log_softmax(1).softmax(0)
        weights = torch.cat([labelled / labelled.sum(0).clamp_min(1), -target_weights])
        by_class = self._discrepancies(torch.cat([source, target]), weights)
        return by_class @ shared / shared.sum().clamp_min(1)


class FindingsLMMD(_MultiKernel):
    """`LMMD` for several findings: each is two classes, (1 − p, p), under one kernel.

    It is the mean over the classes that both batches show. A source row whose label is −1 is in
    neither of that finding's classes.

    Shapes: `source` n×d, `target` m×d, `source_labels` n×K of 1, 0 or −1, `target_logits` m×K.
    """

    @guarded
    def forward(
        self, source: Tensor, target: Tensor, source_labels: Tensor, target_logits: Tensor
    ) -> Tensor:
        require_batches(source=source, target=target)
        require_paired(source=source, source_labels=source_labels)
        require_paired(target=target, target_logits=target_logits)
        labelled = torch.cat([source_labels == 0, source_labels == 1], 1).to(source.dtype)
        log_odds = torch.cat([-target_logits, target_logits], 1).detach()
        shared = labelled.amax(0) * (log_odds > 0).any(0)
        target_weights = F.logsigmoid(log_odds).softmax(0)
        weights = torch.cat([labelled / labelled.sum(0).clamp_min(1), -target_weights])
        by_class = self._discrepancies(torch.cat([source, target]), weights)
        return by_class @ shared / shared.sum().clamp_min(1)


class CMMD(_MultiKernel):
    """Conditional MMD: the sum of v_cᵀKv_c over the classes c that both batches show.

    Ge et al., "Unsupervised Domain Adaptation via Deep Conditional Adaptation Network" (DCAN).

    Only target rows whose top probability exceeds `threshold` take part, under their predicted
    class. v_c holds 1/(n_c + λ) for class c's source rows and −1/(m_c + λ) for its target rows,
    with λ the `regularisation`: the paper's trace formula, solved for the label kernel 1[y = y'].
    With no confident row the loss is a differentiable 0. K and its settings are `MKMMD`'s.

    Shapes: `source` n×d, `target` m×d, `source_labels` n class indices, `target_logits` m×C.
    """

    def __init__(
        self,
        threshold: float = 0.95,
        regularisation: float = 1e-3,
        kernels: int = 5,
        multiplier: float = 2.0,
        bandwidth: float | None = None,
    ) -> None:
        super().__init__(kernels, multiplier, bandwidth)
        require_positive(regularisation=regularisation)
        self.threshold = threshold
        self.regularisation = regularisation

    @guarded
    def forward(
        self, source: Tensor, target: Tensor, source_labels: Tensor, target_logits: Tensor
    ) -> Tensor:
        labelled, predicted = _memberships(source, target, source_labels, target_logits)
        predicted = predicted * (target_logits.softmax(1) > self.threshold)
        shared = labelled.amax(0) * predicted.amax(0)
        source_weights = labelled / (labelled.sum(0) + self.regularisation)
        target_weights = predicted / (predicted.sum(0) + self.regularisation)
        weights = torch.cat([source_weights, -target_weights])
        used = torch.cat([labelled, predicted]).sum(1)
        return self._discrepancies(torch.cat([source, target]), weights, used) @ shared


class JMMD(nn.Module):
    """Joint MMD of features and predictions, under the product J of a kernel on each.

    Long et al., "Deep Transfer Learning with Joint Adaptation Networks" (JAN).

    The feature kernel is Σ_α exp(−D / (2α·mean(D))) over `alphas`, with D the squared distances
    and their mean detached. The prediction kernel is exp(−‖p_i − p_j‖² / (2·`sigma`²)) on softmax
    rows. The loss is offmean(J_SS) + offmean(J_TT) − 2·mean(J_ST) + 2/(n − 1), where offmean
    leaves out the diagonal. It can be negative.

    Shapes: `source` and `target` n×d, both logits n×C, with n at least 2.
    """

    def __init__(
        self, alphas: Sequence[float] = (0.125, 0.25, 0.5, 1.0, 2.0), sigma: float = 0.92
    ) -> None:
        super().__init__()
        require_positive(alphas=min(alphas, default=0), sigma=sigma)
        self.alphas = tuple(alphas)
        self.sigma = sigma

    @guarded
    def forward(
        self, source: Tensor, target: Tensor, source_logits: Tensor, target_logits: Tensor
    ) -> Tensor:
        require_batches(2, source=source, target=target)
        require_batches(source_logits=source_logits, target_logits=target_logits)
        require_paired(
            source=source, target=target, source_logits=source_logits, target_logits=target_logits
        )
        distances = _squared_distances(torch.cat([source, target]))
        on_features = _gaussian_sum(distances, 2 * _usable_bandwidth(distances.mean()), self.alphas)
        predictions = torch.cat([source_logits, target_logits]).softmax(1)
        joint = on_features * (-_squared_distances(predictions) / (2 * self.sigma**2)).exp()
        n = len(source)
        within = (joint[:n, :n].sum() + joint[n:, n:].sum() - joint.diagonal().sum()) / (n * n - n)
        return within - 2 * joint[:n, n:].mean() + 2 / (n - 1)


def _memberships(
    source: Tensor, target: Tensor, source_labels: Tensor, target_logits: Tensor
) -> tuple[Tensor, Tensor]:
    """One-hot rows of the source's labels and of the target's predictions."""
    require_batches(source=source, target=target)
    require_batches(target_logits=target_logits)
    require_paired(source=source, source_labels=source_labels)
    require_paired(target=target, target_logits=target_logits)
    indices = torch.cat([source_labels, target_logits.argmax(1)])
    rows = F.one_hot(indices, target_logits.shape[1]).to(source.dtype)
    return rows[: len(source)], rows[len(source) :]


def _squared_distances(rows: Tensor) -> Tensor:
    """D_ij = ‖x_i − x_j‖², from N×d to N×N, in memory that is independent of d."""
    # Inner products lose precision far from the origin. Moving to one row before centring
    # makes identical rows exactly zero, which their rounded mean alone would not.
    moved = rows - rows[0].detach()
    centred = moved - moved.mean(0).detach()
    products = centred @ centred.T
    lengths = products.diagonal()
    return (lengths[:, None] + lengths - 2 * products).clamp_min(0)


def _usable_bandwidth(mean_distance: Tensor) -> Tensor:
    """Detach it. Where all rows coincide any bandwidth gives the same kernel, so 1 stands in."""
    return torch.where(mean_distance > SMALLEST_BANDWIDTH, mean_distance.detach(), 1)


def _gaussian_sum(distances: Tensor, bandwidth: Tensor | float, scales: Iterable[float]) -> Tensor:
    """Σ_s exp(−D / (s · bandwidth))."""
    exponents = -distances / bandwidth
    return reduce(torch.add, ((exponents / scale).exp() for scale in scales))
