import torch
import torch.nn.functional as F

from medda import losses
from tests.reference.vectors import assert_matches, for_each_case

PLAIN = {
    "mk_mmd": losses.MKMMD,
    "linear_mmd": losses.LinearMMD,
    "coral": losses.CORAL,
    "bnm": losses.BNM,
    "mcc": losses.MCC,
    "jmmd": losses.JMMD,
    "nuclear_wasserstein": losses.NuclearWasserstein,
    "information_loss": losses.InformationLoss,
    "entropy": losses.Entropy,
}


def inputs_of(case):
    return {
        name: torch.tensor(values, dtype=torch.float64, requires_grad=True)
        if name in case["grad"]
        else torch.tensor(values)
        for name, values in case["inputs"].items()
    }


def ramp_of(case):
    ramp = case["params"]["ramp"]
    return losses.ramp(ramp["step"] / ramp["total"], ramp["gamma"]) if ramp else 1.0


def assert_value_and_gradients(loss, inputs, case):
    assert_matches(loss.item(), case["loss"], case)
    leaves = {name: inputs[name] for name in case["grad"]}
    gradients = torch.autograd.grad(loss, list(leaves.values()), materialize_grads=True)
    for name, gradient in zip(leaves, gradients, strict=True):
        assert_matches(gradient, case["grad"][name], case)


@for_each_case(*PLAIN)
def test_plain_losses(case):
    inputs = inputs_of(case)
    loss = PLAIN[case["function"]](**case["params"])(**inputs)
    assert_value_and_gradients(loss, inputs, case)


@for_each_case("lmmd")
def test_lmmd(case):
    inputs = inputs_of(case)
    kernel = {name: value for name, value in case["params"].items() if name != "ramp"}
    assert_value_and_gradients(ramp_of(case) * losses.LMMD(**kernel)(**inputs), inputs, case)


@for_each_case("self_refinement")
def test_self_refinement(case):
    inputs = inputs_of(case)
    pair = [inputs["logits"], inputs["perturbed_logits"]]
    if case["params"]["direction"] == "reverse":
        pair.reverse()
    loss = losses.SelfRefinement(case["params"]["threshold"])(*pair)
    assert_value_and_gradients(loss, inputs, case)


@for_each_case("dann_logistic")
def test_domain_adversarial(case):
    inputs = inputs_of(case)
    adversary = losses.DomainAdversarial(lambda rows: F.linear(rows, inputs["weight"]))
    loss = adversary(inputs["source"], inputs["target"], ramp_of(case))
    assert_value_and_gradients(loss, inputs, case)
