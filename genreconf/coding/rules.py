"""An office's binding rules, and which of them decides each record."""

from dataclasses import dataclass
from functools import cached_property
from typing import Final, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array, Matrix, row_numbers, utf8_buffers
from genreconf.coding.comparisons import (
    DECIMAL_MARKS,
    Comparisons,
    may_have_two_readings,
    numbers_in,
    numbers_within,
)
from genreconf.coding.patterns import ANY_CHARACTERS, ANY_WORDS, Patterns, count_points
from genreconf.features.keys import normalised_keys
from genreconf.features.spelling import GAP, Normalised, Spelling, normalise
from genreconf.features.variants import SAME_LETTER
from genreconf.records import Record

REVIEW: Final = "review"  # In place of a code: a person must decide.

# What `Rules.deciding` gives in place of a rule's number.
NO_RULE: Final = -1
CONFLICT: Final = -2

_STAR_LETTER: Final = "\U00010000"  # A letter of Linear B, which takes a star through normalising.
_SPELLING: Final = Spelling(SAME_LETTER, repairs=True)  # A binding rule tells `Bär` from `Bar`.


class _Level(NamedTuple):
    """One column's level in the trie of rules.

    `branches` are the sorted edges into this level, each as `parent * len(patterns) + pattern`.
    An edge's index is the number of the node that it leads to. The patterns that are `comparing`
    also match the numbers within their `bounds`.
    """

    patterns: Patterns
    branches: Array
    comparing: Array
    bounds: Array

    def matches(self, values: pa.Array, is_text: bool, decimal_mark: str) -> Matrix:
        """A (values, patterns) matrix, with an entry for each match."""
        as_text = self.patterns.matches(_words(values) if is_text else _characters(values))
        if not len(self.comparing):
            return as_text
        numbers = numbers_in(values, decimal_mark)
        return as_text + numbers_within(numbers, self.bounds, self.comparing, len(self.patterns))


class _Tree(NamedTuple):
    """A trie with a level for the text and for each condition. Equal rules share a leaf."""

    levels: list[_Level]
    first_of_leaf: Array  # (leaves,) the first rule that ends in each leaf
    leaves: Array  # (rules,)
    specificity: Array  # (rules,)


