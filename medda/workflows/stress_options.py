"""What a stress test is asked for: its floors, generators and severities."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from medda.errors import InputError, unknown_name
from medda.imaging.settings import Modality
from medda.reporting.stress_result import METRICS
from medda.scanner import CORRUPTIONS
from medda.scanner.corruption import SEVERITIES
from medda.scanner.profile import parse_scanner

DEFAULT_FLOOR = 0.8

Floor = float | str | Mapping[str, float] | Sequence[str]
"""One number for every metric, numbers by metric, or texts such as `0.8` and `auc=0.9`."""


def read_floors(floor: Floor) -> dict[str, float]:
    """Each metric's floor. One that names its metric wins over one that does not."""
    if isinstance(floor, Mapping):
        floor = [f"{metric}={value}" for metric, value in floor.items()]
    given = {}
    for text in [str(floor)] if isinstance(floor, str | int | float) else floor:
        name, _, number = text.rpartition("=")
        metric = name.strip().lower()
        if metric and metric not in METRICS:
            raise InputError(unknown_name("metric for --floor", name, METRICS))
        given[metric] = _share(number)
    return {metric: given.get(metric, given.get("", DEFAULT_FLOOR)) for metric in METRICS}


def _share(text: str) -> float:
    try:
        if 0 <= (share := float(text)) <= 1:
            return share
    except ValueError:
        pass
    raise InputError(f"A floor is a number from 0 to 1, such as 0.85, and not '{text}'.")


def read_severities(corruptions: str | Sequence[str]) -> dict[str, list[int]]:
    """The severities to test of each generator, from texts such as `blur` and `gamma:2`."""
    listed = corruptions if isinstance(corruptions, str) else ",".join(corruptions)
    wanted: dict[str, set[int]] = defaultdict(set)
    for text in filter(None, map(str.strip, listed.split(","))):
        if ":" not in text:
            wanted[CORRUPTIONS.check(text)].update(SEVERITIES)
            continue
        (step,) = parse_scanner(text)
        if step.severity is None or step.model_extra:
            raise InputError(
                f"A stress test steps through severities, so give '{text}' as {step.name} or "
                f"{step.name}:3. To score other parameters, run `medda corrupt`, then `evaluate`."
            )
        wanted[step.name].add(step.severity)
    return {name: sorted(severities) for name, severities in wanted.items()}


def suited_to(modality: Modality) -> dict[str, list[int]]:
    """Every severity of the general generators and of the modality's own."""
    suited = (
        name for name in CORRUPTIONS if CORRUPTIONS.load(name).modality in ("neutral", modality)
    )
    return {name: list(SEVERITIES) for name in suited}
