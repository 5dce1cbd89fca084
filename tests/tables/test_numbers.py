from math import nan

import numpy as np
import pandas as pd
import pytest

from medda.errors import InputError
from medda.tables import parse_numbers


def parse(*cells):
    return parse_numbers(pd.Series(cells, index=range(2, len(cells) + 2), name="score"), "t.csv")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["0.25", "-3", "1e-3", ".5", "1.234"], [0.25, -3, 0.001, 0.5, 1.234]),
        (["0,25", "−1,5", "1,2E-02", "1,234"], [0.25, -1.5, 0.012, 1.234]),
        (["25%", "12,5 %"], [0.25, 0.125]),
        (["", "NA", "n/a", "NaN", "1"], [nan, nan, nan, nan, 1]),
    ],
)
def test_numbers_as_people_type_them(cells, values):
    np.testing.assert_array_equal(parse(*cells), values)


@pytest.mark.parametrize("cell", ["high", "inf", "1e999", "1.234,5", "1_000", "#DIV/0!"])
def test_what_is_no_number_is_named_by_row(cell):
    with pytest.raises(InputError, match=f"t.csv, row 3: '{cell}' in column 'score' is not"):
        parse("1", cell)


@pytest.mark.parametrize("cells", [("12", "1,234"), ("0.5", "1,234"), ("0,5", "1.234")])
def test_a_possible_thousands_separator_is_not_guessed(cells):
    with pytest.raises(InputError, match=r"row 3.*decimal or thousands"):
        parse(*cells)
