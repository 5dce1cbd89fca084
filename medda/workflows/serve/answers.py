"""From the files of one study to its one result, in memory."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import numpy as np
import torch
from pydicom import Dataset, uid

from medda.data.bags import bagged_for
from medda.data.cases import Cases
from medda.data.pixels import Pixels, stream_readable
from medda.data.sources.headers import STUDY_KEYWORDS, read_headers, study_columns
from medda.errors import InputError
from medda.files import writing
from medda.imaging.dicom_kinds import KEYWORDS
from medda.imaging.dicom_tags import read_tags
from medda.imaging.refs import ImageRef
from medda.models.gradcam import heat_map
from medda.models.model import Model
from medda.names import fold
from medda.reporting.dicom_capture import secondary_capture
from medda.reporting.dicom_sr import fault_of, structured_report
from medda.runs.card import ModelCard
from medda.runs.run import SYNTHETIC
from medda.workflows.explain import most_convincing_slice
from medda.workflows.predict import scored_table, study_results
from medda.workflows.scoring import Scorer
from medda.workflows.screening import Screen

LONGEST_REASON = 1000


@dataclass(frozen=True)
class Answer:
    row: Mapping[str, object]
    """For the log."""
    objects: Mapping[str, Dataset] = field(default_factory=dict)
    """By their files' names. A study that is set aside has none."""


@dataclass(frozen=True)
class Answerer:
    model: Model
    any_image: bool

    @property
    def log_columns(self) -> list[str]:
        card = self.model.card
        return [
            "date", "path", "patient", "accession", "study_uid", "view", "device", "software",
            "prediction", *card.labels.probability_columns, "applicable", "reason",
            "model", "answered_at", *["provenance"] * card.synthetic,
        ]  # fmt: skip

    @property
    def _needs_volumes(self) -> bool:
        """A plain picture has no Hounsfield units, sequences or spacing."""
        settings = self.model.card.preprocessing
        return bool(settings.window or settings.sequences or settings.pixel_spacing)

    def rehearse(self, scratch: Path) -> None:
        """Answer a made-up study. The first real one is then quick, and a fault shows at once."""
        image = Dataset()
        image.SOPClassUID = uid.SecondaryCaptureImageStorage
        image.StudyInstanceUID = image.SeriesInstanceUID = uid.generate_uid()
        image.set_pixel_data(np.tri(64, dtype=np.uint8), "MONOCHROME2", 8)
        with writing(scratch):
            image.save_as(scratch, enforce_file_format=True)
        with suppress(InputError) if self._needs_volumes else nullcontext():
            replace(self, any_image=True)._answer([ImageRef((scratch,))])
        scratch.unlink()

    def answer(self, refs: Sequence[ImageRef]) -> Answer:
        try:
            return self._answer(refs)
        except InputError as error:
            return self.refuse(refs, str(error))
        except Exception as error:  # Whatever one study trips must not stop the next.
            return self.refuse(refs, f"medda failed on it: {type(error).__name__}: {error}")

    def refuse(self, refs: Sequence[ImageRef], reason: str) -> Answer:
        line = " ".join(reason.encode(errors="replace").decode().split())[:LONGEST_REASON]
        return Answer(self._row(refs[0]) | {"applicable": "false", "reason": line})

    def _answer(self, given: Sequence[ImageRef]) -> Answer:
        model, card = self.model, self.model.card
        scorer = Scorer.of(model, any_image=self.any_image)
        refs = _as_cases(_candidates(given, scorer.screen), card)
        unreadable: dict[int, str] = {}
        chunks = list(stream_readable(refs, card.preprocessing, unreadable))
        if unreadable:  # The image that is missing may be the one with the finding.
            at, reason = next(iter(unreadable.items()))
            name = "the study" if refs[at].members else refs[at].files[0].name
            raise InputError(f"{name} cannot be read: {reason}")
        pixels = Pixels.concatenate(chunks)
        probabilities = scorer(pixels)
        table = scored_table(Cases.build(refs, {}), card, probabilities, scorer.screen)
        if not table["applicable"].any():
            raise InputError(table["reason"][0])
        study = study_results(table, card)[0]
        at, scores, decided = study.rows[0], study.probabilities, study.decided
        ref, shown = refs[at], pixels.select([at])
        # One map cannot say which of several findings it shows.
        called = int(decided) if card.labels.exclusive else None
        image = most_convincing_slice(shown, model, called)
        heat = None if called is None else self._heat(image, called)
        result = {"prediction": study.prediction}
        result |= dict(zip(card.labels.probability_columns, scores, strict=True))
        return Answer(
            self._row(ref) | result | {"applicable": "true"},
            {
                "report.dcm": structured_report(study.images(refs), card, scores, decided),
                "capture.dcm": secondary_capture(ref, card, scores, decided, image[:3], heat),
            },
        )

    def _heat(self, image: np.ndarray, class_index: int) -> np.ndarray | None:
        network = self.model.network
        with suppress(InputError):  # A few backbones have no feature map.
            pixels = torch.from_numpy(image).to(next(network.parameters()).device) / 255
            return heat_map(network, pixels, class_index)
        return None

    def _row(self, ref: ImageRef) -> dict[str, object]:
        headers = read_headers([ref], ["PatientID", *STUDY_KEYWORDS])
        study, now = dict(study_columns(headers).iloc[0]), datetime.now()
        return study | {
            "date": study["date"] or now.isoformat(" ", "seconds"),
            "path": ref.name,
            "patient": headers["PatientID"][0],
            "model": self.model.card.weights_sha256,
            "answered_at": now.astimezone().isoformat(" ", "milliseconds"),
            "provenance": SYNTHETIC,
        }


def _as_cases(refs: Sequence[ImageRef], card: ModelCard) -> Sequence[ImageRef]:
    """A model of bags gets the study as one, unless a tag such as the side divides it."""
    by, settings = card.labelling.bag_by, card.preprocessing
    if by and fold(by) not in ("patient", "study"):
        return bagged_for(card, Cases.build(refs, {})).refs
    has_named_sequences = settings.sequences and not settings.numbers_its_sequences
    return [ImageRef.bag(refs)] if by or has_named_sequences else refs


def _candidates(refs: Sequence[ImageRef], screen: Screen) -> list[ImageRef]:
    """The images that their headers do not rule out. The others are not even decoded."""
    tags = [read_tags(ref, [*KEYWORDS, "PatientID"]) for ref in refs]
    if len({each["PatientID"] for each in tags if "PatientID" in each}) > 1:
        raise InputError("its images belong to several patients")
    reasons = [screen.by_header(each) for each in tags]
    if all(reasons):
        raise InputError(reasons[0])
    kept = [ref for ref, reason in zip(refs, reasons, strict=True) if not reason]
    for ref in kept:
        if fault := fault_of(ref):
            raise InputError(f"no result can refer to {ref.files[0].name}: {fault}")
    return kept
