"""Reading and writing tables as people save them: text, Excel, Parquet, JSON, SPSS, Stata and SAS."""

from clusterwise.files._parquet import is_parquet
from clusterwise.files._pieces import fits_in_memory, read_parts, sample_table
from clusterwise.files._reading import read_table
from clusterwise.files._source import assumed_encoding
from clusterwise.files._table import Table, identifier_names
from clusterwise.files._writing import check_output, write_csv, write_table, write_text

__all__ = [
    "Table",
    "assumed_encoding",
    "check_output",
    "fits_in_memory",
    "identifier_names",
    "is_parquet",
    "read_parts",
    "read_table",
    "sample_table",
    "write_csv",
    "write_table",
    "write_text",
]
