"""What is watched, and the alarms that it raises. All share one chance of a false alarm."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from medda.drift.sequential import effective_size, first_rise, upper_limit
from medda.label_space import LabelSpace
from medda.workflows.monitor.streams import Stream

Direction = Literal["rose", "fell"]

SHARES = {
    "score": 0.4,
    "score_spread": 0.1,
    "flag_rate": 0.25,
    "refusals": 0.1,
    "sensitivity": 0.075,
    "specificity": 0.075,
}
"""Of the chance of a false alarm, which all devices together and each apart then divide."""
SHARE_OF_DEVICES = 0.4
ONLY: dict[str, Direction] = {"refusals": "rose", "sensitivity": "fell", "specificity": "fell"}
HIGH_SCORE = 0.9
"""Without decisions, a score above this share of the reference's counts as a flag."""
USUAL_REFUSALS = 0.05
"""Stands in where the reference is a model."""
FEWEST_REFERENCE = 20
OPENING_VISITS = 200
"""Where the reference names no devices, these show which there are, and what is usual for each."""


class Signal(NamedTuple):
    name: str
    of_class: str | None = None
    """Among more than two, whose flag rate it is."""


@dataclass(frozen=True)
class Trace:
    """One signal, for one device or for all."""

    signal: Signal
    device: str | None
    values: pd.Series
    """Between 0 and 1: one for each counted visit, by the number of its last row."""
    usual: float
    limits: tuple[float, float]
    """Between these lies the mean behind the reference."""
    alpha: float
    """For each direction."""

    def alarms(self) -> Iterator["Alarm"]:
        values, (low, high) = self.values.to_numpy(), self.limits
        tests: dict[Direction, tuple[np.ndarray, float]] = {
            "rose": (values, high),
            "fell": (1 - values, 1 - low),
        }
        for direction, (tested, limit) in tests.items():
            is_watched = ONLY.get(self.signal.name, direction) == direction
            if is_watched and (change := first_rise(tested, limit, self.alpha)):
                found, began = (int(self.values.index[place]) for place in change)
                now = float(values[change.began : change.found + 1].mean())
                yield Alarm(self.signal, found, began, self.device, direction, self.usual, now)


@dataclass(frozen=True)
class Alarm:
    signal: Signal
    row: int
    began: int
    device: str | None
    direction: Direction | None = None
    usual: float | None = None
    now: float | None = None
    """The mean from its beginning to the alarm."""
    software: str | None = None


def traces(stream: Stream, reference: Stream, labels: LabelSpace, alpha: float) -> Iterator[Trace]:
    yield from _traces(stream.rows, reference, labels, alpha * (1 - SHARE_OF_DEVICES), None)
    known = reference.rows["device"]
    named = stream.rows[stream.rows["device"] != ""]
    if len({*known.unique(), *named["device"].unique()} - {""}) < 2:
        return
    # Each device's share goes by when it first appears, so a later one changes nothing earlier.
    for order, (device, rows) in enumerate(named.groupby("device", sort=False), start=1):
        own = Stream(reference.rows[known == device])
        if (known == "").all():  # A portable unit sees sicker patients, and always has.
            is_opening = _within_opening(rows)
            own, rows = Stream(rows[is_opening]), rows[~is_opening]
        elif own.rows.empty:
            own = reference
        share = alpha * SHARE_OF_DEVICES / (order * (order + 1))
        yield from _traces(rows, own, labels, share, str(device))


def newcomers(stream: Stream, reference: Stream) -> Iterator[Alarm]:
    """Devices, and software on a device, that the reference has not seen. This is no test."""
    rows, known = stream.rows, reference.rows
    if (known["device"] == "").all():
        devices = set(rows.loc[_within_opening(rows), "device"])
    else:
        devices = set(known["device"].unique())
    versions: dict[str, set[str]] = {}
    for device, software in known[["device", "software"]].drop_duplicates().to_numpy():
        versions.setdefault(device, set()).update([software] if software else [])
    for row, device, software in rows[["device", "software"]].drop_duplicates().itertuples():
        seen = versions.setdefault(device, set())
        if device and device not in devices:
            yield Alarm(Signal("new_device"), row, row, device, software=software or None)
        elif software and seen and software not in seen:
            yield Alarm(Signal("new_software"), row, row, device or None, software=software)
        devices.add(device)
        seen.update([software] if software else [])


