"""The one place that reads and writes tables: CSV, TSV and xlsx as people save them."""

from medda.tables.numbers import parse_numbers
from medda.tables.spreadsheets import read_table, write_csv

__all__ = ["parse_numbers", "read_table", "write_csv"]
