import pytest
import torch

from medda.errors import InputError
from medda.losses import CMMD, JMMD, LMMD, MKMMD


def features(rows, seed):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(rows, 4, generator=generator, dtype=torch.float64, requires_grad=True)


def logits_for(classes, margins):
    return torch.eye(3, dtype=torch.float64)[classes] * torch.tensor(margins)[:, None]


def trace_formula(source, target, source_labels, target_labels, regularisation):
    rows = torch.cat([source, target])
    distances = (rows[:, None] - rows).square().sum(2)
    bandwidth = distances.sum().detach() / (len(rows) ** 2 - len(rows))
    kernel = sum(torch.exp(-distances / (bandwidth * scale)) for scale in (0.25, 0.5, 1, 2, 4))
    labels = torch.cat([source_labels, target_labels])
    same = (labels[:, None] == labels).double()
    ridged = same + regularisation * torch.eye(len(rows), dtype=torch.float64)

    def term(a, b):
        return torch.trace(
            ridged[a, a].inverse() @ same[a, b] @ ridged[b, b].inverse() @ kernel[b, a]
        )

    s, t = slice(len(source)), slice(len(source), None)
    return term(s, s) + term(t, t) - 2 * term(t, s)


@pytest.mark.parametrize("regularisation", [1e-3, 0.5])
def test_cmmd_equals_the_trace_formula_on_the_confident_rows(regularisation):
    source, labels = features(7, seed=0), torch.tensor([0, 1, 2, 2, 1, 0, 0])
    target, predicted = features(6, seed=1), torch.tensor([2, 0, 1, 1, 0, 2])
    logits = logits_for(predicted, [9.0, 9.0, 9.0, 9.0, 3.0, 1.0])

    value = CMMD(regularisation=regularisation)(source, target, labels, logits)

    expected = trace_formula(source, target[:4], labels, predicted[:4], regularisation)
    torch.testing.assert_close(value, expected)
    torch.testing.assert_close(
        torch.autograd.grad(value, [source, target]),
        torch.autograd.grad(expected, [source, target]),
    )


def test_cmmd_leaves_out_classes_that_one_side_lacks():
    source, target, loss = features(4, seed=0), features(4, seed=1), CMMD(bandwidth=3.0)
    labels, logits = torch.tensor([0, 0, 1, 1]), logits_for([0, 0, 2, 2], [9.0] * 4)
    shared_only = loss(source[:2], target[:2], labels[:2], logits[:2])
    assert shared_only > 0
    torch.testing.assert_close(loss(source, target, labels, logits), shared_only)


@pytest.mark.parametrize("source_rows", [1, 4])
@pytest.mark.parametrize(("loss", "predicted", "margin"), [(CMMD(), 0, 1.0), (LMMD(), 1, 9.0)])
def test_nothing_to_align_is_a_differentiable_zero(loss, predicted, margin, source_rows):
    source, target = features(source_rows, seed=0), features(3, seed=1)
    labels = torch.zeros(source_rows, dtype=torch.long)
    value = loss(source, target, labels, logits_for([predicted] * 3, [margin] * 3))
    value.backward()
    assert value == 0
    assert not source.grad.any()
    assert not target.grad.any()


def test_lmmd_of_one_certain_class_is_mkmmd_for_unequal_batches():
    source, target = features(3, seed=0), features(5, seed=1)
    labels, logits = torch.ones(3, dtype=torch.int32), logits_for([1] * 5, [1e4] * 5)
    torch.testing.assert_close(LMMD()(source, target, labels, logits), MKMMD()(source, target))


def test_a_label_outside_the_classes_is_not_ignored():
    rows = features(2, seed=0)
    with pytest.raises(RuntimeError, match="smaller than num_classes"):
        LMMD()(rows, rows, torch.tensor([0, 3]), logits_for([0, 1], [9.0, 9.0]))


def test_a_fixed_bandwidth_is_used():
    value = MKMMD(kernels=1, bandwidth=4.0)(torch.tensor([[0.0]]), torch.tensor([[2.0]]))
    assert value.item() == pytest.approx(2 - 2 / torch.e)


def test_float32_features_far_from_the_origin_keep_their_precision():
    source, target = (features(8, seed).float() + 1e4 for seed in (0, 1))
    exact = MKMMD()(source.double(), target.double())
    assert MKMMD()(source, target).item() == pytest.approx(exact.item(), rel=1e-5)


@pytest.mark.parametrize(
    ("loss", "setting"),
    [(MKMMD, "kernels"), (LMMD, "bandwidth"), (CMMD, "regularisation"), (JMMD, "sigma")],
)
def test_a_setting_of_zero_is_refused_by_name(loss, setting):
    with pytest.raises(InputError, match=f"{setting} must be above 0"):
        loss(**{setting: 0})
