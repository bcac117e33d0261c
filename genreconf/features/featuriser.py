"""Turn a batch of records into one sparse vector each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from genreconf.arrays import Array, Matrix, matrix
from genreconf.features import terms
from genreconf.features.spelling import Spelled, spell
from genreconf.features.tally import Tally
from genreconf.features.vocabulary import Vocabulary, count_records

# Each kind's share of a vector's squared length, before scaling to 1.
SHARES = {"words": 1.0, "pairs": 1.0, "chars": 6.0, "category": 0.15}

_TEXT_TERMS = {"words": terms.words, "pairs": terms.pairs, "chars": terms.chars}


@dataclass(frozen=True)
class Channel:
    """One kind of feature from one column. Channels never share terms."""

    column: str
    kind: str


class Vectors(NamedTuple):
    """Unit vectors, and records x channels counts of all terms and of the known ones.

    Categories are not among those channels: alone they are no evidence.
    """

    matrix: Matrix
    terms: Array
    known: Array

    def rows(self, rows: slice) -> "Vectors":
        """Some consecutive records, without a copy."""
        starts = self.matrix.indptr[rows.start : rows.stop + 1]
        entries = slice(starts[0], starts[-1])
        values, columns = self.matrix.data[entries], self.matrix.indices[entries]
        part = matrix(values, columns, starts - starts[0], self.matrix.shape[1])
        return Vectors(part, self.terms[rows], self.known[rows])


class Fields:
    """A batch of records whose texts are spelled once, however many channels read them."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self.batch = batch
        self._spelled: dict[str, Spelled] = {}
        self._terms: dict[Channel, terms.Terms] = {}

    def spelled(self, column: str) -> Spelled:
        """A text column, normalised."""
        if column not in self._spelled:
            self._spelled[column] = spell(self.batch[column])
        return self._spelled[column]

    def content_keys(self) -> Array:
        """A key for each record that differs whenever any of its features could."""
        return terms.combine_keys(terms.verbatim_keys(self.batch[name]) for name in self._content())

    def equality_keys(self) -> Array:
        """Like `content_keys`, but blind to the case, spacing and punctuation of texts."""
        return terms.combine_keys(
            terms.spelled_keys(self.spelled(name))
            if name.startswith("text")
            else terms.verbatim_keys(self.batch[name])
            for name in self._content()
        )

    def _content(self) -> list[str]:
        names = self.batch.schema.names
        return sorted(name for name in names if name.startswith(("text", "category", "image")))

    def terms(self, channel: Channel) -> terms.Terms:
        """A channel's terms."""
        if channel not in self._terms:
            self._terms[channel] = (
                terms.category(self.batch[channel.column])
                if channel.kind == "category"
                else _TEXT_TERMS[channel.kind](self.spelled(channel.column))
            )
        return self._terms[channel]


class TermCounts:
    """How many training records hold each term of each channel."""

    def __init__(self, channels: Iterable[Channel]) -> None:
        self.records = 0
        self.tallies = {channel: Tally() for channel in channels}

    def add(self, fields: Fields) -> None:
        """Count one more batch."""
        self.records += fields.batch.num_rows
        for channel, tally in self.tallies.items():
            count_records(tally, fields.terms(channel))

    def merge(self, other: Self) -> Self:
        """Add the counts of other records."""
        self.records += other.records
        for channel, tally in self.tallies.items():
            tally.merge(other.tallies[channel])
        return self

    def featuriser(self, channels: Sequence[Channel], weighting: str) -> "Featuriser":
        """The featuriser of these records for some of the counted channels."""
        vocabularies = tuple(
            Vocabulary.fit(*self.tallies[channel].items(), self.records, weighting)
            for channel in channels
        )
        return Featuriser(tuple(channels), vocabularies)


@dataclass(frozen=True)
class Featuriser:
    """Channels side by side, each scaled to its share of the vector."""

    channels: tuple[Channel, ...]
    vocabularies: tuple[Vocabulary, ...]

    @property
    def width(self) -> int:
        """The number of columns of a vector."""
        return sum(len(vocabulary.keys) for vocabulary in self.vocabularies)

    def vectors(self, fields: Fields) -> Vectors:
        """Featurise a batch. Terms that training never saw are left out."""
        rows = fields.batch.num_rows
        blocks, squares = [], np.zeros(rows)
        total, known = [], []
        for channel, vocabulary, share in zip(
            self.channels, self.vocabularies, self._shares(), strict=True
        ):
            found = fields.terms(channel)
            block, known_here = vocabulary.vectors(found, share**0.5)
            blocks.append(block)
            squares += share * (known_here > 0)
            if channel.kind != "category":
                total.append(np.diff(found.starts))
                known.append(known_here)
        joined = sparse.hstack(blocks, format="csr") if len(blocks) > 1 else blocks[0]
        if len(blocks) > 1:  # A record that lacks a channel is still of unit length.
            joined.data /= np.repeat(np.sqrt(squares, dtype=np.float32), np.diff(joined.indptr))
        return Vectors(joined, np.column_stack(total), np.column_stack(known))

    def _shares(self) -> Array:
        """A category's share is relative to one whole text field."""
        shares = np.array([SHARES[channel.kind] for channel in self.channels])
        is_category = np.array([channel.kind == "category" for channel in self.channels])
        fields = {channel.column for channel in self.channels if channel.kind != "category"}
        shares[is_category] *= shares[~is_category].sum() / len(fields)
        return shares / shares.sum()


def stack(blocks: Sequence[Matrix]) -> Matrix:
    """Vectors one below the other."""
    return sparse.vstack(blocks, format="csr") if len(blocks) > 1 else blocks[0]
