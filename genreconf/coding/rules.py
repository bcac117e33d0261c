"""An office's binding rules, and which of them decides each record."""

from dataclasses import dataclass
from functools import cached_property
from typing import Final, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array, row_numbers, utf8_buffers
from genreconf.coding.patterns import ANY_CHARACTERS, ANY_WORDS, Patterns, count_points
from genreconf.features.keys import normalised_keys
from genreconf.features.spelling import GAP, Normalised, Spelling, normalise
from genreconf.features.variants import SAME_LETTER

REVIEW: Final = "review"  # In place of a code: a person must decide.
CONDITION: Final = "rules"  # The role of the conditions' columns: `rules0`, `rules1` and so on.

# In place of a rule's number.
NO_RULE: Final = -1
CONFLICT: Final = -2

_STAR_LETTER: Final = "\U00010000"  # A letter of Linear B, which takes a star through normalising.
_SPELLING: Final = Spelling(SAME_LETTER, repairs=True)  # A binding rule tells `Bär` from `Bar`.


class _Level(NamedTuple):
    """One column's patterns. `branches` lists the ways in which rules go on to them.

    A branch is a node of the level before, times the number of patterns, plus a pattern. Its place
    in the list is a node of this level.
    """

    patterns: Patterns
    branches: Array


class _Tree(NamedTuple):
    """A level for the text and for each condition. Equal rules end in the same leaf."""

    levels: list[_Level]
    first_of_leaf: Array  # (leaves,)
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
        """The most specific rule for each record, `NO_RULE`, or `CONFLICT` if those disagree."""
        records, rules = self._matches(batch)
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
        return np.where(batch["reason"].is_valid(), NO_RULE, chosen)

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

    def _matches(self, batch: pa.RecordBatch) -> tuple[Array, Array]:
        """All pairs of a record and a rule that it matches."""
        records, nodes = np.arange(len(batch)), np.zeros(len(batch), np.int64)
        roles = ["text0", *(f"{CONDITION}{place}" for place in range(len(self.conditions)))]
        for role, (patterns, branches) in zip(roles, self._tree.levels, strict=True):
            values = batch[role].fill_null("").dictionary_encode()
            read = _words if role == "text0" else _characters
            found = patterns.matches(read(values.dictionary))[values.indices.to_numpy()[records]]
            pairs = row_numbers(found.indptr)
            tried = nodes[pairs] * len(patterns) + found.indices
            places = np.searchsorted(branches, tried).clip(max=len(branches) - 1)
            exists = branches[places] == tried
            records, nodes = records[pairs[exists]], places[exists]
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
        levels, nodes = [], np.zeros(len(self.rows), np.int64)
        for column in _by_whole_words(text), *conditions:
            patterns, numbers = Patterns.of(column)
            branches, first, nodes = np.unique(nodes * len(patterns) + numbers, True, True)
            levels.append(_Level(patterns, branches))
        return _Tree(levels, first, nodes, _specificity(text, conditions))


def text_keys(texts: pa.Array) -> Array:
    """Keys that are equal if a rule without `*` cannot tell the texts apart."""
    return normalised_keys(_words(texts))


def has_words(texts: pa.Array) -> Array:
    """Which texts have anything left after normalising."""
    return np.diff(_words(texts).starts) > 0


def _specificity(text: Normalised, conditions: list[Normalised]) -> Array:
    """Ranks that are higher for the more specific rule, and equal where neither is."""
    fixed, stars = count_points(text)
    counts = np.zeros((3, len(fixed)), np.int64)
    for own_fixed, own_stars in map(count_points, conditions):
        counts += [own_fixed > 0, own_stars == 0, own_fixed * (own_stars > 0)]
    given, exact, fixed_in_conditions = counts
    in_order_of_precedence = np.array(
        [stars == 0, given, fixed, -stars, exact, fixed_in_conditions]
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
    alone = np.flatnonzero((points == ANY_CHARACTERS) & np.roll(is_gap, 1) & np.roll(is_gap, -1))
    points[alone] = ANY_WORDS
    starts = patterns.starts - np.searchsorted(alone, patterns.starts)
    return Normalised(np.delete(points, alone + 1), starts)