def outcomes(rows: pd.DataFrame, labels: LabelSpace) -> dict[str, pd.Series]:
    """1 for a right decision and 0 for a wrong one, among the rows that each metric is about."""
    is_known = (rows["label"] >= 0) & (rows["decided"] >= 0)
    is_right = (rows["label"] == rows["decided"]).astype(float).where(is_known)
    if labels.positive is None:
        return {"sensitivity": is_right}
    is_ill = rows["label"] == labels.positive
    return {"sensitivity": is_right.where(is_ill), "specificity": is_right.where(~is_ill)}


def by_visit(values: pd.Series, rows: pd.DataFrame) -> pd.DataFrame:
    """Each counted visit's mean `value` and `patient`, by the number of its last row."""
    kept = rows.loc[values.notna() & (rows["visit"] >= 0), ["visit", "patient"]]
    visits = kept.assign(value=values[kept.index], row=kept.index).groupby("visit", sort=False)
    return visits.agg({"value": "mean", "patient": "first", "row": "last"}).set_index("row")


def _traces(
    rows: pd.DataFrame, reference: Stream, labels: LabelSpace, alpha: float, device: str | None
) -> Iterator[Trace]:
    known = reference.rows
    scores = np.sort(known.loc[known["visit"] >= 0, "score"].dropna())
    if rows.empty or len(scores) < FEWEST_REFERENCE:
        return
    has_decisions = all((part["decided"] >= 0).any() for part in (rows, known))
    now, then = (_values(part, scores, labels, has_decisions) for part in (rows, known))
    for signal, values in now.items():
        visits, past = by_visit(values, rows), by_visit(then[signal], known)
        if visits.empty or len(past) < FEWEST_REFERENCE:
            continue
        # Half is spent on the reference's own error, and half on watching.
        directions = 1 if signal.name in ONLY else 2
        classes = len(labels) if signal.of_class else 1
        each = alpha * SHARES[signal.name] / (2 * directions * classes)
        usual = float(past["value"].mean())
        size = effective_size(past["value"].to_numpy(), past["patient"].to_numpy())
        step = 0.0
        if reference.units is not None:  # Percentiles blur a share by half their spacing.
            size, step = size * reference.units / len(known), 0.5 / len(known)
        low = 1 - upper_limit(1 - usual, size, each) - step
        high = upper_limit(usual, size, each) + step
        if signal.name == "refusals" and reference.units is not None:
            usual = high = USUAL_REFUSALS
        yield Trace(signal, device, visits["value"], usual, (low, high), each)


def _values(
    rows: pd.DataFrame, reference: np.ndarray, labels: LabelSpace, has_decisions: bool
) -> dict[Signal, pd.Series]:
    """For each row, not a number where a signal does not apply. `reference` is sorted scores."""
    below, up_to = (np.searchsorted(reference, rows["score"], side) for side in ("left", "right"))
    rank = pd.Series((below + up_to) / (2 * len(reference)), rows.index).mask(rows["refused"])
    values = {Signal("score"): rank, Signal("score_spread"): (2 * rank - 1).abs()}
    if has_decisions:
        for finding in labels.findings:
            signal = Signal("flag_rate", labels.classes[finding] if labels.averaged else None)
            values[signal] = (rows["decided"] == finding).astype(float).where(rows["decided"] >= 0)
    else:
        values[Signal("flag_rate")] = (rank > HIGH_SCORE).astype(float).mask(rows["refused"])
    values[Signal("refusals")] = rows["refused"].astype(float)
    return values | {Signal(name): right for name, right in outcomes(rows, labels).items()}


def _within_opening(rows: pd.DataFrame) -> pd.Series:
    return ((rows["visit"] >= 0) & (rows["visit"].diff() != 0)).cumsum() <= OPENING_VISITS
