"""The cases of a recipe's domains in one list, and what becomes of each."""

from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import pandas as pd

from medda.data.cases import SPLITS, Cases
from medda.data.domains import read_domains, source_findings
from medda.data.findings import match_findings, unknown_where_never_listed
from medda.data.identities import identify_people
from medda.data.labelling import match_labels, respell_labels, source_classes
from medda.data.notes import Notes
from medda.data.pixels import Pixels, load_pixels
from medda.data.sources.folders import UNCLEAR_FOLDERS
from medda.errors import InputError, some_of, unknown_name
from medda.findings import Findings
from medda.imaging.settings import Preprocessing
from medda.label_space import LabelSpace
from medda.names import finding_key, fold
from medda.recipe.data import DataSettings
from medda.runs.record import Unit
from medda.scanner.virtual import VirtualScanner

MOST_LISTED = 100


class Cohort:
    """A study in the making. Listing it refuses whatever needs no pixel to be refused.

    `rows` has a row for each of `cases`, indexed by its position there, with these columns:

    - `role`, and `part`, the case's place in `domains`;
    - a number for its `label`, its `person`, and the split that the user has `stated`;
    - after `decode`, its `position` in the pixels, their `digest` and their `key`;
    - after the search for leaks, its `picture` and `group`;
    - its `split`, or the reason why it is `excluded`.
    """

    def __init__(self, data: DataSettings) -> None:
        """Of the phantom, if the data name no path."""
        self.labelling = data.labelling
        data = data if data.has_paths else _on_the_phantom(data)
        data.require_complete()
        self.data, self.notes = data, Notes()
        self.domains = domains = read_domains(data, self.notes)
        findings = source_findings(data, domains)
        self.labels = self._settle_classes() if findings is None else self._settle(findings)
        listed = Cases.concatenate([domain.cases for domain in domains])
        self.cases = respell_labels(listed, self.labels.classes)
        labels = self.labels.encode(self.cases.table["label"])
        sizes = [len(domain.cases) for domain in domains]
        self.rows = pd.DataFrame(
            {
                "role": np.repeat([domain.role for domain in domains], sizes),
                "part": np.repeat(np.arange(len(domains)), sizes),
                "label": self.labels.combinations(labels),
                "person": identify_people(domains, data.identifiers),
                "split": "",
                "excluded": "",
            }
        )
        if data.classes:
            self._exclude_other_classes()
        self.exclude_unlabelled("source")
        self.exclude_unlabelled("labelled_target")
        self.rows["stated"] = self._stated_splits()
        self.require_cases(*data.pools)
        self._require_known_patients()
        self.require_two_of_each_class("person")
        if findings is None:
            self.labels = self._with_positive_class()

    def decode(self, preprocessing: Preprocessing, seed: int) -> None:
        """Load every kept case, each through its domain's scanner.

        Rows are from now on sorted by content, so that nothing later can depend on a path.
        """
        refs, parts = self.cases.refs, []
        problems: dict[int, str] = {}
        for part, rows in self.kept().groupby("part"):
            spec = self.domains[part].settings.scanner
            scanner = VirtualScanner(spec, seed) if spec else None
            chosen = [refs[row] for row in rows.index]
            loaded, unreadable = load_pixels(chosen, preprocessing, scanner)
            parts.append(loaded)
            problems |= {rows.index[place]: reason for place, reason in unreadable.items()}
        if problems and self.data.on_unreadable == "error":
            lines = [f"{refs[row].name}: {reason}" for row, reason in problems.items()]
            raise InputError(
                f"{len(lines):,} of {len(self.kept()):,} images cannot be read. Repair or remove "
                "them, or go on without them with --set data.on_unreadable=exclude.\n  "
                + some_of(lines, MOST_LISTED, "\n  ")
            )
        self.exclude(self.rows.loc[list(problems)], "unreadable")
        self.require_cases(*self.data.pools)

        self._pixels = pixels = Pixels.concatenate(parts)
        content = pd.DataFrame(
            {"position": range(pixels.case_count), "digest": pixels.digests, "key": pixels.keys},
            index=self.kept().index,
        )
        rows = self.rows.join(content).fillna({"position": -1}).astype({"position": int})
        self.rows = rows.sort_values(["digest", "key"])

    def kept(self, *roles: str) -> pd.DataFrame:
        """The rows that are not excluded, of these roles or of all."""
        rows = self.rows[self.rows["excluded"] == ""]
        return rows[rows["role"].isin(roles)] if roles else rows

    def exclude(self, rows: pd.DataFrame, reason: str) -> None:
        """Take cases out of the study. Every exclusion is counted in the notes."""
        self.rows.loc[rows.index, ["split", "excluded"]] = "", reason
        for role, count in rows["role"].value_counts(sort=False).items():
            total = (self.rows["role"] == role).sum()
            name = role.replace("_", " ")
            self.notes.warn(f"Excluded {count:,} of {total:,} {name} cases: {reason}.")

    def exclude_unlabelled(self, role: str) -> None:
        rows = self.kept(role)
        self.exclude(rows[rows["label"] < 0], "no label")

    def absent_classes(self, rows: pd.DataFrame) -> list[str]:
        return [name for name, members in self.by_class(rows).items() if members.empty]

    def labels_of(self, rows: pd.DataFrame) -> np.ndarray:
        return self.labels.encode(self.cases.table.loc[rows.index, "label"])

    def by_class(self, rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """A finding's presence is one class, and its absence another."""
        return {name: rows[are] for name, are in self.labels.members(self.labels_of(rows)).items()}

    def leave_out_rare_findings(self) -> None:
        """Those that the source's splits cannot both teach and validate. Classes all stay."""
        if not isinstance(findings := self.labels, Findings):
            return
        source = self.kept("source")
        absent = {
            name
            for one in SPLITS[:2]
            for name in self.absent_classes(source[source["split"] == one])
        }
        rare = [one.name for one in findings.problems if absent & set(one.labels.classes)]
        if not (kept := tuple(name for name in findings.classes if name not in rare)):
            raise InputError(
                f"None of the findings {some_of(rare, 30)} is present in some source patients and "
                "absent in others, in both the train and the validation split. Add patients."
            )
        if rare:
            self.labels = Findings(kept)
            self.notes.warn(
                f"The model does not tell {some_of(rare, 30)}: too few source patients have the "
                "finding, or lack it, to train and validate on."
            )

    def cases_of(self, rows: pd.DataFrame) -> Cases:
        """These rows as a case table of their own, with their domains' columns and unit."""
        shape = self._shape_of(rows)
        cases = self.cases.select(rows.index)
        table = cases.table[shape.table.columns].assign(patient=self._patients(rows))
        return Cases(table, cases.refs, shape.unit)

    def pixels_of(self, rows: pd.DataFrame) -> Pixels:
        return self._pixels.select(rows["position"].to_numpy())

    def unit_of(self, rows: pd.DataFrame) -> Unit:
        return self._shape_of(rows).unit

    def case_flow(self) -> pd.DataFrame:
        return self.cases.with_outcome(
            domain=self.rows["role"].replace("labelled_target", "target"),
            split=self.rows["split"],
            excluded=self.rows["excluded"],
        )

    def require_cases(self, *roles: str) -> None:
        for role in roles:
            if self.kept(role).empty:
                rows = self.rows[self.rows["role"] == role]
                cause = _why_excluded(rows) if len(rows) else "Lower data.labelled_target_fraction."
                raise InputError(f"No {role.replace('_', ' ')} case is left. {cause}")

    def require_two_of_each_class(self, column: str) -> None:
        """Training and validation each need one `person`, or one `group`, of every class."""
        if not self.labels.exclusive:  # A rare finding is left out, once the splits are known.
            return
        source = self.rows[self.rows["role"] == "source"]
        people = self.kept("source").groupby("label")[column].nunique()
        for label, name in enumerate(self.labels.classes):
            if (count := int(people.get(label, 0))) >= 2:
                continue
            cases = source[source["label"] == label]
            if (cases["excluded"] != "").any():
                remedy = _why_excluded(cases)
            elif len(cases) > 1:
                remedy = (
                    f"Its {len(cases):,} images are copies of each other or have the same patient. "
                    "If anonymising gave everyone one PatientID, or a folder inside the class "
                    "folder holds several patients, list the images in a manifest."
                )
            else:
                remedy = "Add images, or leave the class out with data.classes."
            units = self.unit_of(source) + "s" * (count != 1)
            raise InputError(
                f"The source's class '{name}' is left with {count} {units}, and needs two: one to "
                f"train on and one to validate on. {remedy}"
            )

    def _settle_classes(self) -> LabelSpace:
        wanted, sources = self.data.classes, [one for one in self.domains if one.role == "source"]
        where = "The source " + " + ".join(dict.fromkeys(str(one.path) for one in sources))
        classes = source_classes(Cases.concatenate([one.cases for one in sources]), wanted, where)
        labels = LabelSpace(classes, None)
        for domain in () if wanted else self.domains:
            match_labels(domain.cases, labels, domain.title)
        return labels

    def _settle(self, names: tuple[str, ...]) -> Findings:
        findings, domains = Findings(names), self.domains
        sources = [one for one in domains if one.role == "source"]
        labels = pd.concat([one.cases.table["label"] for one in sources]).unique()
        listed = {finding_key(name): name for one in labels for name in findings.names_in(one)}
        if not (names and listed):
            raise InputError(
                f"{sources[0].title} lists no finding. Give it labels such as Effusion|Mass, or a "
                "column for each finding, and name those in data.findings: [Effusion, Mass]."
            )
        for name in names:
            if finding_key(name) not in listed and get_close_matches(
                name, listed.values(), 1, 0.85
            ):
                raise InputError(f"data.findings: {unknown_name('finding', name, listed.values())}")
        for place, domain in enumerate(domains):
            cases, role = domain.cases, domain.role
            notes = match_findings(cases.table["label"], findings, domain.title)
            if role == "source" and sources[1:]:
                cases, unlisted = unknown_where_never_listed(cases, findings)
                domains[place] = replace(domain, cases=cases)
                if unlisted:
                    notes.append(f"One set never lists {some_of(unlisted, 30)}: unlabelled there.")
            for note in notes:
                self.notes.tell(f"{role.replace('_', ' ').capitalize()} data. {note}")
        if not self.data.findings:
            self.notes.tell(f"Labels list several findings, so the model tells each of {findings}.")
        return findings

    def _with_positive_class(self) -> LabelSpace:
        stated = self.data.positive_class
        labels = LabelSpace.of(self.labels.classes, stated, "data.positive_class")
        if (positive := labels.positive_class) and stated is None:
            self.notes.tell(f"The positive class is '{positive}', going by the classes' names.")
        return labels

    def _exclude_other_classes(self) -> None:
        unwanted = self.rows[self.cases.has_label & (self.rows["label"] < 0)]
        self.exclude(unwanted, "the class is not in data.classes")
        if unwanted["role"].isin(["target", "test"]).any():
            self.notes.warn(
                "Labels chose the target's cases, which a site with no labels could not do."
            )

    def _stated_splits(self) -> pd.Series:
        """The split that a user's manifest or folders give each source case, where it applies.

        A publisher's splits only serve to choose domains: Kermany's validation set has 16 images.
        """
        stated = pd.Series("", index=self.rows.index, dtype=str)
        for part, domain in enumerate(self.domains):
            given = domain.cases.table["split"]
            named = set(given) - {""}
            if domain.role != "source" or not named:
                continue
            strange = sorted(named - set(SPLITS))
            if domain.is_published or (given.nunique() == 1 and not strange):
                if len(named) > 1:
                    self.notes.tell("The source's published splits are pooled, and divided anew.")
            elif not strange:
                stated[self.rows["part"] == part] = given.array
                self.notes.tell("The source keeps the splits that its manifest or folders state.")
            elif "split" not in map(fold, domain.settings.where):
                raise InputError(
                    f"{domain.title} has splits named {some_of(strange)}. Write train, validation "
                    "or test, or rename the column to let medda divide the patients."
                )
        return stated

    def _require_known_patients(self) -> None:
        """A set that is to be divided needs no patients, but must not leave them in doubt."""
        divided = ("source", "target") if self.data.labelled_target_fraction else ("source",)
        for domain in self.domains:
            cases = domain.cases
            is_unclear = UNCLEAR_FOLDERS in cases.notes and not cases.has_patient.all()
            if domain.role in divided and is_unclear:
                raise InputError(
                    f"{domain.title} has folders inside its class folders, and their names do not "
                    "tell whether each is one patient, who must stay in one split. If so, name "
                    "them like patient_1; if not, like batch_1. Or list the images in a manifest."
                )

    def _shape_of(self, rows: pd.DataFrame) -> Cases:
        """An empty table with the columns and the unit of these rows' domains."""
        parts = np.unique(rows["part"])
        return Cases.concatenate([self.domains[part].cases.select([]) for part in parts])

    def _patients(self, rows: pd.DataFrame) -> list[str]:
        """One name for each person, numbered where different people have the same."""
        given = self.cases.table.loc[rows.index, "patient"]
        names = given.groupby(rows["person"]).transform("first")
        number = rows["person"].groupby(names).rank(method="dense").astype(int)
        has_namesake = number.groupby(names).transform("max") > 1
        return names.mask(has_namesake, names + " (" + number.astype(str) + ")").tolist()


def _on_the_phantom(data: DataSettings) -> DataSettings:
    """The phantom's two sites, keeping what the recipe says that is not about its own dataset."""
    from medda.data.brain_phantom import cached_brain_phantom
    from medda.data.phantom import cached_phantom

    phantom = cached_brain_phantom() if data.phantom == "brain" else cached_phantom()
    fractions = ("labelled_target_fraction", "validation_fraction", "test_fraction")
    kept = ("source", "target", "bag_by", *fractions)
    general = DataSettings(**{key: getattr(data, key) for key in kept})
    return general.with_paths(source=phantom.source, target=phantom.target)


def _why_excluded(rows: pd.DataFrame) -> str:
    reasons = rows.loc[rows["excluded"] != "", "excluded"].value_counts()
    counted = "; ".join(f"{count:,} ({reason})" for reason, count in reasons.items())
    if not any("target" in reason for reason in reasons.index):
        return f"Excluded: {counted}. Give other images, or correct the labels or files."
    return (
        f"Excluded: {counted}. Give sets of different patients, or divide one set with `share`. "
        "If each site numbers its own patients, set data.identifiers=per_site."
    )
