"""Find the texts that may be altered copies of each other, so that they can be held out together.

A held-out record whose copy is in training looks easy. Two records are near copies if they have the
same code and categories, and their outlines (see `outlines.py`) differ only by typos. Real answers
often have looser resemblances, so each of these counts only in a collection where it is common: the
same addition at either end, any addition at the end, or a few other letters in one place.
A family is a set of texts that are linked by near copies or by equal outlines.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from genreconf.arrays import Array
from genreconf.columns import Column, Declared, Numbers
from genreconf.engines.base import Records, Task
from genreconf.features.fields import Fields
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.records import Record
from genreconf.tally import look_up, numbered_slots
from genreconf.training.outlines import END_LETTERS, MISTYPED, PATCHED, outlines_of, similar_pairs
from genreconf.training.repeats import MOST_COPIES
from genreconf.training.rows import ascending, summed

TASK_RECORDS = 1_000_000  # A larger collection is divided among tasks of about this size.

_SHARED_LETTERS = 4  # Outlines that share this many first letters go to the same task.
_SAME_ADDITION_SHARE = 0.01  # An addition marks copies if it makes this many pairs per text.
_PAIRED_SHARE = 0.5  # And if this share of the texts that have it are in such a pair.
_LOOSE_SHARE = 0.2  # A loose resemblance marks copies if this share of the texts have it.
_MOST_RELATED = 1 / 3  # So do additions to only a few texts, if this share of all are involved.
_LARGEST_FAMILY = 0.02  # A larger share of the texts is a common answer, and no copied record.


class Outline(Declared):
    """A record that has letters, or several equal ones."""

    code_key = Numbers(pa.uint64())  # Of its label and categories.
    outline = Column(pa.large_binary())
    length = Numbers(pa.int64())  # Of the outline, before it was shortened.
    text_key = Numbers(pa.uint64())
    outline_key = Numbers(pa.uint64())  # Of its outline, length and categories.
    copies = Numbers(pa.int64())


SORT_KEYS = (
    Outline.code_key,
    Outline.outline,
    Outline.length,
    Outline.text_key,
    Outline.outline_key,
)


@dataclass(frozen=True)
class NearCopies:
    """The sorted equality keys of the texts that have near copies, and each one's family."""

    texts: Array = field(default_factory=lambda: np.zeros(0, np.uint64))
    families: Array = field(default_factory=lambda: np.zeros(0, np.uint64))

    def family_keys(self, texts: Array, otherwise: Array | None = None) -> Array:
        """The key of each text's family. A text without near copies keeps its key by default."""
        keys = (texts if otherwise is None else otherwise).copy()
        if len(self.texts):
            numbers = look_up(self._slots, texts.copy())
            listed = np.flatnonzero(numbers)
            keys[listed] = self.families[numbers[listed] - 1]
        return keys

    @cached_property
    def _slots(self) -> Array:
        return numbered_slots(self.texts)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle without the look-up table, which is quick to rebuild."""
        return type(self), (self.texts, self.families)


class _Pairs(NamedTuple):
    """The keys of similar texts, how they resemble each other, and how many were compared."""

    first: Array
    second: Array
    resemblances: Array
    is_marked: Array  # Whether the two differ by an addition that marks copies.
    compared: int


def find_near_copies(records: Records, count: int, most_repeats: float = math.inf) -> NearCopies:
    """The families among `count` records, ignoring texts with one code over `most_repeats` times.

    A copy has the start or the end of its original, so outlines are sorted forwards and backwards,
    and each is compared with its neighbours.
    """
    parts = math.ceil(count / TASK_RECORDS) or 1
    tasks = [
        Task(partial(_pairs, most_repeats), partial(_select, backwards, part, parts))
        for backwards in (False, True)
        for part in range(parts)
    ]
    tasks += [
        Task(partial(_equal_pairs, most_repeats), partial(_select_equal, part, parts))
        for part in range(parts)
    ]
    results = records.map(_outlined).cache().run_tasks(tasks)
    first, second, resemblances, is_marked = (
        np.concatenate([pairs[column] for pairs in results]) for column in range(4)
    )
    compared = sum(pairs.compared for pairs in results[:parts])
    is_forwards = np.arange(len(first)) < sum(len(pairs.first) for pairs in results[:parts])
    is_copy = (resemblances == MISTYPED) | is_marked
    is_patch, is_addition = loose_kinds(resemblances, is_forwards)
    patched, related = (np.union1d(first[mask], second[mask]) for mask in (is_patch, is_addition))
    kinds = copied_kinds(len(patched), len(related), len(np.unique(first[is_addition])), compared)
    is_copy |= is_patch & kinds[0] | is_addition & kinds[1]
    texts = sum(pairs.compared for pairs in results[2 * parts :])  # Each once, whatever its codes.
    return families_of(np.stack([first[is_copy], second[is_copy]]), texts)


def loose_kinds(resemblances: Array, is_forwards: Array) -> tuple[Array, Array]:
    """Masks of the pairs that differ by a few letters, and of those with more at one's end."""
    is_addition = ~np.isin(resemblances, [MISTYPED, PATCHED])
    return ~is_addition, is_addition & is_forwards


