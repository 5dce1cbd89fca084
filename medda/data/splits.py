"""Dividing patients at random, by their images' content alone: never by path or file order."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from medda.data.roster import Roster
from medda.errors import InputError, some_of

SPLITS = ("train", "validation", "test")


def shuffled_groups(rows: pd.DataFrame, seed: int) -> list[int]:
    """The rows' groups in a random order that depends on the seed and their digests."""
    groups = rows.sort_values("digest")["group"].drop_duplicates().to_numpy()
    return np.random.default_rng(seed).permutation(groups).tolist()


def draw_labelled_target(roster: Roster, fraction: float, seed: int) -> None:
    """Move a share of the target's patients to the labelled target, blind to their labels."""
    target = roster.kept("target")
    groups = shuffled_groups(target, seed)
    chosen = groups[: max(1, round(fraction * len(groups)))]
    roster.rows.loc[target.index[target["group"].isin(chosen)], "role"] = "labelled_target"
    roster.notes.tell(
        f"{len(chosen):,} of the target's {len(groups):,} {roster.unit_of(target)}s were "
        "drawn at random to be trained on with their labels. They are not scored."
    )


def stated_splits(roster: Roster) -> pd.Series:
    """The split that a user's manifest or folders give each source case, where it applies.

    A publisher's splits only serve to choose domains: Kermany's validation set has 16 images.
    """
    stated = pd.Series("", index=roster.rows.index, dtype=str)
    for part, domain in enumerate(roster.domains):
        given = domain.cases.table["split"]
        named = set(given) - {""}
        if domain.role != "source" or not named:
            continue
        if domain.is_published or (given.nunique() == 1 and named <= set(SPLITS)):
            if len(named) > 1:
                roster.notes.tell("The source's published splits are pooled, and divided anew.")
        elif named <= set(SPLITS):
            stated[roster.rows["part"] == part] = given.array
            roster.notes.tell("The source keeps the splits that its manifest or folders state.")
        elif not any(key.casefold() == "split" for key in domain.settings.where):
            raise InputError(
                f"{domain.title} has splits named {some_of(sorted(named - set(SPLITS)))}. Write "
                "train, validation or test, or rename the column to let medda divide the patients."
            )
    return stated


def split_source(roster: Roster, fractions: Mapping[str, float], seed: int) -> None:
    """Give each source case a split. `fractions` is for validation and test, unless stated."""
    source = roster.kept("source")
    held_out = source[source["stated"].isin(fractions)]
    # A patient stated in several splits stays in the one furthest from training.
    fixed = dict(held_out.sort_values("stated", ascending=False)[["group", "stated"]].to_numpy())
    place = source["group"].map(lambda group: fixed.get(group, "train"))
    moved = source[(source["stated"] != "") & (source["stated"] != place)]
    roster.exclude(moved, "the patient or image is also in a held-out split of the source")

    source = roster.kept("source")
    to_draw = {split: share for split, share in fractions.items() if split not in fixed.values()}
    split_of = _draw(source, fixed, to_draw, seed)
    roster.rows.loc[source.index, "split"] = source["group"].map(split_of)


def _draw(
    rows: pd.DataFrame, fixed: Mapping[int, str], fractions: Mapping[str, float], seed: int
) -> dict[int, str]:
    """Stratify whole groups. A group may hold several classes, so the rarest chooses first."""
    rank = {group: place for place, group in enumerate(shuffled_groups(rows, seed))}
    by_class = [sorted(set(of), key=rank.__getitem__) for _, of in rows.groupby("label")["group"]]
    split_of = dict(fixed)
    for groups in sorted(by_class, key=len):
        placed = Counter(split_of[group] for group in groups if group in split_of)
        free = [group for group in groups if group not in split_of]
        spare = max(0, len(free) - (placed["train"] == 0))
        wanted = {
            split: max(0, max(1, round(share * len(groups))) - placed[split])
            for split, share in fractions.items()
        }
        # Each split gets its first patient before any gets a second.
        turns = sorted((turn, SPLITS.index(s)) for s in wanted for turn in range(wanted[s]))
        split_of |= dict.fromkeys(free, "train")
        split_of |= {
            group: SPLITS[split] for group, (_, split) in zip(free[:spare], turns, strict=False)
        }
    return split_of
