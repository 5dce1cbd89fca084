"""From a file to a table of text."""

from collections import Counter
from collections.abc import Collection
from itertools import zip_longest
from pathlib import Path

import pandas as pd

from medda.errors import InputError
from medda.names import fold
from medda.tables.delimited import read_delimited
from medda.tables.formulas import unguard
from medda.tables.grid import Grid, require_size_within_limit

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
UNSUPPORTED_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")


def read_table(
    path: str | Path, expect: Collection[str], hints: Collection[str] = ()
) -> pd.DataFrame:
    """Read a CSV, TSV or xlsx file as text, indexed by each row's number in the file.

    The header is the row that holds most of the `expect`ed names and `hints`, in any letter case;
    one is enough. Expected columns take the expected spelling. Cells lose their padding, blank
    cells are "", and blank rows and whatever stands above the header are left out.
    """
    path = Path(path)
    grid = _read_grid(path, [*expect, *hints])
    header, start = grid.rows[grid.header.position], grid.header.position + 1
    rows = {
        number: row
        for number, row in enumerate(grid.rows[start:], start=start + 1)
        if any(row) and row != header  # Joining two files repeats the header.
    }
    if not rows:
        raise InputError(f"{path} has a header and no rows below it. Add the data.")
    columns = [
        (unguard(name) or f"column {position}", [unguard(cell) for cell in cells])
        for position, (name, *cells) in enumerate(
            zip_longest(header, *rows.values(), fillvalue=""), start=1
        )
        if name or any(cells)
    ]
    spelling = {fold(name): name for name in sorted(expect)}
    names = [name if name in expect else spelling.get(fold(name), name) for name, _ in columns]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{path}, row {start}: {count} columns are named '{name}'. Give each its own name."
        )
    content = {name: cells for name, (_, cells) in zip(names, columns, strict=True)}
    return pd.DataFrame(content, index=pd.Index(list(rows), name="row"), dtype=str)


def _read_grid(path: Path, expect: Collection[str]) -> Grid:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path of the table.")
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED_SUFFIXES:
        raise InputError(f"{path}: {suffix} files are not read. Save it as .xlsx or 'CSV UTF-8'.")
    require_size_within_limit(path, path.stat().st_size)
    if suffix not in WORKBOOK_SUFFIXES:
        return read_delimited(path, expect)
    from medda.tables.workbooks import read_workbook  # openpyxl is slow to import.

    return read_workbook(path, expect)
