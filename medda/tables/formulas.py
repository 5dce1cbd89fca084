"""Keeping a spreadsheet from running text as a formula, reversibly.

An apostrophe goes before each formula sign that could start a cell. That includes one after a
semicolon or tab, because spreadsheets in many countries split a CSV file there. Text that already
has such an apostrophe gets another, so that `unguard` gives back exactly what `guard` was given.
"""

import re

from medda.tables.numbers import NUMBER

CELL_START = r"(^|[;\t])"
FORMULA_AHEAD = r"""(?=['" \r\n]*[=+\-@])"""
UNGUARDED = re.compile(CELL_START + FORMULA_AHEAD)
GUARDED = re.compile(CELL_START + "'" + FORMULA_AHEAD)


def guard(text: str) -> str:
    return text if NUMBER.fullmatch(text) else UNGUARDED.sub(r"\1'", text)


def unguard(text: str) -> str:
    return GUARDED.sub(r"\1", text) if "'" in text else text
