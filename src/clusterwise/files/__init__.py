"""Reading and writing tables as people save them: CSV, TSV, gzip, Excel and Parquet."""

from clusterwise.files._table import Table, read_table
from clusterwise.files._writing import check_output, write_csv, write_table, write_text

__all__ = ["Table", "check_output", "read_table", "write_csv", "write_table", "write_text"]
