"""Write tables as CSV, JSON Lines, Parquet or an Excel sheet."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from genreconf.analysis.confusion import TIE
from genreconf.batches import MAX_ROWS
from genreconf.coding.codebook import Codebook
from genreconf.errors import UserError
from genreconf.locations import Location
from genreconf.storage import sheets
from genreconf.storage.formulas import escape_formulas
from genreconf.storage.json_lines import json_lines
from genreconf.storage.publish import is_as_written, new_file

Rows: TypeAlias = pa.RecordBatch | pa.Table
Batches: TypeAlias = Iterable[pa.RecordBatch]

_CODE_COLUMNS = ("true", "predicted", "class", "class_a", "class_b", "label")
_ROW_GROUP_BYTES = 16 << 20


def check_file(place: Location, columns: Sequence[str]) -> None:
    """Refuse an unknown format, and a file that is not an earlier output with these columns."""
    if _format(place.name) not in _WRITERS:
        raise UserError(f"Cannot write {place}. End its name in .csv, .jsonl, .parquet or .xlsx.")
    if place.exists() and not _is_unedited_output(place, columns):
        raise UserError(
            f"{place} was not written by genreconf, or was edited since, so it is not "
            "overwritten. Move it, or choose another path."
        )


def write_file(place: Location, pieces: Iterable[Rows]) -> None:
    """Stream at least one piece into a file that appears only when it is whole."""
    with new_file(place) as draft:
        write(draft, pieces)


def write(path: Path, pieces: Iterable[Rows]) -> None:
    """Stream at least one piece into a local file, in the format that its name asks for."""
    batches = chain.from_iterable(map(_batches, pieces))
    first = next(batches)
    path.parent.mkdir(parents=True, exist_ok=True)
    _WRITERS[_format(path.name)](path, first, chain([first], batches))


def with_titles(table: pa.Table, codebook: Codebook | None) -> pa.Table:
    """The table with a column of titles for each column of codes."""
    for name in table.column_names:
        if codebook and name in _CODE_COLUMNS:
            codes = pc.unique(table[name])
            titles = pa.array(map(codebook.title, codes.to_pylist()), pa.string())
            table = table.append_column(
                f"{name}_title", titles.take(pc.index_in(table[name], codes))
            )
    return table


def write_parquet(file: pa.NativeFile, first: pa.RecordBatch, batches: Batches) -> int:
    """Write batches that have the schema of `first`, and return their number of rows."""
    rows = 0
    with parquet.ParquetWriter(file, first.schema) as writer:
        for table in _row_groups(batches):
            writer.write_table(table)
            rows += len(table)
    return rows


def _write_parquet(path: Path, first: pa.RecordBatch, batches: Batches) -> None:
    with _sink(path) as file:
        write_parquet(file, first, batches)


def _write_csv(path: Path, first: pa.RecordBatch, batches: Batches) -> None:
    with _sink(path) as file, csv.CSVWriter(file, _for_csv(first).schema) as writer:
        for batch in batches:
            writer.write(_for_csv(batch))


def _write_json_lines(path: Path, _: pa.RecordBatch, batches: Batches) -> None:
    with _sink(path) as file:
        for batch in batches:
            file.write(json_lines(batch))


def _write_sheet(path: Path, _: pa.RecordBatch, batches: Batches) -> None:
    buffered, rows = [], 0
    for batch in batches:
        buffered.append(_with_joined_lists(batch))
        if (rows := rows + len(batch)) > sheets.MAX_ROWS:
            raise UserError(f"A sheet holds {sheets.MAX_ROWS:,} rows. Write .csv or .parquet.")
    table = pa.Table.from_batches(buffered)
    sheets.write_sheet(path, table, sheets.fitting_widths(table))


_WRITERS: dict[str, Callable[[Path, pa.RecordBatch, Batches], None]] = {
    "csv": _write_csv,
    "jsonl": _write_json_lines,
    "parquet": _write_parquet,
    "xlsx": _write_sheet,
}


def _sink(path: Path) -> pa.NativeFile:
    return Location(str(path)).create()


def _batches(piece: Rows) -> list[pa.RecordBatch]:
    """A piece as at least one batch, so that there is a schema."""
    if isinstance(piece, pa.RecordBatch):
        return [piece]
    return piece.to_batches(MAX_ROWS) or [pa.RecordBatch.from_pylist([], piece.schema)]


def _format(name: str) -> str:
    return name.lower().rpartition(".")[2]


def _is_unedited_output(place: Location, columns: Sequence[str]) -> bool:
    if place.is_folder():
        return False
    if _format(place.name) == "xlsx":
        return is_as_written(place)
    with place.open() as file:
        try:
            if _format(place.name) == "parquet":
                names = parquet.read_schema(file).names
            elif _format(place.name) == "csv":
                # Our header is quoted throughout. A copy that a spreadsheet has saved is not.
                names = json.loads(b"[%b]" % file.read(1 << 16).partition(b"\n")[0])
            else:
                names = (
                    json.loads(file.read(1 << 24).partition(b"\n")[0]) if file.size() else columns
                )
            return set(columns) <= set(names)
        except (ValueError, TypeError, OSError):
            return False


def _with_joined_lists(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The batch with each list joined into one text."""
    for index, field in enumerate(batch.schema):
        if pa.types.is_list(field.type):
            batch = batch.set_column(index, field.name, pc.binary_join(batch[index], TIE))
    return batch


def _for_csv(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The batch without lists, and with no text that a spreadsheet would run as a formula."""
    names = escape_formulas(pa.array(batch.schema.names, pa.string())).to_pylist()
    return pa.record_batch(list(map(escape_formulas, _with_joined_lists(batch).columns)), names)


def _row_groups(pieces: Iterable[Rows]) -> Iterator[pa.Table]:
    buffered, size = [], 0
    for piece in pieces:
        buffered.append(pa.table(piece))
        size += piece.nbytes
        if size >= _ROW_GROUP_BYTES:
            yield pa.concat_tables(buffered)
            buffered, size = [], 0
    if buffered:
        yield pa.concat_tables(buffered)
