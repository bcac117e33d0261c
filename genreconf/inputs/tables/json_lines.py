"""JSON Lines, and arrays of JSON objects.

Arrow parses a block of lines if it can, and otherwise Python does, line by line.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, TypeAlias

import pyarrow as pa
from pyarrow import json as arrow_json

from genreconf.errors import UserError
from genreconf.inputs.tables.base import (
    BATCH_ROWS,
    ColumnRequest,
    Table,
    batch_of,
    batch_of_rows,
    normalised_name,
    stored_number,
)
from genreconf.inputs.tables.lines import Lines
from genreconf.inputs.tables.table_file import FileTable, TableFile

Object: TypeAlias = dict[str, Any]

MAX_ARRAY = 512 << 20  # Bytes. An array is parsed whole, in about ten times its size.

_HEAD_OBJECTS = 1000  # The keys are taken from this many objects.
_MAX_OBJECTS = 100_000  # This many more are searched for a required key.
_SURROGATE = re.compile("[\ud800-\udfff]")
_ADVICE = 'Write one object for each record, on a line each or in an array (orient="records").'


def open_json(file: TableFile, wanted: ColumnRequest) -> list[Table]:
    """Take the columns from the first objects. A file with none has no pieces."""
    lines = Lines(file, wanted.encoding)
    start = next(filter(None, map(bytes.lstrip, lines.pieces())), b"")
    is_array = start.startswith(b"[")
    objects = _objects_in_array(file, wanted) if is_array else _objects_on_lines(lines)
    head = list(islice(objects, _HEAD_OBJECTS))
    if not head:
        return []
    first = next((record for record in head if record is not None), None)
    is_wrapped = not is_array and re.match(rb"[^\n]*[{\[]\s*\n", start[:1000])
    is_by_column = len(head) == 1 and first and all(map(_is_nested, first.values()))
    if first is None or is_wrapped or is_by_column:
        raise UserError(f"{file} is not a table in JSON. {_ADVICE}")
    keys = _keys(head, islice(objects, _MAX_OBJECTS), wanted)
    positions = wanted.find(keys, file)
    column_keys = {name: keys[at] for name, at in positions.items()}
    if is_array:
        return [JsonArray(file, wanted, positions, column_keys)]
    integer_keys = frozenset(key for key, value in first.items() if _is_integer(value))
    return [JsonLines(file, wanted, positions, column_keys, integer_keys)]


def _keys(
    head: Sequence[Object | None], rest: Iterable[Object | None], wanted: ColumnRequest
) -> list[str]:
    """The keys of the first objects, and of later ones until all required keys are found."""
    keys = dict.fromkeys(key for record in head for key in record or ())
    seen = set(map(normalised_name, keys))
    keys |= dict.fromkeys(name for name in wanted.assumed if normalised_name(name) not in seen)
    missing = set(map(normalised_name, wanted.required)) - set(map(normalised_name, keys))
    later = (record for record in rest if record and not record.keys() <= keys.keys())
    while missing and (record := next(later, None)):
        keys |= dict.fromkeys(record)
        missing -= set(map(normalised_name, record))
    # Keys that differ in spelling alone, and never share an object, are one column.
    if all(len(set(map(normalised_name, record))) == len(record) for record in head if record):
        return list({normalised_name(key): key for key in reversed(keys)}.values())[::-1]
    return list(keys)


@dataclass(frozen=True)
class _Objects(FileTable):
    """A file of objects. `keys` gives each wanted column's key."""

    keys: dict[str, str]

    def _batch(self, objects: Iterable[Object | None]) -> pa.RecordBatch:
        rows, reasons = [], []
        are_numbers = [name in self.wanted.numbers for name in self.keys]
        for record in objects:
            values = [_value(record or {}, key) for key in self.keys.values()]
            is_valid = record is not None and not any(map(_is_nested, values))
            rows.append(list(map(_text, values, are_numbers)))
            reasons.append(None if is_valid else "malformed_row")
        return batch_of_rows(self.columns, rows, reasons)


@dataclass(frozen=True)
class JsonArray(_Objects):
    """A file that is one array of objects."""

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows, in order."""
        objects = _objects_in_array(self.file, self.wanted)
        while chunk := list(islice(objects, BATCH_ROWS)):
            yield self._batch(chunk)


@dataclass(frozen=True)
class JsonLines(_Objects):
    """A file with an object per line. `integer_keys` have integers in the first object."""

    integer_keys: frozenset[str]

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows, in order."""
        for block in Lines(self.file, self.wanted.encoding):
            yield self._parse_with_arrow(block) or self._batch(_objects_on_lines([block]))

    def _parse_with_arrow(self, block: bytes) -> pa.RecordBatch | None:
        """None unless each line is an object whose wanted values have the expected types."""
        types = dict.fromkeys(self.keys.values(), "string")
        types |= dict.fromkeys(self.integer_keys & types.keys(), "int64")
        if not types or not block.startswith(b"{"):
            return None
        try:
            table = arrow_json.read_json(
                pa.BufferReader(block),
                arrow_json.ReadOptions(use_threads=False, block_size=len(block)),
                arrow_json.ParseOptions(pa.schema(types), unexpected_field_behavior="ignore"),
            )
            table.validate(full=True)
        except pa.ArrowInvalid:
            return None
        lines = block.count(b"\n") + (not block.endswith(b"\n"))
        if len(table) != lines or any(column.null_count for column in table.columns):
            return None
        columns = {name: table[key].combine_chunks() for name, key in self.keys.items()}
        return batch_of(columns, len(table))


class _Number(str):
    """A number, in the digits that the file has."""


_DECODER = json.JSONDecoder(
    parse_int=lambda digits: _Number("0" if digits == "-0" else digits),
    parse_float=_Number,
    parse_constant=lambda _: None,
    strict=False,
)


def _objects_on_lines(blocks: Iterable[bytes]) -> Iterator[Object | None]:
    """The object on each line that is not empty, or None where there is something else."""
    for line in filter(bytes.strip, chain.from_iterable(map(bytes.splitlines, blocks))):
        try:
            record = _DECODER.decode(line.decode().lstrip("\ufeff"))
        except (ValueError, RecursionError):
            record = None
        yield record if isinstance(record, dict) else None


def _objects_in_array(file: TableFile, wanted: ColumnRequest) -> Iterator[Object | None]:
    content = bytearray()
    for piece in Lines(file, wanted.encoding).pieces():
        content += piece
        if len(content) > MAX_ARRAY:
            raise UserError(f"{file} is an array of over {MAX_ARRAY >> 20} MB. Save it as .jsonl.")
    try:
        items = _DECODER.decode(content.decode())
    except (ValueError, RecursionError) as error:
        raise UserError(f"Cannot read {file} as a JSON array: {error}. {_ADVICE}") from None
    return (item if isinstance(item, dict) else None for item in items)


def _is_nested(value: object) -> bool:
    return isinstance(value, list | dict)


def _is_integer(value: object) -> bool:
    return isinstance(value, _Number) and value.lstrip("-").isdigit()


def _value(record: Object, key: str) -> object:
    if key in record:
        return record[key]
    return next(
        (record[other] for other in record if normalised_name(other) == normalised_name(key)), None
    )


def _text(value: object, is_weight_or_count: bool) -> str | None:
    if isinstance(value, _Number) and not _is_integer(value):
        return stored_number(value) if is_weight_or_count else re.sub(r"\.0+$", "", value)
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    return json.dumps(value) if isinstance(value, bool) else None
