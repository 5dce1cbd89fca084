# TEMPORARY: an Evaluation computes its own numbers.
from typing import Any


def compute(evaluation: Any) -> Any:
    return evaluation
