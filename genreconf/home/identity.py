"""When two rows are the same record, and when two records are the same question to a coder.

Decisions, repeated deliveries and the final file all go by these two keys, which homes store.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.features.fields import Fields
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.features.spelling import Spelling
from genreconf.records import Record


def dedup_keys(content: pa.RecordBatch, attributes: dict[str, pa.Array]) -> Array:
    """Keys that are equal for records which differ only in id, case, spacing and punctuation.

    `content` has the first text and the image. `attributes` are all else that a coder sees. An
    empty one adds nothing, so keys stay the same when a job gains a column that records lack.
    """
    keys = Fields(content, Spelling()).dedup_keys()
    for name, values in attributes.items():
        column = Record.of({Record.text: values.fill_null("")}).batch
        is_filled = np.asarray(pc.not_equal(folded(values), ""))
        salt = int(verbatim_keys(pa.array([name]))[0])
        keys += combine_keys([Fields(column, Spelling()).dedup_keys()], salt) * is_filled
    return keys


def record_keys(ids: pa.Array, dedup: Array, has_id: Array, days: Array) -> Array:
    """Keys that are equal for deliveries of one record: the same id and deduplication key.

    A row number is no id, so a record without one is that row of that night and no other.
    """
    return combine_keys([verbatim_keys(folded(ids)), dedup, (days * ~has_id).astype(np.uint64)])


def folded(values: pa.Array) -> pa.Array:
    """Values without case and padding."""
    return pc.utf8_lower(pc.utf8_trim_whitespace(values.fill_null("")))
