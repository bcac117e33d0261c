"""A batch of records, read as terms, measures and keys."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import pyarrow as pa

from genreconf.arrays import Array
from genreconf.features import keys
from genreconf.features.kinds import KINDS, Channel, Dense, Field, Measured, Sparse
from genreconf.features.spelling import CURRENT, Spelling
from genreconf.features.style import SHAPE_MEASURES
from genreconf.features.terms import Terms
from genreconf.features.vocabulary import Counted, Vocabulary
from genreconf.records import Record, content_columns

_DERIVED = "derived:"  # Starts the names of the columns that `with_cached_terms` adds.


class Fields:
    """The features and keys of a batch. Each text is normalised once, for all channels."""

    def __init__(self, batch: pa.RecordBatch, spelling: Spelling = CURRENT) -> None:
        self.batch = batch
        self._spelling = spelling
        self._fields: dict[str, Field] = {}
        self._terms: dict[Channel, Terms] = {}
        self._counted: dict[tuple[Channel, bytes], Counted] = {}

    def field(self, column: str) -> Field:
        """One content column, with any features that `with_cached_terms` has stored for it."""
        if column not in self._fields:
            prefix = _derived(column, "")
            carried = {
                name.removeprefix(prefix): self.batch[name]
                for name in self.batch.schema.names
                if name.startswith(prefix)
            }
            self._fields[column] = Field(self.batch[column], self._spelling, carried)
        return self._fields[column]

    def terms(self, channel: Channel) -> Terms:
        """A sparse channel's terms."""
        carried = self.field(channel.column).carried
        if channel.kind in carried:
            return Terms.of(carried[channel.kind])
        if channel not in self._terms:
            kind = KINDS[channel.kind]
            assert isinstance(kind, Sparse)
            self._terms[channel] = kind.terms(self.field(channel.column), channel)
        return self._terms[channel]

    def counted(self, channel: Channel, vocabulary: Vocabulary) -> Counted:
        """A sparse channel's known terms. Views with equal vocabularies share the result."""
        key = channel, vocabulary.digest
        if key not in self._counted:
            self._counted[key] = vocabulary.count(self.terms(channel))
        return self._counted[key]

    def measures(self, channel: Channel, prolific: Array) -> Measured:
        """A dense channel's measures. Style needs its `prolific` words."""
        kind = KINDS[channel.kind]
        assert isinstance(kind, Dense)
        return kind.measures(self.field(channel.column), prolific)

    def content_keys(self) -> Array:
        """A key for each record that differs whenever any of its features could."""
        return self._keys(lambda name: keys.fingerprints(self.batch[name]))

    def exact_keys(self) -> Array:
        """Keys that ignore spacing, and the differences between equivalent Unicode forms."""
        return self._keys(lambda name: keys.visible_keys(self.batch[name]))

    def dedup_keys(self) -> Array:
        """Deduplication keys, which also ignore case and punctuation."""
        return self._keys(lambda name: self.field(name).dedup_keys)

    def _keys(self, of_text: Callable[[str], Array]) -> Array:
        return keys.combine_keys(
            of_text(name) if name in Record.texts else keys.verbatim_keys(self.batch[name])
            for name in content_columns(self.batch.schema.names)
        )


def with_cached_terms(channels: Iterable[Channel], batch: pa.RecordBatch) -> pa.RecordBatch:
    """The batch, with the features of these channels that need no fitting, for later passes.

    They are the terms other than pairs, the shape for style, and the keys of the texts.
    """
    fields, derived = Fields(batch), {}
    for channel in channels:
        column, kind, field = channel.column, channel.kind, fields.field(channel.column)
        if kind == "style":
            shape = pa.FixedSizeListArray.from_arrays(field.shape.ravel(), SHAPE_MEASURES)
            derived[_derived(column, "style")], kind = shape, "words"
        elif kind == "pairs":
            kind = "words"  # Making the pairs from the words again is as quick as copying them.
        if kind in field.carried:
            derived[_derived(column, kind)] = field.carried[kind]
        elif _derived(column, kind) not in derived:
            derived[_derived(column, kind)] = fields.terms(replace(channel, kind=kind)).lists()
        if column in Record.texts and _derived(column, "keys") not in derived:
            derived[_derived(column, "keys")] = pa.array(field.dedup_keys)
    carrier = without_cached_terms(batch)
    for name, values in derived.items():
        carrier = carrier.append_column(name, values)
    return carrier


def without_cached_terms(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The inverse of `with_cached_terms`."""
    return batch.select([name for name in batch.schema.names if not name.startswith(_DERIVED)])


def _derived(column: str, name: str) -> str:
    return f"{_DERIVED}{column}:{name}"
