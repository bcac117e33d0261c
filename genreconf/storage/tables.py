"""Write tables as CSV, JSON Lines or Parquet."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from genreconf.analysis.confusion import TIE
from genreconf.coding.codebook import Codebook
from genreconf.errors import UserError
from genreconf.locations import Location
from genreconf.storage.publish import new_file

Rows: TypeAlias = pa.RecordBatch | pa.Table

_FORMATS = ("csv", "jsonl", "parquet")
_CODE_COLUMNS = ("true", "predicted", "class", "class_a", "class_b", "label")
_ROW_GROUP_BYTES = 16 << 20


def check_file(place: Location, columns: Sequence[str]) -> None:
    """Refuse an unknown format, and a file that is not an earlier output with these columns."""
    if _format(place.name) not in _FORMATS:
        raise UserError(f"Cannot write {place}. End its name in .csv, .jsonl or .parquet.")
    if place.exists() and not _is_ours(place, columns):
        raise UserError(
            f"{place} was not written by genreconf, so it is not overwritten. "
            "Move it, or choose another path."
        )


def write_file(place: Location, pieces: Iterable[Rows]) -> None:
    """Stream at least one piece into a file that appears only when it is whole."""
    with new_file(place) as draft:
        write(draft, pieces)


def write(path: Path, pieces: Iterable[Rows]) -> None:
    """Stream at least one piece into a local file, in the format that its name asks for."""
    pieces = iter(pieces)
    first = next(pieces)
    pieces = chain([first], pieces)
    path.parent.mkdir(parents=True, exist_ok=True)
    if _format(path.name) == "parquet":
        with parquet.ParquetWriter(path, first.schema) as writer:
            for table in _row_groups(pieces):
                writer.write_table(table)
    elif _format(path.name) == "csv":
        with csv.CSVWriter(path, _flat(first).schema) as writer:
            for piece in pieces:
                writer.write(_flat(piece))
    else:
        encode = json.JSONEncoder(ensure_ascii=False).encode
        with open(path, "w", encoding="utf-8", newline="\n") as file:
            file.writelines(encode(row) + "\n" for piece in pieces for row in piece.to_pylist())


def for_people(table: pa.Table, codebook: Codebook | None) -> pa.Table:
    """A table with its codes' titles, and with no free text that a spreadsheet would compute."""
    for name in _CODE_COLUMNS:
        if codebook and name in table.column_names:
            codes = pc.unique(table[name])
            titles = pa.array(map(codebook.title, codes.to_pylist()), pa.string())
            table = table.append_column(
                f"{name}_title", titles.take(pc.index_in(table[name], codes))
            )
    for place, name in enumerate(table.column_names):
        if name == "text" or name.endswith("_title"):
            inert = pc.replace_substring_regex(table[name], r"^(\s*[=+\-@])", r"'\1")
            table = table.set_column(place, name, inert)
    return table


def _format(name: str) -> str:
    return name.lower().rpartition(".")[2]


def _is_ours(place: Location, columns: Sequence[str]) -> bool:
    if place.is_folder():
        return False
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


def _flat(piece: Rows) -> Rows:
    for place, field in enumerate(piece.schema):
        if pa.types.is_list(field.type):
            piece = piece.set_column(place, field.name, pc.binary_join(piece[place], TIE))
    return piece


def _row_groups(pieces: Iterable[Rows]) -> Iterator[pa.Table]:
    held, size = [], 0
    for piece in pieces:
        held.append(pa.table(piece))
        size += piece.nbytes
        if size >= _ROW_GROUP_BYTES:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)
