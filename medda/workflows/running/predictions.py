# TEMPORARY: write `cases.is_synthetic`.
from medda.data.cases import Cases


def is_synthetic(cases: Cases) -> bool:
    return cases.is_synthetic
