import torch

from medda.methods.source_free import cluster_labels
from tests.reference.vectors import for_each_case


@for_each_case("shot_pseudo_labels")
def test_labels_match_the_reference_even_under_autocast(case):
    inputs = {name: torch.tensor(values) for name, values in case["inputs"].items()}
    with torch.autocast("cpu"):
        assert cluster_labels(**inputs).tolist() == case["output"]["labels"]


def test_a_row_follows_its_cluster_against_its_own_prediction():
    features = torch.tensor([[5.0, 0.0]] * 4 + [[0.0, 5.0]] * 4)
    logits = torch.tensor([[3.0, 0.0]] * 3 + [[0.0, 3.0]] * 5)
    assert cluster_labels(features, logits).tolist() == [0] * 4 + [1] * 4
