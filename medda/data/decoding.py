"""The pixels of a study's cases."""

import pandas as pd

from medda.data.cache import load_pixels
from medda.data.pixels import Pixels
from medda.data.roster import Roster
from medda.errors import InputError, some_of
from medda.imaging.settings import Preprocessing
from medda.recipe.data import OnUnreadable
from medda.scanner.virtual import VirtualScanner

MOST_LISTED = 100


def decode_roster(
    roster: Roster, preprocessing: Preprocessing, on_unreadable: OnUnreadable, seed: int
) -> Pixels:
    """Load every kept case, each through its domain's scanner.

    Rows gain their `position` in the result, `digest` and `key`, and are from now on sorted by
    content, so that nothing later can depend on a path.
    """
    parts = []
    problems: dict[int, str] = {}
    for part, rows in roster.kept().groupby("part"):
        spec = roster.domains[part].settings.scanner
        refs = [roster.cases.refs[row] for row in rows.index]
        scanner = VirtualScanner(spec, seed) if spec else None
        loaded, unreadable = load_pixels(refs, preprocessing, scanner)
        parts.append(loaded)
        problems |= {rows.index[place]: reason for place, reason in unreadable.items()}
    if problems and on_unreadable == "error":
        lines = [f"{roster.cases.refs[row].name}: {reason}" for row, reason in problems.items()]
        raise InputError(
            f"{len(lines):,} of {len(roster.kept()):,} images cannot be read. Repair or remove "
            "them, or go on without them with --set data.on_unreadable=exclude.\n  "
            + some_of(lines, MOST_LISTED, "\n  ")
        )
    roster.exclude(roster.rows.loc[list(problems)], "unreadable")

    pixels = Pixels.concatenate(parts)
    content = pd.DataFrame(
        {"position": range(pixels.case_count), "digest": pixels.digests, "key": pixels.keys},
        index=roster.kept().index,
    )
    rows = roster.rows.join(content).fillna({"position": -1}).astype({"position": int})
    roster.rows = rows.sort_values(["digest", "key"])
    return pixels
