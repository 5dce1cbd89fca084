"""A stress test in words, for the terminal and the page alike."""

from medda.errors import some_of
from medda.reporting.stress_result import CLEAN, METRICS, Curves, StressTest
from medda.reporting.wording import counted, metric_name, metric_title, point

CAVEAT = (
    "This is a stress test on simulated corruptions. It shows where a model is fragile, and "
    "says nothing of how it does at a real second site."
)


def model_title(result: StressTest, curves: Curves) -> str:
    which = "The model" if curves is result.models[0] else "The second model"
    return f"{which} ({curves.method}, {curves.site} statistics)"


def verdict(result: StressTest, curves: Curves) -> str:
    """Name the generators that break the model soonest."""
    points, title = result.breaking_points(curves), model_title(result, curves)
    any_row = next(iter(points.values()))
    already = [metric_name(metric) for metric in METRICS if any_row[metric] == CLEAN]
    lowest = {
        corruption: min(severities)
        for corruption, row in points.items()
        if (severities := [severity for severity in row.values() if severity])
    }
    opening = title
    if already:
        opening += f" is under the floor in {' and '.join(already)} even on the clean images."
        if not lowest:
            return opening
        opening += " Otherwise it"
    if not lowest:
        return f"{title} misses no floor at any severity tested."
    first = min(lowest.values())
    culprits = [corruption for corruption, severity in lowest.items() if severity == first]
    return (
        f"{opening} falls under a floor with {len(lowest)} of {counted(len(points), 'generator')}, "
        f"first at severity {first}: {some_of(culprits, 6)}."
    )


def breaking_table(result: StressTest, curves: Curves) -> tuple[list[str], list[list[str]]]:
    """The header and rows that say where each floor is first missed."""
    header = [f"{metric_title(metric)} under {result.floors[metric]:g}" for metric in METRICS]
    rows = [
        [corruption, *(_breaking_cell(curves, corruption, m, row[m]) for m in METRICS)]
        for corruption, row in result.breaking_points(curves).items()
    ]
    return ["Generator", *header], rows


def _breaking_cell(curves: Curves, corruption: str, metric: str, severity: int | None) -> str:
    curve = curves.curve(corruption, metric)
    if severity is not None:
        when = "when clean" if severity == CLEAN else f"at severity {severity}"
        return f"{when} ({point(curve[severity])})"
    values = [estimate.value for estimate in curve.values() if estimate.value is not None]
    return f"never (lowest {min(values):.3f})" if values else "not estimable"
