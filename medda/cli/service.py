"""The commands that run a model at a site, and watch it."""

import logging
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

import medda
from medda.cli.options import AnyImage, Column, Device, Formats, Model, Site
from medda.cli.scoring import Finding
from medda.cli.summary import print_summary
from medda.reporting.formats import DEFAULT_FORMATS

ALARM_STATUS = 3


def serve(
    model: Model,
    inbox: Annotated[Path, Option(help="The folder that DICOM files arrive in. It is only read.")],
    outbox: Annotated[Path, Option(help="For results and the log. They name patients.")],
    send: Annotated[
        str | None, Option(metavar="AET@HOST:PORT", help="Also store the results in this archive.")
    ] = None,
    ae_title: Annotated[str, Option(help="The title under which medda calls it.")] = "MEDDA",
    wait: Annotated[
        float, Option(help="A study is complete when no file of it came for so many seconds.")
    ] = 10,
    once: Annotated[
        bool, Option("--once", help="Stop when what lies in the inbox is dealt with.")
    ] = False,
    site: Site = None,
    device: Device = "auto",
    any_image: AnyImage = False,
) -> None:
    """Answer each DICOM study that arrives in a folder, exactly once."""
    # Unlike the terminal's, this handler gives the time, keeps nothing and survives a full disk.
    log, handler = logging.getLogger("medda.workflows.serve"), logging.StreamHandler(sys.stdout)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.handlers, log.propagate = [handler], False
    try:
        served = medda.serve(
            model,
            inbox=inbox,
            outbox=outbox,
            send=send,
            ae_title=ae_title,
            wait=wait,
            once=once,
            site=site,
            device=device,
            any_image=any_image,
        )
    finally:
        log.handlers, log.propagate = [], True
    echo(f"Studies answered: {served.answered:,}. Set aside: {served.set_aside:,}.")


def monitor(
    scores: Annotated[Path, Argument(help="The log of `medda serve`, or any table of scores.")],
    reference: Annotated[
        Path, Option(help="A model, or a table of scores from a time when all was well.")
    ],
    out: Annotated[Path, Option(help="A new folder for the page and monitor.json.")],
    labels: Annotated[
        Path | None, Option(help="A table of later labels, by accession, study UID or patient.")
    ] = None,
    since: Annotated[
        str | None, Option(metavar="YYYY-MM-DD", help="Leave out the rows before this day.")
    ] = None,
    finding: Finding = None,
    positive: Annotated[str | None, Option(help="The positive class of two.")] = None,
    threshold: Annotated[
        float | None, Option(help="The lowest positive score, for a table without decisions.")
    ] = None,
    false_alarms: Annotated[
        float, Option(help="The chance of any false alarm, ever, over all signals.")
    ] = 0.05,
    column: Column = None,
    formats: Formats = None,
) -> None:
    """Tell whether a model's scores, flags or refusals have drifted.

    With an alarm, the exit status is 3.
    """
    document = medda.monitor(
        scores,
        reference=reference,
        out=out,
        labels=labels,
        since=since,
        finding=finding,
        positive=positive,
        threshold=threshold,
        false_alarms=false_alarms,
        columns=column,
        formats=formats or DEFAULT_FORMATS,
    )
    print_summary(document)
    echo(f"\nWrote the charts to {out}")
    if document.results["alarms"]:
        raise Exit(ALARM_STATUS)
