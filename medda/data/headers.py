# MOVED
# ruff: noqa
from medda.data.readers.headers import TAG_OF_COLUMN as TAG_OF_COLUMN
from medda.data.readers.headers import read_headers as read_headers
from medda.data.readers.headers import with_headers as with_headers
