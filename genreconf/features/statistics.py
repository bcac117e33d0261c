"""The statistics that featurisers are fitted from, as sums that merge across workers."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.features import style
from genreconf.features.featuriser import Featuriser, channel_shares
from genreconf.features.fields import Fields
from genreconf.features.kinds import KINDS, Channel, Dense, Sparse
from genreconf.features.measures import Moments, Scaler
from genreconf.features.vocabulary import IDF_POWERS, Vocabulary
from genreconf.tally import RowTally


class TermCounts:
    """The first pass over the training set: class sizes, and each term's document frequency."""

    def __init__(self, channels: Iterable[Channel], classes: int) -> None:
        self.sizes = np.zeros(classes, np.int64)
        self._tallies = {channel: RowTally() for channel in channels}
        self._sizes_with_words = {
            channel: self.sizes.copy() for channel in channels if channel.kind == "style"
        }
        self._frequencies: dict[tuple[Channel, int], tuple[Array, Array]] = {}

    def add(self, fields: Fields, classes: Array) -> None:
        """Count one more batch."""
        self.sizes += np.bincount(classes, minlength=len(self.sizes))
        for channel, tally in self._tallies.items():
            if channel.kind == "style":
                words = fields.field(channel.column).words
                style.count_by_class(tally, words, classes)
                np.add.at(self._sizes_with_words[channel], classes, np.diff(words.starts) > 0)
            elif not channel.is_dense:
                tally.add_rows(*fields.terms(channel))

    def merge(self, other: Self) -> Self:
        """Add the counts of other records."""
        self.sizes += other.sizes
        for channel, tally in self._tallies.items():
            tally.merge(other._tallies[channel])
        for channel, sizes in self._sizes_with_words.items():
            sizes += other._sizes_with_words[channel]
        return self

    def prolific_words(self) -> dict[Channel, Array]:
        """The keys of each dense channel's prolific words. A page image has none."""
        return {
            channel: style.prolific_words(tally, self._sizes_with_words.get(channel, self.sizes))
            for channel, tally in self._tallies.items()
            if channel.is_dense
        }

    def vocabulary(self, channel: Channel, weighting: str, least: int = 1) -> Vocabulary:
        """The vocabulary of a channel: the terms that at least `least` records have."""
        idf_power = idf_power_of(channel, weighting)
        if (channel, least) not in self._frequencies:
            self._frequencies[channel, least] = self._tallies[channel].items(least)
        return Vocabulary.fit(*self._frequencies[channel, least], int(self.sizes.sum()), idf_power)


class MeasureSums:
    """The second pass, needed only for dense channels: the moments of their measures."""

    def __init__(self, words: dict[Channel, Array]) -> None:
        self._words = words
        self._moments = {channel: Moments() for channel in words}

    def add(self, batch: pa.RecordBatch) -> None:
        """Add one more batch."""
        fields = Fields(batch)
        for channel, moments in self._moments.items():
            moments.add(fields.measures(channel, self._words[channel]).values)

    def merge(self, other: Self) -> Self:
        """Add the sums of other records."""
        for channel, moments in self._moments.items():
            moments.merge(other._moments[channel])
        return self

    def scaler(self, channel: Channel, form: str) -> Scaler:
        """The scaler of a dense channel."""
        kind = KINDS[channel.kind]
        assert isinstance(kind, Dense)
        return Scaler.fit(self._moments[channel], form, self._words[channel], kind.muted)


def idf_power_of(channel: Channel, weighting: str) -> float:
    """The exponent of the inverse document frequency in the weights of a channel's terms."""
    kind = KINDS[channel.kind]
    assert isinstance(kind, Sparse)
    return min(IDF_POWERS[weighting], kind.most_idf_power)


def fit_featuriser(
    channels: Sequence[Channel],
    weighting: str,
    form: str,
    counts: TermCounts,
    sums: MeasureSums,
    least_pair_frequency: int = 1,
) -> Featuriser:
    """A featuriser with its terms under `weighting` and its measures in `form`."""
    encoders = (
        sums.scaler(channel, form)
        if channel.is_dense
        else counts.vocabulary(
            channel, weighting, least_pair_frequency if channel.kind == "pairs" else 1
        )
        for channel in channels
    )
    return Featuriser(tuple(channels), tuple(encoders), channel_shares(channels))
