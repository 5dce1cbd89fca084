# TEMPORARY: use medda.data.new_cases.TrainingSet, and delete this file.
# ruff: noqa
# mypy: ignore-errors
from typing import NamedTuple

from medda.data.new_cases import TrainingSet


class Past(NamedTuple):
    folder: object

    @classmethod
    def of(cls, folder):
        return cls(folder)

    def labelled(self, card):
        return TrainingSet.of(self.folder, card).card
