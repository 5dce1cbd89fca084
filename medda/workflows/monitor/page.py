"""The page of control charts: when a change began, what changed, and what to do."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from medda.drift.sequential import effective_size
from medda.label_space import LabelSpace
from medda.metrics.estimate import Estimate, wilson
from medda.reporting import style
from medda.reporting.document import (
    Block,
    Bullets,
    Chart,
    Document,
    Formatted,
    Gallery,
    Paragraph,
    Section,
    Table,
)
from medda.reporting.wording import capitalised, counted
from medda.runs.versioned import FORMAT_VERSION
from medda.workflows.monitor.signals import HIGH_SCORE, Alarm, Signal, Trace, by_visit, outcomes
from medda.workflows.monitor.streams import Stream

POINTS, FEWEST_OF_A_POINT = 40, 25
PERIODS, FEWEST_OF_A_PERIOD = 8, 50
MOST_TOLD, MOST_DEVICE_CHARTS, MOST_DEVICES = 6, 4, 30

NAMES = {
    "score": "the scores' mean percentile in the reference",
    "score_spread": "the scores' spread",
    "flag_rate": "the flag rate",
    "refusals": "the share without a result",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
}
_SCORES_MOVED = (
    "Ask what changed then: a scanner, its software, a protocol or the patients. medda shift "
    "compares the images before and after. Have a sample of the newer cases read before you trust "
    "the results, and set the threshold anew if it no longer holds."
)
_UNTESTED = "Test the model on the new device or software, then add its scores to the reference."
_ERRS_MORE = (
    "The model errs more than it did. Check that the labelled cases were not picked for being "
    "hard; if not, stop relying on it until it is adapted or its threshold is set anew."
)
NO_ALARM = "No alarm: nothing has been shown to differ from the reference."
ADVICE = {
    **dict.fromkeys(("score", "score_spread", "flag_rate"), _SCORES_MOVED),
    **dict.fromkeys(("new_device", "new_software"), _UNTESTED),
    **dict.fromkeys(("sensitivity", "specificity"), _ERRS_MORE),
    "refusals": "Read the column 'reason': other studies may be routed here, or files may have "
    "become unreadable.",
}


class Period(NamedTuple):
    first_row: int
    last_row: int
    labelled: int
    metrics: dict[str, Estimate]


@dataclass(frozen=True)
class Watch:
    stream: Stream
    labels: LabelSpace
    traces: Sequence[Trace]
    alarms: Sequence[Alarm]
    reference_patients: int
    false_alarms: float
    synthetic: bool
    notes: Sequence[str]

    def day(self, row: int) -> str | None:
        date = self.stream.rows.at[row, "date"]
        return None if pd.isna(date) else f"{date:%Y-%m-%d}"

    def place(self, row: int) -> str:
        return f"row {row:,}" + (f" ({day})" if (day := self.day(row)) else "")

    def name(self, signal: Signal) -> str:
        if signal.name == "flag_rate" and not self.has_decisions:
            return f"the share of scores in the reference's top {1 - HIGH_SCORE:.0%}"
        if signal.name == "sensitivity" and self.labels.averaged:
            return "accuracy"
        return f"the share called {signal.of_class}" if signal.of_class else NAMES[signal.name]

    @cached_property
    def has_decisions(self) -> bool:
        return bool((self.stream.rows["decided"] >= 0).any())

    @cached_property
    def periods(self) -> list[Period]:
        """Spans with equally many labelled rows."""
        rows = self.stream.rows
        known = rows[(rows["label"] >= 0) & (rows["decided"] >= 0) & (rows["visit"] >= 0)]
        if known.empty:
            return []
        count = min(PERIODS, max(1, len(known) // FEWEST_OF_A_PERIOD))
        parts = (known.iloc[places] for places in np.array_split(range(len(known)), count))
        return [
            Period(int(part.index[0]), int(part.index[-1]), len(part), _metrics(part, self.labels))
            for part in parts
        ]


def monitor_page(watch: Watch) -> Document:
    rows = watch.stream.rows
    sections = [
        Section("Summary", list(_summary(watch))),
        Section("Control charts", list(_charts(watch))),
    ]
    if (rows["device"] != "").any() or (rows["software"] != "").any():
        sections.append(Section("Devices", [_devices(watch)]))
    if watch.periods:
        sections.append(Section("With labels", [_periods(watch)]))
    days = rows["date"].dropna()
    span = f"; {days.min():%Y-%m-%d} to {days.max():%Y-%m-%d}" if len(days) else ""
    return Document(
        title="Monitoring",
        subtitle=f"{counted(len(rows), 'row')} of {counted(rows['patient'].nunique(), 'patient')}"
        f"{span}; the reference has {counted(watch.reference_patients, 'patient')}",
        synthetic=watch.synthetic,
        sections=sections,
        results=_results(watch),
        stem="monitor",
    )


def _summary(watch: Watch) -> Iterator[Block]:
    if alarms := watch.alarms:
        began = watch.place(alarms[0].began)
        yield Paragraph(
            f"{counted(len(alarms), 'alarm')}. The change began at about {began}, and the first "
            f"alarm came at {watch.place(alarms[0].row)}.",
            "bad",
        )
        told = [_sentence(watch, alarm) for alarm in alarms[:MOST_TOLD]]
        if len(alarms) > MOST_TOLD:
            told.append(f"monitor.json lists {len(alarms) - MOST_TOLD:,} more.")
        yield Bullets(told, lead="What changed:")
        advice = dict.fromkeys(ADVICE[alarm.signal.name] for alarm in alarms)
        yield Bullets(list(advice), lead="What to do:")
    else:
        yield Paragraph(NO_ALARM, "good")
    notes = [false_alarm_note(watch.false_alarms), *watch.notes]
    if not watch.has_decisions:
        notes.append("Give --threshold for the flag rate, and with labels for sensitivity.")
    yield Bullets(notes, "note")


def false_alarm_note(chance: float) -> str:
    return (
        "While nothing changes, the chance that any test ever raises an alarm is at most "
        f"{chance * 100:g}%. Steady scores do not show that a model is right."
    )


def _sentence(watch: Watch, alarm: Alarm) -> str:
    where, start = f" on {alarm.device}" if alarm.device else "", watch.place(alarm.began)
    if alarm.signal.name == "new_device":
        return f"A new device, {alarm.device}, first appears at {start}."
    if alarm.signal.name == "new_software":
        return f"New software{where}, {alarm.software}, first appears at {start}."
    return (
        f"{capitalised(watch.name(alarm.signal))} {alarm.direction}{where} from "
        f"{alarm.usual:.1%} to {alarm.now:.1%}, between {start} and {watch.place(alarm.row)}."
    )


def _charts(watch: Watch) -> Iterator[Block]:
    alarms: dict[tuple[Signal, str | None], list[Alarm]] = {}
    for alarm in watch.alarms:
        alarms.setdefault((alarm.signal, alarm.device), []).append(alarm)
    overall = [trace for trace in watch.traces if trace.device is None]
    if len(watch.labels) > 4:  # Only the classes that have moved.
        overall = [t for t in overall if not t.signal.of_class or (t.signal, None) in alarms]
    by_device = [t for t in watch.traces if t.device and (t.signal, t.device) in alarms]
    yield Paragraph(
        "Each point is the mean of a run of patients. Nearly all points lie in the grey band while "
        "nothing changes. Alarms come from evidence that builds up, and not from one point. The "
        "dotted line marks where a change began, and the solid one its alarm.",
        "note",
    )
    shown = [*overall, *by_device[:MOST_DEVICE_CHARTS]]
    yield Gallery(
        [
            _chart(watch, trace, alarms.get((trace.signal, trace.device), []), number)
            for number, trace in enumerate(shown, start=1)
        ]
    )


@style.styled
def _chart(watch: Watch, trace: Trace, alarms: Sequence[Alarm], number: int) -> Chart:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
    from matplotlib.ticker import PercentFormatter, StrMethodFormatter

    values, rows = trace.values.to_numpy(), trace.values.index
    count = min(POINTS, max(1, len(values) // FEWEST_OF_A_POINT))
    runs = np.array_split(np.arange(len(values)), count)
    means = [values[run].mean() for run in runs]
    # Within a run, so that a shift does not widen its own band.
    noise = 3 * np.sqrt(np.mean([values[run].var() / len(run) for run in runs]))
    low, high = max(0, trace.limits[0] - noise), min(1, trace.limits[1] + noise)
    dates = watch.stream.rows["date"].ffill().bfill()
    by_date = dates.nunique() > 1

    def at(row: int) -> Any:
        return dates[row] if by_date else row

    figure, axes = style.new_figure(height=1.7)
    axes.axhspan(low, high, color=style.GREY, alpha=0.2, linewidth=0)
    axes.axhline(trace.usual, color=style.GREY, linewidth=0.8)
    axes.plot([at(rows[run[len(run) // 2]]) for run in runs], means, marker="o", ms=2.5)
    for alarm in alarms:
        axes.axvline(at(alarm.began), color=style.VERMILION, linestyle=":")
        axes.axvline(at(alarm.row), color=style.VERMILION)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0 if high - low > 0.1 else 1))
    if by_date:
        locator = AutoDateLocator(minticks=2, maxticks=7)
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.set_xlabel("Row")
    caption = capitalised(watch.name(trace.signal)) + (f", on {trace.device}" * bool(trace.device))
    return Chart(f"{trace.signal.name}_{number}", f"{caption}.", figure)


def _devices(watch: Watch) -> Table:
    rows = watch.stream.rows
    positive = watch.labels.positive
    is_flagged = (rows["decided"] == positive).where(rows["decided"] >= 0).astype(float)
    groups = rows.assign(row=rows.index, flagged=is_flagged).groupby(["device", "software"])
    summary = groups.agg(
        first=("row", "first"),
        rows=("row", "size"),
        score=("score", "median"),
        flagged=("flagged", "mean"),
        refused=("refused", "mean"),
    )
    shown = summary.nlargest(MOST_DEVICES, "rows").sort_values("first")

    def share(value: float) -> Formatted | None:
        return None if np.isnan(value) else Formatted(value, f"{value:.1%}")

    return Table(
        "devices",
        "Each device and software version, in the order of their first rows.",
        ["Device", "Software", "From", "Rows", "Median score", "Flagged", "No result"],
        [
            [
                *(name or "not recorded" for name in names),
                watch.place(first),
                count,
                None if np.isnan(score) else score,
                None if positive is None else share(flagged),
                share(refused),
            ]
            for names, first, count, score, flagged, refused in shown.itertuples()
        ],
        note=f"The largest {len(shown)} of {len(summary):,}." * (len(shown) < len(summary)),
    )


def _metrics(rows: pd.DataFrame, labels: LabelSpace) -> dict[str, Estimate]:
    estimates = {}
    for name, is_right in outcomes(rows, labels).items():
        visits = by_visit(is_right, rows)
        if visits.empty:
            estimates[name] = Estimate.missing("no such case")
            continue
        values = visits["value"].to_numpy()
        size = min(len(values), effective_size(values, visits["patient"].to_numpy()))
        estimates[name] = wilson(values.mean() * size, size)
    return estimates


def _periods(watch: Watch) -> Table:
    names = [capitalised(watch.name(Signal(name))) for name in watch.periods[0].metrics]
    return Table(
        "periods",
        "Results over time, with 95% intervals by patient.",
        ["From", "To", "Labelled rows", *names],
        [
            [watch.place(first), watch.place(last), labelled, *metrics.values()]
            for first, last, labelled, metrics in watch.periods
        ],
        note="They hold for the labelled cases. If flagged cases are likelier to get a label, "
        "sensitivity looks better than it is, and specificity worse.",
    )


def _results(watch: Watch) -> dict[str, Any]:
    rows = watch.stream.rows
    return {
        "format_version": FORMAT_VERSION,
        "synthetic": watch.synthetic,
        "rows": len(rows),
        "patients": rows["patient"].nunique(),
        "reference_patients": watch.reference_patients,
        "false_alarms": watch.false_alarms,
        "alarms": [
            {
                "row": alarm.row,
                "signal": alarm.signal.name,
                "class": alarm.signal.of_class,
                "device": alarm.device,
                "software": alarm.software,
                "direction": alarm.direction,
                "reference": alarm.usual,
                "observed": alarm.now,
                "date": watch.day(alarm.row),
                "file_row": int(rows.at[alarm.row, "file_row"]),
                "began_row": alarm.began,
                "began_date": watch.day(alarm.began),
                "message": _sentence(watch, alarm),
            }
            for alarm in watch.alarms
        ],
        "periods": [
            period._asdict()
            | {"metrics": {name: asdict(estimate) for name, estimate in period.metrics.items()}}
            for period in watch.periods
        ],
        "notes": list(watch.notes),
    }
