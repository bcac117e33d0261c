"""A batch of records, read as terms, measures and keys."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.features import keys
from genreconf.features.kinds import KINDS, Channel, Dense, Field, Measured, Sparse
from genreconf.features.spelling import CURRENT, Spelling
from genreconf.features.terms import Terms

_DERIVED = "derived:"  # Starts the names of the columns that `with_terms` adds.


def content_columns(schema: pa.Schema) -> list[str]:
    """The columns that features come from."""
    return sorted(name for name in schema.names if re.fullmatch(r"(text|category)\d*|image", name))


class Fields:
    """Each text is normalised once, however many channels read it."""

    def __init__(self, batch: pa.RecordBatch, spelling: Spelling = CURRENT) -> None:
        self.batch = batch
        self._spelling = spelling
        self._fields: dict[str, Field] = {}
        self._terms: dict[Channel, Terms] = {}

    def field(self, column: str) -> Field:
        """One column."""
        if column not in self._fields:
            self._fields[column] = Field(self.batch[column], self._spelling)
        return self._fields[column]

    def terms(self, channel: Channel) -> Terms:
        """A sparse channel's terms."""
        if _terms_column(channel) in self.batch.schema.names:
            lists = self.batch[_terms_column(channel)]
            starts = lists.offsets.to_numpy()
            return Terms(np.array(lists.flatten()), starts - starts[0])
        if channel not in self._terms:
            kind = KINDS[channel.kind]
            assert isinstance(kind, Sparse)
            self._terms[channel] = kind.terms(self.field(channel.column), channel)
        return self._terms[channel]

    def measures(self, channel: Channel, prolific: Array) -> Measured:
        """A dense channel's measures. Style needs its `prolific` words."""
        kind = KINDS[channel.kind]
        assert isinstance(kind, Dense)
        return kind.measures(self.field(channel.column), prolific)

    def content_keys(self) -> Array:
        """A key for each record that differs whenever any of its features could."""
        return self._keys(lambda name: keys.fingerprints(self.batch[name]))

    def exact_keys(self) -> Array:
        """Keys that are blind to what a reader cannot see: spacing, and Unicode's twin forms."""
        return self._keys(lambda name: keys.visible_keys(self.batch[name]))

    def equality_keys(self) -> Array:
        """Keys that are also blind to case and punctuation."""
        return self._keys(lambda name: keys.normalised_keys(self.field(name).normalised))

    def _keys(self, of_text: Callable[[str], Array]) -> Array:
        return keys.combine_keys(
            of_text(name) if name.startswith("text") else keys.verbatim_keys(self.batch[name])
            for name in content_columns(self.batch.schema)
        )


def with_terms(channels: Iterable[Channel], batch: pa.RecordBatch) -> pa.RecordBatch:
    """A batch that carries the terms of just these sparse channels, for every later pass."""
    fields, carrier = Fields(batch), without_terms(batch)
    for channel in channels:
        name = _terms_column(channel)
        if name in batch.schema.names:
            carrier = carrier.append_column(name, batch[name])
        else:
            terms = fields.terms(channel)
            lists = pa.LargeListArray.from_arrays(terms.starts, terms.keys.copy())
            carrier = carrier.append_column(name, lists)
    return carrier


def without_terms(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The inverse of `with_terms`."""
    return batch.select([name for name in batch.schema.names if not name.startswith(_DERIVED)])


def _terms_column(channel: Channel) -> str:
    return f"{_DERIVED}{channel.column}:{channel.kind}"
