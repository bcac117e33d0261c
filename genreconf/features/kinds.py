"""The kinds of feature. To add one, write its function and give it a line in `KINDS`.

A sparse kind turns a field into terms, of which a vocabulary is learned. A dense kind gives every
record the same list of measures.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Final, NamedTuple

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, utf8_buffers
from genreconf.features import keys, style, terms
from genreconf.features.spelling import Normalised, Spelling, normalise

GRID_BYTES: Final = 3844  # The leading part of a page's descriptor: its grid of inked cells.
IMAGE_BYTES: Final = 4932  # The whole descriptor, as `layout.describe` returns it.


@dataclass(frozen=True)
class Channel:
    """One kind of feature from one column. Channels never share terms."""

    column: str
    kind: str
    gram_lengths: tuple[int, int] = terms.GRAM_LENGTHS

    @property
    def is_dense(self) -> bool:
        """Whether the channel has a fixed list of measures, rather than terms."""
        return isinstance(KINDS[self.kind], Dense)


@dataclass(frozen=True)
class Field:
    """One column of a batch, with the intermediate results that several kinds of feature share.

    `carried` holds, by name, the results that an earlier pass has already computed.
    """

    values: pa.Array
    spelling: Spelling
    carried: Mapping[str, pa.Array]

    @cached_property
    def normalised(self) -> Normalised:
        """The column's texts, case-folded and split into words."""
        return normalise(self.values, self.spelling)

    @cached_property
    def words(self) -> terms.Terms:
        """The keys of each text's words."""
        if "words" in self.carried:
            return terms.Terms.of(self.carried["words"])
        return terms.words(self.normalised)

    @property
    def shape(self) -> Array:
        """The style measures that need no fitting, of shape (records, `style.SHAPE_MEASURES`)."""
        if "style" in self.carried:
            return np.asarray(self.carried["style"].flatten()).reshape(-1, style.SHAPE_MEASURES)
        return style.shape_measures(self.values, self.words)

    @property
    def dedup_keys(self) -> Array:
        """A deduplication key for each text, which ignores case, spacing and punctuation."""
        if "keys" in self.carried:
            return np.array(self.carried["keys"])
        return keys.normalised_keys(self.normalised)


class Measured(NamedTuple):
    """A dense kind's measures."""

    values: Array  # (present records, measures), as bytes
    present: Array  # (records,) whether the record has anything to measure
    terms: Array  # (records,) the number of words, or 1 for a page image
    known: Array  # (records,) the number of those that are known from training


@dataclass(frozen=True)
class Sparse:
    """A kind of feature that turns a field into terms.

    Attributes:
        share: Its part of a vector's squared length, before that is scaled to 1.
        terms_per_byte: About how many terms it makes, for planning memory.
        most_idf_power: The highest exponent of the inverse document frequency in a term's weight.
    """

    terms: Callable[[Field, Channel], terms.Terms]
    share: float = 1
    terms_per_byte: float = 0
    most_idf_power: float = 1


@dataclass(frozen=True)
class Dense:
    """A kind of feature with a fixed list of measures.

    Attributes:
        measures: Computes them from a field and the prolific words (see `style.py`).
        terms_per_record: The memory that even an empty field takes, counted in terms.
        muted: The number of leading measures that get a low weight.
    """

    measures: Callable[[Field, Array], Measured]
    share: float = 1
    terms_per_byte: float = 0
    terms_per_record: int = 0
    muted: int = 0


def _style(field: Field, prolific: Array) -> Measured:
    word_frequencies, known = style.word_measures(field.words, prolific)
    values, word_counts = np.hstack([word_frequencies, field.shape]), np.diff(field.words.starts)
    return Measured(values[word_counts > 0], word_counts > 0, word_counts, known)


def _image(field: Field, _: Array) -> Measured:
    data, offsets = utf8_buffers(field.values)
    present = np.diff(offsets) == IMAGE_BYTES
    values = data[np.repeat(present, np.diff(offsets))].reshape(-1, IMAGE_BYTES)
    return Measured(values, present, present.astype(int), present.astype(int))


KINDS: dict[str, Sparse | Dense] = {
    "words": Sparse(lambda field, _: field.words, terms_per_byte=1 / 6),
    "pairs": Sparse(lambda field, _: terms.pairs(field.words), terms_per_byte=1 / 6),
    # A rare word has many rare n-grams, which under the full idf would drown the rest.
    "chars": Sparse(
        lambda field, channel: terms.chars(field.normalised, channel.gram_lengths),
        share=6,
        terms_per_byte=2.5,
        most_idf_power=0.5,
    ),
    "category": Sparse(lambda field, _: terms.category(field.values)),
    "style": Dense(_style, terms_per_record=400),
    "image": Dense(_image, terms_per_byte=1, muted=GRID_BYTES),
}
