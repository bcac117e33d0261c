"""What the readers of code books, crosswalks and rules share."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.inputs.files import expand
from genreconf.inputs.tables.base import REJECTED, ColumnRequest, Table
from genreconf.inputs.tables.formats import open_table
from genreconf.inputs.tables.memory import InMemory

FIRST_ROW = 2  # Rows are numbered as in a spreadsheet, where the header is row 1.


def read_whole(location: str, wanted: ColumnRequest, frames: Mapping[str, Any]) -> pa.Table:
    """A small file, or one of the `frames`. Cells lose their padding, and none is null."""
    tables: list[Table]
    if location in frames:
        tables = [InMemory.of(frames[location], wanted, location)]
    else:
        tables = [table for place in expand(location) for table in open_table(place, wanted)]
    pieces = [pa.table(batch) for table in tables for batch in table.batches() if len(batch)]
    empty = pa.schema(dict.fromkeys([*wanted.required, REJECTED], pa.string())).empty_table()
    table = pa.concat_tables([empty, *pieces], promote_options="default")
    cells = [pc.utf8_trim_whitespace(column.fill_null("")) for column in table.columns]
    return pa.table(cells, table.column_names)
