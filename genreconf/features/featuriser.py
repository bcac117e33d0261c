"""Turn a batch of records into one sparse vector each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genreconf.arrays import Array, Matrix, matrix
from genreconf.features.fields import Fields
from genreconf.features.kinds import KINDS, Channel
from genreconf.features.measures import Scaler
from genreconf.features.vocabulary import Vocabulary
from genreconf.kernels import kernel

CATEGORY_SHARE = 0.15  # A category's part of a vector's squared length, relative to a text field's.


class Vectors(NamedTuple):
    """Unit vectors, with each record's number of `terms` and of those `known` from training.

    The counts leave out category channels, because a category alone is no evidence of a class.
    """

    matrix: Matrix  # (records, features)
    terms: Array  # (records, channels)
    known: Array  # (records, channels)

    def rows(self, rows: slice) -> "Vectors":
        """Some consecutive records, without a copy."""
        starts = self.matrix.indptr[rows.start : rows.stop + 1]
        entries = slice(starts[0], starts[-1])
        values, columns = self.matrix.data[entries], self.matrix.indices[entries]
        part = matrix(values, columns, starts - starts[0], self.matrix.shape[1])
        return Vectors(part, self.terms[rows], self.known[rows])


@dataclass(frozen=True)
class Featuriser:
    """Concatenates the channels' features, each scaled to its share of the squared length."""

    channels: tuple[Channel, ...]
    encoders: tuple[Vocabulary | Scaler, ...]
    shares: Array

    @property
    def width(self) -> int:
        """The number of columns of a vector."""
        return sum(encoder.width for encoder in self.encoders)

    def vectors(self, fields: Fields) -> Vectors:
        """Featurise a batch. Terms that training never saw are left out."""
        blocks, counts, squared_norms = [], [], np.zeros(len(fields.batch))
        for channel, encoder, share in zip(self.channels, self.encoders, self.shares, strict=True):
            if isinstance(encoder, Scaler):
                values, present, total, known = fields.measures(channel, encoder.words)
                block = encoder.vectors(values, present, share**0.5)
                known = known * (encoder.width > 0)
            else:
                counted = fields.counted(channel, encoder)
                block = encoder.weigh(counted, share**0.5)
                total, known = counted.terms, counted.known
            blocks.append(block)
            squared_norms += share * (np.diff(block.indptr) > 0)
            if channel.kind != "category":
                counts.append((total, known))
        joined = blocks[0]
        if len(blocks) > 1:
            joined = _hstack(blocks)
            _rescale(joined.indptr, joined.data, squared_norms)
        return Vectors(joined, *map(np.column_stack, zip(*counts, strict=True)))


def channel_shares(channels: Sequence[Channel]) -> Array:
    """Each channel's part of a vector's squared length."""
    content_channels = [channel for channel in channels if channel.kind != "category"]
    field_count = len({channel.column for channel in content_channels})
    per_field = sum(KINDS[channel.kind].share for channel in content_channels) / field_count
    shares = np.array([KINDS[channel.kind].share for channel in channels], np.float64)
    shares[[channel.kind == "category" for channel in channels]] = CATEGORY_SHARE * per_field
    return shares / shares.sum()


def stack(blocks: Sequence[Matrix], width: int, order: Array) -> Matrix:
    """`scipy.sparse.vstack(blocks)[order]` for a permutation, with one copy of the entries."""
    lengths = np.concatenate([np.diff(block.indptr) for block in blocks])
    starts = np.append(0, np.cumsum(lengths[order]))
    values, columns = np.empty(starts[-1], np.float32), np.empty(starts[-1], np.int32)
    targets, first = np.empty(len(order), np.int64), 0
    targets[order] = starts[:-1]
    for block in blocks:
        ends, first = targets[first : first + block.shape[0]], first + block.shape[0]
        _append_block((block.data, block.indices, block.indptr), 0, values, columns, ends)
    return matrix(values, columns, starts, width)


def _hstack(blocks: Sequence[Matrix]) -> Matrix:
    """`scipy.sparse.hstack`, with one copy of the entries."""
    starts = np.sum([block.indptr for block in blocks], axis=0)
    values, columns = np.empty(starts[-1], np.float32), np.empty(starts[-1], np.int32)
    ends, width = starts[:-1].copy(), 0
    for block in blocks:
        _append_block((block.data, block.indices, block.indptr), width, values, columns, ends)
        width += block.shape[1]
    return matrix(values, columns, starts, width)


@kernel
def _append_block(
    block: tuple[Array, Array, Array], first_column: int, values: Array, columns: Array, ends: Array
) -> None:
    """Copy each row of a CSR block to `ends[row]` of `values` and `columns`, and advance `ends`."""
    block_values, block_columns, starts = block
    for row in range(len(ends)):
        source, target = np.uint64(starts[row]), np.uint64(ends[row])
        for step in range(np.uint64(starts[row + 1] - starts[row])):
            values[target + step] = block_values[source + step]
            columns[target + step] = block_columns[source + step] + first_column
        ends[row] += starts[row + 1] - starts[row]


@kernel
def _rescale(starts: Array, values: Array, squared_norms: Array) -> None:
    """Restore unit length to the vectors of records that lack a channel."""
    for row in range(len(squared_norms)):
        if squared_norms[row] < 0.999999:
            for entry in range(starts[row], starts[row + 1]):
                values[entry] /= np.sqrt(squared_norms[row])
