"""Distances between the first and second moments of two batches."""

from torch import Tensor, nn

from medda.losses.guards import guarded, require_batches


class LinearMMD(nn.Module):
    """The squared distance between the means: ‖mean(S) − mean(T)‖².

    Tzeng et al., "Deep Domain Confusion: Maximizing for Domain Invariance" (DDC).

    Shapes: `source` n×d, `target` m×d.
    """

    @guarded
    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        require_batches(source=source, target=target)
        return (source.mean(0) - target.mean(0)).square().sum()


class CORAL(nn.Module):
    """The distance between the covariances: ‖Cov(S) − Cov(T)‖²_F / (4d²).

    Sun and Saenko, "Deep CORAL: Correlation Alignment for Deep Domain Adaptation".

    Shapes: `source` n×d, `target` m×d, with n and m at least 2.
    """

    @guarded
    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        require_batches(2, source=source, target=target)
        return (_covariance(source) - _covariance(target)).square().mean() / 4


def _covariance(rows: Tensor) -> Tensor:
    # torch.cov reads a value back from the device.
    centred = rows - rows.mean(0)
    return centred.T @ centred / (len(rows) - 1)
