"""A batch of records, read as terms, measures and keys."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, utf8_buffers
from genreconf.features import keys, style, terms
from genreconf.features.spelling import Normalised, normalise

GRID_BYTES, IMAGE_BYTES = 3844, 4932  # Of what `layout.describe` gives.

_TEXT_TERMS = {"words": terms.words, "pairs": terms.pairs, "chars": terms.chars}


@dataclass(frozen=True)
class Channel:
    """One kind of feature from one column. Channels never share terms."""

    column: str
    kind: str

    @property
    def is_measured(self) -> bool:
        """Whether it has a fixed list of measures, rather than terms."""
        return self.kind in ("style", "image")


class Measured(NamedTuple):
    """The measures of the records that are `present`, and all records' terms and known terms."""

    values: Array
    present: Array
    terms: Array
    known: Array


def content_columns(schema: pa.Schema) -> list[str]:
    """The columns that features come from."""
    return sorted(name for name in schema.names if re.fullmatch(r"(text|category)\d*|image", name))


class Fields:
    """Each text is spelled once, however many channels read it."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self.batch = batch
        self._spelled: dict[str, Normalised] = {}
        self._terms: dict[Channel, terms.Terms] = {}

    def terms(self, channel: Channel) -> terms.Terms:
        """A channel's terms."""
        if channel not in self._terms:
            self._terms[channel] = (
                terms.category(self.batch[channel.column])
                if channel.kind == "category"
                else _TEXT_TERMS[channel.kind](self._spell(channel.column))
            )
        return self._terms[channel]

    def measures(self, channel: Channel, prolific: Array) -> Measured:
        """A channel's measures. Style needs its `prolific` words."""
        if channel.kind == "style":
            words = self.terms(Channel(channel.column, "words"))
            values, known = style.measure(self.batch[channel.column], words, prolific)
            total = np.diff(words.starts)
            return Measured(values[total > 0], total > 0, total, known)
        data, offsets = utf8_buffers(self.batch[channel.column])
        present = np.diff(offsets) == IMAGE_BYTES
        values = data[np.repeat(present, np.diff(offsets))].reshape(-1, IMAGE_BYTES)
        return Measured(values, present, present.astype(int), present.astype(int))

    def content_keys(self) -> Array:
        """A key for each record that differs whenever any of its features could."""
        return self._keys(lambda name: keys.fingerprints(self.batch[name]))

    def exact_keys(self) -> Array:
        """Keys that are blind to what a reader cannot see: spacing, and Unicode's twin forms."""
        return self._keys(lambda name: keys.visible_keys(self.batch[name]))

    def equality_keys(self) -> Array:
        """Keys that are also blind to case and punctuation."""
        return self._keys(lambda name: keys.spelled_keys(self._spell(name)))

    def _keys(self, of_text: Callable[[str], Array]) -> Array:
        return keys.combine_keys(
            of_text(name) if name.startswith("text") else keys.verbatim_keys(self.batch[name])
            for name in content_columns(self.batch.schema)
        )

    def _spell(self, column: str) -> Normalised:
        if column not in self._spelled:
            self._spelled[column] = normalise(self.batch[column])
        return self._spelled[column]
