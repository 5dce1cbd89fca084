"""How metrics and numbers are written."""

import re
from collections.abc import Mapping, Sequence

from medda.errors import some_of
from medda.metrics.comparison import Difference
from medda.metrics.estimate import Estimate

_METRIC_NAMES = {
    "auc": "AUC",
    "ppv": "PPV",
    "npv": "NPV",
    "f1": "F1",
    "mcc": "MCC",
    "brier": "Brier score",
}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def metric_name(metric: str) -> str:
    """As it is written within a sentence."""
    return _METRIC_NAMES.get(metric, metric.replace("_", " "))


def metric_title(metric: str) -> str:
    return capitalised(metric_name(metric))


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def number(value: float, *, signed: bool = False) -> str:
    decimals = 3 if abs(value) < 10 else 1
    rounded = round(value, decimals) + 0.0  # Adding zero turns -0.0 into 0.0.
    sign = "+" if signed and rounded else ""
    return f"{rounded:{sign}.{decimals}f}".replace("-", "−")


def percent(share: float) -> str:
    """With a decimal only where it says something, and never rounded to none or all."""
    decimals = 1 if share in (0, 1) or 0.001 <= share <= 0.999 else 3
    return f"{100 * share:.{decimals}f}".removesuffix(".0") + "%"


def level(metric: str, value: float) -> str:
    return number(value) if metric.startswith("auc") else percent(value)


def goal(name: str, value: float) -> str:
    """`a sensitivity of at least 90%`. The name is a metric, or `metric:CLASS`."""
    metric, _, finding = name.partition(":")
    article = "an" if metric in ("auc", "accuracy", "npv") else "a"
    whose = f" for '{finding}'" if finding else ""
    return f"{article} {metric_name(metric)}{whose} of at least {level(metric, value)}"


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def point(estimate: Estimate) -> str:
    if estimate.value is None:
        return "–"
    return number(estimate.value, signed=isinstance(estimate, Difference))


def limits(estimate: Estimate) -> str:
    """`low to high`, or nothing where there is no interval."""
    if estimate.low is None:
        return ""
    signed = isinstance(estimate, Difference)
    high = "∞" if estimate.high is None else number(estimate.high, signed=signed)
    return f"{number(estimate.low, signed=signed)} to {high}"


def with_limits(estimate: Estimate) -> str:
    return point(estimate) + (f" (95% CI {limits(estimate)})" if limits(estimate) else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def left_out(count: int, reason: str) -> str:
    """`2 with no score`, `3 not applicable`."""
    return f"{count:,} {'with ' * reason.startswith('no ')}{reason}"


def labelled(counts: Mapping[str, int]) -> str:
    """`3 labelled 'normal', 1 labelled 'pneumonia'`."""
    return some_of([f"{count:,} labelled '{name}'" for name, count in counts.items() if count], 4)


def by_class(counts: Mapping[str, int]) -> str:
    """The same in brackets after a space, or nothing where no class has any."""
    return (text := labelled(counts)) and f" ({text})"


def listed(items: Sequence[str]) -> str:
    """`a`, `a and b`, `a, b and c`."""
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def unit_title(unit: str) -> str:
    """The heading of a column that counts independent units."""
    return "Units" if unit == "case" else f"{unit.capitalize()}s"


def printable(text: str) -> str:
    """Mark the control characters that XML, and so SVG and xlsx, cannot hold."""
    return _CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text)
