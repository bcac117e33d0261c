"""Rows as JSON Lines. Arrow builds the text a column at a time."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array, utf8_buffers

_encode = json.JSONEncoder(ensure_ascii=False).encode


def json_lines(batch: pa.RecordBatch) -> Array:
    """The bytes of one object for each row."""
    pieces = []
    for at, name in enumerate(batch.schema.names):
        pieces += [f"{', ' if at else '{'}{_encode(name)}: ", _values(batch[at])]
    return utf8_buffers(pc.binary_join_element_wise(*pieces, "}\n", ""))[0]


def _values(column: pa.Array) -> pa.Array:
    """Each value in JSON."""
    if pa.types.is_string(column.type):
        texts = pc.binary_join_element_wise('"', _escaped(column), '"', "")
    elif pa.types.is_list(column.type):
        lengths = np.asarray(pc.list_value_length(column).fill_null(0))
        items = pa.ListArray.from_arrays(np.append(0, lengths.cumsum()), _values(column.flatten()))
        texts = pc.binary_join_element_wise("[", pc.binary_join(items, ", "), "]", "")
        texts = pc.if_else(column.is_valid(), texts, None) if column.null_count else texts
    elif pa.types.is_floating(column.type):
        texts = pc.if_else(pc.is_finite(column), column, None).cast(pa.string())
        # With a point, so that readers find one type in the column.
        is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))
        texts = pc.binary_join_element_wise(texts, pc.if_else(is_whole, ".0", ""), "")
    else:
        texts = pa.array(map(_encode, column.to_pylist()), pa.string())
    return texts.fill_null("null")


def _escaped(texts: pa.Array) -> pa.Array:
    data = utf8_buffers(texts)[0]
    for byte in [*b'\\"', *np.unique(data[data < ord(" ")])]:  # The backslash must come first.
        if byte in data:
            texts = pc.replace_substring(texts, chr(byte), _encode(chr(byte))[1:-1])
    return texts