@dataclass(frozen=True)
class Rules:
    """At least one rule. Cells are as they were written, and an empty one means any value.

    Attributes:
        rows: Each rule's row in its file.
        conditions: The cells under each of the input's columns.
    """

    rows: Array
    texts: pa.Array
    codes: pa.Array
    conditions: dict[str, pa.Array]

    def deciding(self, batch: pa.RecordBatch) -> Array:
        """Each record's most specific rule, or `NO_RULE`, or `CONFLICT` if such rules disagree.

        A value such as 1,200 has two readings. It is a conflict too if they give different codes.
        """
        point, comma = DECIMAL_MARKS
        chosen = self._deciding(batch, point)
        is_doubtful = np.zeros(len(batch), bool)
        for number, level in enumerate(self._tree.levels[1:]):
            if len(level.comparing):
                is_doubtful |= may_have_two_readings(batch[Record.conditions[number].name])
        if len(rows := np.flatnonzero(is_doubtful)):
            outcomes = np.append(self._code_numbers, [CONFLICT, NO_RULE])  # Indexed by -2 and -1.
            with_comma = self._deciding(batch.take(rows), comma)
            chosen[rows[outcomes[chosen[rows]] != outcomes[with_comma]]] = CONFLICT
        return chosen

    def _deciding(self, batch: pa.RecordBatch, decimal_mark: str) -> Array:
        records, rules = self._matches(batch, decimal_mark)
        specificity = self._tree.specificity[rules]
        highest = np.zeros(len(batch), np.int64)
        np.maximum.at(highest, records, specificity)
        is_highest = specificity == highest[records]
        records, rules = records[is_highest], rules[is_highest]
        chosen = np.full(len(batch), len(self.rows))
        np.minimum.at(chosen, records, rules)
        disagree = self._code_numbers[rules] != self._code_numbers[chosen[records]]
        chosen[chosen == len(self.rows)] = NO_RULE
        chosen[records[disagree]] = CONFLICT
        return np.where(Record(batch).reason.is_valid(), NO_RULE, chosen)

    def undecided(self, batch: pa.RecordBatch) -> Array:
        """Which records are left to the model."""
        return self.deciding(batch) == NO_RULE

    def leave(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The records that are left to the model."""
        return batch.filter(self.undecided(batch))

    def take(self, chosen: Array) -> "Rules | None":
        """Some of the rules, by a mask."""
        if not chosen.any():
            return None
        conditions = {name: cells.filter(chosen) for name, cells in self.conditions.items()}
        texts, codes = self.texts.filter(chosen), self.codes.filter(chosen)
        return Rules(self.rows[chosen], texts, codes, conditions)

    @cached_property
    def is_verbatim(self) -> Array:
        """The rules that are about one text, rather than a pattern."""
        return np.asarray(pc.match_substring_regex(self.texts, r"^[^*]+$"))

    def conflicts(self) -> list[tuple[int, int]]:
        """Each rule that repeats an earlier one with another code, and that earlier one."""
        first = self._tree.first_of_leaf[self._tree.leaves]
        later = np.flatnonzero(self._code_numbers != self._code_numbers[first])
        return list(zip(later.tolist(), first[later].tolist(), strict=True))

    def _matches(self, batch: pa.RecordBatch, decimal_mark: str) -> tuple[Array, Array]:
        """All pairs of a record and a rule that it matches."""
        records, nodes = np.arange(len(batch)), np.zeros(len(batch), np.int64)
        columns = [Record.text, *(Record.conditions[i] for i in range(len(self.conditions)))]
        for column, level in zip(columns, self._tree.levels, strict=True):
            values = batch[column.name].fill_null("").dictionary_encode()
            by_value = level.matches(values.dictionary, column is Record.text, decimal_mark)
            matches = by_value[values.indices.to_numpy()[records]]
            pairs = row_numbers(matches.indptr)
            tried = nodes[pairs] * len(level.patterns) + matches.indices
            indices = np.searchsorted(level.branches, tried).clip(max=len(level.branches) - 1)
            exists = level.branches[indices] == tried
            records, nodes = records[pairs[exists]], indices[exists]
        return records, self._tree.first_of_leaf[nodes]

    @cached_property
    def _code_numbers(self) -> Array:
        return self.codes.dictionary_encode().indices.to_numpy()

    @cached_property
    def _tree(self) -> _Tree:
        text = _with_stars(_words(_marked(self.texts, _STAR_LETTER)), ord(_STAR_LETTER))
        conditions = [
            _with_stars(_characters(_marked(cells, "*")), ord("*"))
            for cells in self.conditions.values()
        ]
        comparisons = [Comparisons.of(cells.to_pylist()) for cells in self.conditions.values()]
        columns = (
            (_by_whole_words(text), Comparisons.of([])),
            *zip(conditions, comparisons, strict=True),
        )
        levels, nodes = [], np.zeros(len(self.rows), np.int64)
        for column, compared in columns:
            patterns, numbers = Patterns.of(column)
            branches, first, nodes = np.unique(nodes * len(patterns) + numbers, True, True)
            comparing, distinct = np.unique(numbers[compared.rules], return_index=True)
            levels.append(_Level(patterns, branches, comparing, compared.bounds[distinct]))
        return _Tree(levels, first, nodes, _specificity(text, conditions, comparisons))


def text_keys(texts: pa.Array) -> Array:
    """Keys that are equal if a rule without `*` cannot tell the texts apart."""
    return normalised_keys(_words(texts))


def has_words(texts: pa.Array) -> Array:
    """Which texts have anything left after normalising."""
    return np.diff(_words(texts).starts) > 0


def _specificity(
    text: Normalised, conditions: list[Normalised], comparisons: list[Comparisons]
) -> Array:
    """Ranks that are higher for the more specific rule, and equal where neither is."""
    fixed, stars = count_points(text)
    counts = np.zeros((3, len(fixed)), np.int64)
    for column_fixed, column_stars in map(count_points, conditions):
        counts += [column_fixed > 0, column_stars == 0, column_fixed * (column_stars > 0)]
    condition_count, exact, fixed_in_conditions = counts
    comparing = np.zeros(len(fixed), np.int64)
    for column in comparisons:
        comparing[column.rules] += 1
    in_order_of_precedence = np.array(
        [stars == 0, condition_count, fixed, -stars, exact, fixed_in_conditions, -comparing]
    )
    order = np.lexsort(in_order_of_precedence[::-1])
    ranks = np.zeros(len(order), np.int64)
    ranks[order[1:]] = np.diff(in_order_of_precedence[:, order]).any(axis=0).cumsum()
    return ranks


def _words(texts: pa.Array) -> Normalised:
    return normalise(texts, _SPELLING)


def _characters(values: pa.Array) -> Normalised:
    """Conditions ignore case and padding. Punctuation counts: `<18` is not `>18`."""
    folded = pc.utf8_lower(pc.utf8_normalize(pc.utf8_trim_whitespace(values), "NFKD"))
    data, starts = utf8_buffers(folded)
    return Normalised(data.astype(np.int32), starts)


def _marked(cells: pa.Array, mark: str) -> pa.Array:
    """With one mark for each run of stars, and for an empty cell."""
    return pc.replace_substring_regex(pc.if_else(pc.equal(cells, ""), "*", cells), r"\*+", mark)


def _with_stars(patterns: Normalised, mark: int) -> Normalised:
    points = np.where(patterns.points == mark, np.int32(ANY_CHARACTERS), patterns.points)
    return Normalised(points, patterns.starts)


def _by_whole_words(patterns: Normalised) -> Normalised:
    """A star that stands alone takes its gap with it, so that `* nurse *` matches `nurse` too."""
    points = patterns.points.copy()
    is_gap = points == GAP  # Every text ends in one, so the neighbours below exist.
    lone_stars = np.flatnonzero(
        (points == ANY_CHARACTERS) & np.roll(is_gap, 1) & np.roll(is_gap, -1)
    )
    points[lone_stars] = ANY_WORDS
    starts = patterns.starts - np.searchsorted(lone_stars, patterns.starts)
    return Normalised(np.delete(points, lone_stars + 1), starts)