def copied_kinds(patched: int, related: int, continued: int, compared: int) -> tuple[bool, bool]:
    """Whether each of the `loose_kinds` marks copies, given how many texts have such a partner.

    Of the texts that are `related` by an addition, `continued` are the shorter one. Copying adds to
    many texts, once or twice each. People add many things to a few texts, such as `sales manager`.
    """
    are_additions_copies = (
        2 * continued > _LOOSE_SHARE * compared or related > _MOST_RELATED * compared
    )
    return patched > _LOOSE_SHARE * compared, are_additions_copies


def outline_rows(fields: Fields) -> Outline:
    """A row for each record, even if it has no letters."""
    records = Record(fields.batch)
    outlines, lengths = outlines_of(fields)
    categories = [verbatim_keys(values) for values in records.categories.values()]
    outline_keys = combine_keys([verbatim_keys(outlines), lengths.view(np.uint64), *categories])
    columns = {
        Outline.code_key: combine_keys([verbatim_keys(records.label), *categories]),
        Outline.outline: outlines,
        Outline.length: lengths,
        Outline.text_key: fields.dedup_keys(),
        Outline.outline_key: outline_keys,
        Outline.copies: 1,
    }
    return Outline.of(columns)


def facing(rows: Outline, backwards: bool) -> Outline:
    """The rows, with their outlines read in one direction."""
    if backwards:
        return rows.with_columns({Outline.outline: pc.binary_reverse(rows.outline)})
    return rows


def block_keys(rows: Outline, backwards: bool) -> Array:
    """A key of each row's code and of its first letters in one direction."""
    letters = (-_SHARED_LETTERS, 2 * END_LETTERS) if backwards else (0, _SHARED_LETTERS)
    return combine_keys([rows.code_key, verbatim_keys(pc.binary_slice(rows.outline, *letters))])


def _outlined(batch: pa.RecordBatch) -> pa.RecordBatch:
    rows = outline_rows(Fields(batch))
    return _distinct(pa.table(rows.take(rows.length > 0).batch)).batch


def _distinct(table: pa.Table) -> Outline:
    return summed(Outline, table, SORT_KEYS, [Outline.copies])


def _select(backwards: bool, part: int, parts: int, batch: pa.RecordBatch) -> pa.RecordBatch:
    rows = Outline(batch)
    return facing(
        rows.take(block_keys(rows, backwards) % np.uint64(parts) == part), backwards
    ).batch


def _pairs(most_repeats: float, table: pa.Table) -> _Pairs:
    rows = _distinct(table)
    rows = Outline(rows.take(rows.copies <= most_repeats).batch.sort_by(ascending(SORT_KEYS)))
    first, second, resemblances = similar_pairs(rows.outline, rows.length, rows.code_key)
    shorter_lengths = np.asarray(pc.binary_length(rows.outline))[first]
    is_marked = np.isin(resemblances, marks(rows.outline, second, shorter_lengths, resemblances))
    return _Pairs(rows.text_key[first], rows.text_key[second], resemblances, is_marked, len(rows))


def marks(outlines: pa.Array, longer: Array, shorter_lengths: Array, resemblances: Array) -> Array:
    """The additions that are common, and that mostly follow a text which is also there alone.

    People add words such as `I think` or `senior` to any answer, and so mostly to new ones.
    Each pair is given by the row of its longer outline, the other's length, and their resemblance.
    """
    additions, examples, uses = np.unique(resemblances, return_index=True, return_counts=True)
    is_mark = uses > max(MOST_COPIES, _SAME_ADDITION_SHARE * len(outlines))
    is_mark &= ~np.isin(additions, [MISTYPED, PATCHED])
    for number in np.flatnonzero(is_mark):
        pair = examples[number]
        addition = outlines[longer[pair]].as_py()[shorter_lengths[pair] :]
        bearers = pc.ends_with(outlines, addition).true_count
        is_mark[number] = uses[number] > _PAIRED_SHARE * bearers
    return additions[is_mark]


def _select_equal(part: int, parts: int, rows: pa.RecordBatch) -> pa.RecordBatch:
    return rows.filter(Outline(rows).outline_key % np.uint64(parts) == part)


def _equal_pairs(most_repeats: float, table: pa.Table) -> _Pairs:
    """Texts with equal outlines belong together whatever their codes, as equal texts do."""
    rows = _distinct(table)
    outlines, texts, copies = rows.outline_key, rows.text_key, rows.copies
    order = np.lexsort((texts, outlines))
    order = order[~np.isin(texts[order], texts[copies > most_repeats])]
    outlines, texts = outlines[order], texts[order]
    is_pair = (outlines[1:] == outlines[:-1]) & (texts[1:] != texts[:-1])
    first, second = texts[:-1][is_pair], texts[1:][is_pair]
    resemblances, is_marked = np.full(len(first), MISTYPED), np.zeros(len(first), bool)
    return _Pairs(first, second, resemblances, is_marked, len(np.unique(texts)))


def families_of(pairs: Array, compared: int) -> NearCopies:
    """The connected components of (2, pairs) among `compared` texts, named by the lowest key."""
    from scipy.sparse.csgraph import connected_components  # Slow to import.

    texts, ends = np.unique(pairs.ravel(), return_inverse=True)
    links = sparse.coo_array((np.ones(len(pairs[0]), bool), ends.reshape(2, -1)), (len(texts),) * 2)
    components = connected_components(links, directed=False)[1]
    _, lowest, sizes = np.unique(components, return_index=True, return_counts=True)
    is_kept = sizes[components] <= max(MOST_COPIES, _LARGEST_FAMILY * compared)
    return NearCopies(texts[is_kept], texts[lowest[components[is_kept]]])
