"""JSON Lines. Arrow parses a block if it can, and otherwise Python does, line by line."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar

import pyarrow as pa
from pyarrow import json as arrow_json

from genreconf.errors import UserError
from genreconf.inputs.tables.base import Wanted, batch_of, batch_of_rows, plain_name
from genreconf.inputs.tables.lines import Lines
from genreconf.locations import Location

_HEAD_LINES = 1000
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class JsonLines:
    """A file with an object per line. `keys` gives each wanted column's key.

    `integers` are the keys whose first values are whole numbers.
    """

    place: Location
    encoding: str
    keys: dict[str, str]
    integers: frozenset[str]

    cheap: ClassVar[bool] = False

    @classmethod
    def open(cls, place: Location, wanted: Wanted) -> list["JsonLines"]:
        """Take the columns from the first objects. A file with none has no rows."""
        head = next(iter(Lines(place, wanted.encoding)), b"")
        objects = [_parse(line) for line in islice(_filled_lines(head), _HEAD_LINES)]
        if objects and not any(objects):
            raise UserError(f"{place} is not JSON Lines. Write one whole object on each line.")
        keys = list(dict.fromkeys(key for one in objects for key in one or ()))
        keys = keys or [*wanted.required, *wanted.optional]
        # Keys that differ in spelling alone, and never share an object, are one column.
        if all(len(set(map(plain_name, one))) == len(one) for one in objects if one):
            keys = list({plain_name(key): key for key in reversed(keys)}.values())[::-1]
        found = {name: keys[at] for name, at in wanted.find(keys, place).items()}
        first = next(filter(None, objects), {})
        integers = frozenset(key for key, value in first.items() if type(value) is _Integer)
        return [cls(place, wanted.encoding, found, integers)]

    @property
    def columns(self) -> Sequence[str]:
        """The wanted columns that the file has."""
        return list(self.keys)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows, in order."""
        for block in Lines(self.place, self.encoding):
            yield self._by_arrow(block) or self._by_line(block)

    def _by_arrow(self, block: bytes) -> pa.RecordBatch | None:
        """Only if each line is an object in which every wanted value has the expected type."""
        types = {key: "int64" if key in self.integers else "string" for key in self.keys.values()}
        schema = pa.schema(types)
        if not block.startswith(b"{"):
            return None
        try:
            table = arrow_json.read_json(
                pa.BufferReader(block),
                arrow_json.ReadOptions(use_threads=False, block_size=len(block)),
                arrow_json.ParseOptions(schema, unexpected_field_behavior="ignore"),
            )
            table.validate(full=True)
        except pa.ArrowInvalid:
            return None
        lines = block.count(b"\n") + (not block.endswith(b"\n"))
        if len(table) != lines or any(column.null_count for column in table.columns):
            return None
        columns = {name: table[key].combine_chunks() for name, key in self.keys.items()}
        return batch_of(columns, len(table))

    def _by_line(self, block: bytes) -> pa.RecordBatch:
        rows, reasons = [], []
        for line in _filled_lines(block):
            found = _parse(line)
            values = [_value(found or {}, key) for key in self.keys.values()]
            sound = found is not None and not any(isinstance(one, list | dict) for one in values)
            rows.append([_text(value) for value in values])
            reasons.append(None if sound else "malformed_row")
        return batch_of_rows(self.columns, rows, reasons)


def _filled_lines(block: bytes) -> Iterator[bytes]:
    return filter(bytes.strip, block.splitlines())


def _number(digits: str) -> str:
    return re.sub(r"\.0+$", "", digits)


class _Integer(str):
    """The digits of a whole number."""


_DECODER = json.JSONDecoder(
    parse_int=lambda digits: _Integer("0" if digits == "-0" else digits),
    parse_float=_number,
    parse_constant=lambda _: None,
    strict=False,
)


def _parse(line: bytes) -> dict[str, Any] | None:
    try:
        found = _DECODER.decode(line.decode().lstrip("\ufeff"))
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def _value(found: dict[str, Any], key: str) -> object:
    if key in found:
        return found[key]
    return next((found[other] for other in found if plain_name(other) == plain_name(key)), None)


def _text(value: object) -> str | None:
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    return json.dumps(value) if isinstance(value, bool) else None
