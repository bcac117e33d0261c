"""Collect the denials of the training records, in the fields where a denial is exceptional."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np

from genreconf.features.fields import Fields
from genreconf.records import Record
from genreconf.reliability.denials import Cues, KnownDenials
from genreconf.training.plan import Plan

NARRATIVE = 120  # Bytes. In a field that is longer on average, a denial is seldom the main point.

# Denials are ordinary in a field if this share of the distinct texts, and at least this many, have
# one that no other text has. The held-out records then show how well such texts are coded.
ORDINARY_SHARE = 0.01
ORDINARY_COUNT = 30


def no_denials(plan: Plan) -> "Denials":
    """An empty collection, for the fields of short answers."""
    stats = plan.stats
    columns = sorted(
        column
        for column in {channel.column for channel in plan.channels if not channel.is_dense}
        if column in Record.texts
        and stats.typical_bytes[column] <= NARRATIVE * stats.filled[column]
    )
    return Denials([] if stats.filled[Record.image.name] else columns, Cues.current())


def fit_denials(denials: "Denials", plan: Plan, distinct_count: int) -> tuple[KnownDenials, ...]:
    """The known denials of each field in which an unknown denial makes a record unfamiliar."""
    columns, cues = denials.columns, denials.cues
    limit = max(ORDINARY_SHARE * distinct_count, ORDINARY_COUNT)
    checked = [column for column in columns if denials.texts_with_unique_denial(column) < limit]
    denials.add(Fields(plan.extra_records))
    return tuple(
        KnownDenials(column, cues, np.array(sorted(denials.text_counts(column)), np.uint64))
        for column in checked
    )


class Denials:
    """For each field, the distinct pairs of a denial's key and its text's key."""

    def __init__(self, columns: Sequence[str], cues: Cues) -> None:
        self.columns, self.cues = columns, cues
        self._pairs: dict[str, set[tuple[int, int]]] = {column: set() for column in columns}

    def add(self, fields: Fields) -> None:
        """Add the denials of more records."""
        for column, pairs in self._pairs.items():
            field = fields.field(column)
            rows, keys = self.cues.denials(field.words)
            pairs.update(zip(keys.tolist(), field.dedup_keys[rows].tolist(), strict=True))

    def merge(self, other: Self) -> Self:
        """Add those that another worker found."""
        for column, pairs in self._pairs.items():
            pairs |= other._pairs[column]
        return self

    def text_counts(self, column: str) -> Counter[int]:
        """The number of distinct texts that have each denial."""
        return Counter(denial for denial, _ in self._pairs[column])

    def texts_with_unique_denial(self, column: str) -> int:
        """The number of distinct texts that would have an unknown denial if they were held out."""
        counts = self.text_counts(column)
        return len({text for denial, text in self._pairs[column] if counts[denial] == 1})
