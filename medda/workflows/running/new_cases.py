# TEMPORARY: use Study.for_model and medda.data.new_cases.TrainingSet, and delete this file.
# ruff: noqa
# mypy: ignore-errors
from types import SimpleNamespace

from medda.data.new_cases import Overlap, TrainingSet
from medda.data.study import Study, _decoded
from medda.models.model import model_folder

NewSite = SimpleNamespace


def read_new_site(model, card, target, test=None, columns=None, *, other_patients=False):
    folder = model_folder(model)
    study = Study.for_model(folder, card, target, test, columns, other_patients=other_patients)
    past = TrainingSet.of(folder, card)
    return NewSite(
        card=past.card,
        target=_decoded(past.read_alike(target, columns), card),
        scored=study.evaluated,
        flow=study.case_flow,
        notes=study.notes,
        seen_before=past.seen,
    )


def read_labelled(data, card, columns):
    return TrainingSet(card, None, None, None).read_labelled(data, columns)


def score_and_check(model, past, cases, *, by_name):
    return TrainingSet.of(past.folder, model.card).score_and_check(
        cases, model.probabilities, other_patients=not by_name
    )


def require_a_test(cases, reasons, data, *, exclude_seen):
    Overlap(cases, reasons, None, None, False).require_a_test(data, exclude_seen=exclude_seen)


def overlap_notes(reasons, unchecked, other_patients):
    return Overlap(None, reasons, None, unchecked, other_patients).notes
