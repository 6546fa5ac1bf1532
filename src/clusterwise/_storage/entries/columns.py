"""The table's columns."""

from clusterwise._storage.records import Entry

_COLUMN = (
    "name kind levels low high n_missing note day_first was_text missing utc_offset is_daily was_number "
    "clock_changes unit shortest_word refuses_credits digests salt"
)

ENTRIES = {
    "column": Entry("_data.schema:Column", _COLUMN),
    "extract": Entry("_data.schema:Extract", f"{_COLUMN} source part word"),
    "schema": Entry("_data.schema:Schema", "columns named order extracts"),
}
