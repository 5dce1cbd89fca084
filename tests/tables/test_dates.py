import pandas as pd
import pytest

from medda.errors import InputError
from medda.tables.dates import parse_dates


def parsed(*cells):
    return parse_dates(pd.Series(cells, range(2, len(cells) + 2), str, "date"), "log.csv")


@pytest.mark.parametrize(
    "cells",
    [
        ("2025-03-04", "2025-03-31 00:00:00"),
        ("2025-03-04T01:00+01:00", "2025/3/31"),
        ("20250304", "20250331"),
        ("04.03.2025", "31.3.25"),
        ("04/03/2025", "31/03/2025 00:00"),
        ("3/4/2025 12:00 AM", "3/31/25"),
        ("4 Mar 2025", "31-Mar-25"),
    ],
)
def test_usual_spellings(cells):
    assert parsed(*cells, "").astype(object).tolist() == [
        pd.Timestamp("2025-03-04"),
        pd.Timestamp("2025-03-31"),
        pd.NaT,
    ]


@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        (("04/03/2025", "05/03/2025"), "row 2.*day or month"),
        (("31/03/2025", "03/31/2025"), "day or month"),
        (("2025-03-04", "45720"), "row 3.*not a date"),
        (("2025-03-04", "pending"), "row 3.*not a date"),
    ],
)
def test_what_is_unclear_is_refused(cells, problem):
    with pytest.raises(InputError, match=problem):
        parsed(*cells)
