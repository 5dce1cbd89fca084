"""Dividing patients at random, by their images' content alone: never by path or file order."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from medda.data.cases import SPLIT_OF_ROLE, SPLITS
from medda.data.cohort import Cohort
from medda.data.leaks import keep_labelled_out_of_evaluation
from medda.errors import InputError, some_of


def split_source(cohort: Cohort, seed: int) -> None:
    """Give each source case a split: the stated one, or else by the recipe's fractions."""
    fractions = {"validation": cohort.data.validation_fraction, "test": cohort.data.test_fraction}
    source = cohort.kept("source")
    held_out = source[source["stated"].isin(fractions)]
    # A patient stated in several splits stays in the one furthest from training.
    fixed = dict(held_out.sort_values("stated", ascending=False)[["group", "stated"]].to_numpy())
    place = source["group"].map(lambda group: fixed.get(group, "train"))
    moved = source[(source["stated"] != "") & (source["stated"] != place)]
    cohort.exclude(moved, "the patient or image is also in a held-out split of the source")

    source = cohort.kept("source")
    to_draw = {split: share for split, share in fractions.items() if split not in fixed.values()}
    split_of = _draw(source, cohort.by_class(source).values(), fixed, to_draw, seed)
    cohort.rows.loc[source.index, "split"] = source["group"].map(split_of)
    cohort.leave_out_rare_findings()
    _require_every_class(cohort)


def split_target(cohort: Cohort, seed: int) -> None:
    """Set apart the target's cases that are trained on with their labels, if there are any."""
    if fraction := cohort.data.labelled_target_fraction:
        _draw_labelled_target(cohort, fraction, seed)
    keep_labelled_out_of_evaluation(cohort)
    cohort.exclude_unlabelled("labelled_target")
    for role, split in SPLIT_OF_ROLE.items():
        if role in cohort.data.pools or (cohort.rows["role"] == role).any():
            cohort.require_cases(role)
        cohort.rows.loc[cohort.kept(role).index, "split"] = split


def _draw(
    rows: pd.DataFrame,
    classes: Iterable[pd.DataFrame],
    fixed: Mapping[int, str],
    fractions: Mapping[str, float],
    seed: int,
) -> dict[int, str]:
    """Stratify whole groups. A group may hold several classes, so the rarest chooses first."""
    rank = {group: place for place, group in enumerate(_shuffled_groups(rows, seed))}
    by_class = [sorted(set(members["group"]), key=rank.__getitem__) for members in classes]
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


def _draw_labelled_target(cohort: Cohort, fraction: float, seed: int) -> None:
    """Move a share of the target's patients to the labelled target, blind to their labels."""
    target = cohort.kept("target")
    groups = _shuffled_groups(target, seed)
    chosen = groups[: max(1, round(fraction * len(groups)))]
    cohort.rows.loc[target.index[target["group"].isin(chosen)], "role"] = "labelled_target"
    cohort.notes.tell(
        f"{len(chosen):,} of the target's {len(groups):,} {cohort.unit_of(target)}s were "
        "drawn at random to be trained on with their labels. They are not scored."
    )


def _shuffled_groups(rows: pd.DataFrame, seed: int) -> list[int]:
    """The rows' groups in a random order that depends on the seed and their digests."""
    groups = rows.sort_values("digest")["group"].drop_duplicates().to_numpy()
    return np.random.default_rng(seed).permutation(groups).tolist()


def _require_every_class(cohort: Cohort) -> None:
    source = cohort.kept("source")
    for split in SPLITS:
        rows = source[source["split"] == split]
        if not (absent := some_of(cohort.absent_classes(rows))):
            continue
        if split != "test" or rows.empty:
            stated = ", or correct the stated splits" * bool((source["stated"] != "").any())
            raise InputError(
                f"The source's {split} split has no case of: {absent}. A patient stays "
                f"in one split, so give three or more patients of each class{stated}. If folders "
                "were taken as patients and are not, list the images in a manifest."
            )
        cohort.notes.warn(f"The source's test split has no case of: {absent}.")
