"""Losses on unlabelled predictions.

p is a softmax row, and H_ε(p) = −Σ_c p_c·log(p_c + ε). The nuclear norm ‖P‖* is the sum of the
singular values of a batch's rows P: large when they are both confident and spread over the classes.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from medda.losses.guards import guarded, require_batches, require_paired, require_positive


class Entropy(nn.Module):
    """The mean entropy of the predictions: mean_i H_0(p_i).

    Wang et al., "Tent: Fully Test-Time Adaptation by Entropy Minimization".

    Shapes: `logits` m×C.
    """

    @guarded
    def forward(self, logits: Tensor) -> Tensor:
        require_batches(logits=logits)
        return _entropy(logits.log_softmax(1)).mean()


class InformationLoss(nn.Module):
    """Negative mutual information: mean_i H_ε(p_i) − H_ε(mean_i p_i). `epsilon` may be 0.

    Liang et al., "Do We Really Need to Access the Source Data? Source Hypothesis Transfer for
    Unsupervised Domain Adaptation" (SHOT).

    Shapes: `logits` m×C.
    """

    def __init__(self, epsilon: float = 1e-5) -> None:
        super().__init__()
        self.epsilon = epsilon

    @guarded
    def forward(self, logits: Tensor) -> Tensor:
        require_batches(logits=logits)
        log_rows = logits.log_softmax(1)
        log_mean = log_rows.logsumexp(0) - math.log(len(logits))
        return _entropy(log_rows, self.epsilon).mean() - _entropy(log_mean, self.epsilon)


class MCC(nn.Module):
    """Minimum class confusion: 1 − mean_c(M_cc / Σ_k M_ck), where M = Pᵀ·diag(e)·P.

    Jin et al., "Minimum Class Confusion for Versatile Domain Adaptation".

    P is softmax(logits / `temperature`). The detached weights e_i = 1 + exp(−H_ε(p_i)), scaled to
    mean 1, favour confident rows.

    Shapes: `logits` m×C.
    """

    def __init__(self, temperature: float = 2.5, epsilon: float = 1e-5) -> None:
        super().__init__()
        require_positive(temperature=temperature)
        self.temperature = temperature
        self.epsilon = epsilon

    @guarded
    def forward(self, logits: Tensor) -> Tensor:
        require_batches(logits=logits)
        log_rows = (logits / self.temperature).log_softmax(1)
        certainty = 1 + (-_entropy(log_rows.detach(), self.epsilon)).exp()
        rows = log_rows.exp()
        confusion = (rows.T * (certainty / certainty.mean())) @ rows
        # The row of a class that nothing predicts can underflow to 0.
        return 1 - (confusion.diagonal() / confusion.sum(1).clamp_min(1e-12)).mean()


class SelfRefinement(nn.Module):
    """The mean of KL(teacher ‖ student) over rows whose teacher's top p exceeds `threshold`.

    Sun et al., "Safe Self-Refinement for Transformer-based Domain Adaptation" (SSRT).

    Gradients reach both arguments. With no confident row the loss is a differentiable 0.

    Shapes: `teacher_logits` and `student_logits` m×C.
    """

    def __init__(self, threshold: float = 0.4) -> None:
        super().__init__()
        self.threshold = threshold

    @guarded
    def forward(self, teacher_logits: Tensor, student_logits: Tensor) -> Tensor:
        require_batches(teacher_logits=teacher_logits, student_logits=student_logits)
        require_paired(teacher_logits=teacher_logits, student_logits=student_logits)
        log_teacher, log_student = teacher_logits.log_softmax(1), student_logits.log_softmax(1)
        teacher = log_teacher.exp()
        divergences = (teacher * (log_teacher - log_student)).sum(1)
        confident = (teacher.amax(1) > self.threshold).to(teacher.dtype)
        return divergences @ confident / (confident.sum() + 1e-6)


class BNM(nn.Module):
    """Batch nuclear-norm maximisation: −‖P‖* / min(m, C).

    Cui et al., "Towards Discriminability and Diversity: Batch Nuclear-norm Maximization under
    Label Insufficient Situations".

    Shapes: `logits` m×C.
    """

    @guarded
    def forward(self, logits: Tensor) -> Tensor:
        require_batches(logits=logits)
        return -_singular_values(logits).mean()


class PrevalenceDivergence(nn.Module):
    """Holds each finding's mean probability p̄ near its `expected` share π: mean_k KL(π ‖ p̄).

    It takes the place of a diversity term, which would pull every finding towards 50%. Entropy
    alone would drive a rare finding to zero, where this is infinite.

    Shapes: `logits` m×K, each with a sigmoid of its own; K `expected` shares.
    """

    shares: Tensor

    def __init__(self, expected: Sequence[float]) -> None:
        super().__init__()
        shares = torch.tensor([(1 - share, share) for share in expected], dtype=torch.float32)
        self.register_buffer("shares", shares, persistent=False)

    @guarded
    def forward(self, logits: Tensor) -> Tensor:
        require_batches(logits=logits)
        log_rows = nn.functional.logsigmoid(torch.stack([-logits, logits], 2))
        log_mean = log_rows.logsumexp(0) - math.log(len(logits))
        shares = self.shares.to(logits)
        return (shares.xlogy(shares) - shares * log_mean).sum(1).mean()


class NuclearWasserstein(nn.Module):
    """The discrepancy W = (‖P_S‖* − ‖P_T‖*) / m.

    Chen et al., "Reusing the Task-specific Classifier as a Discriminator: Discriminator-free
    Adversarial Domain Adaptation" (DALN). To train as it does, minimise −W of logits computed
    from `reverse_gradient(features, strength)`: the classifier raises W and the features lower it.

    Shapes: `source_logits` and `target_logits` m×C.
    """

    @guarded
    def forward(self, source_logits: Tensor, target_logits: Tensor) -> Tensor:
        require_batches(source_logits=source_logits, target_logits=target_logits)
        require_paired(source_logits=source_logits, target_logits=target_logits)
        gap = _singular_values(source_logits) - _singular_values(target_logits)
        return gap.sum() / len(target_logits)


def _entropy(log_rows: Tensor, epsilon: float = 0.0) -> Tensor:
    """H_ε along the last axis. It starts from logarithms, which stay finite where p underflows."""
    rows = log_rows.exp()
    return -(rows * (torch.log(rows + epsilon) if epsilon else log_rows)).sum(-1)


def _singular_values(logits: Tensor) -> Tensor:
    # The decomposition raises on NaN; `guarded` puts the NaN back into the loss.
    return torch.linalg.svdvals(logits.softmax(1).nan_to_num())
