"""Kim and Ross's confusion measures: belief and error impact.

With n(a,b) the number of records labelled a and predicted b, and 0 / 0 = 0:

    raw belief        B'(a,b) = n(a,b) / sum_b n(a,b)
    belief            B(a,b)  = B'(a,b) / sum_a B'(a,b)
    raw error impact  E'(a,b) = n(a,b) / sum_{a != b} n(a,b),  and E'(a,a) = 0
    error impact      E(a,b)  = E'(a,b) / sum_b E'(a,b)

Both divide a count by a total along one axis and then normalise along the other.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

NO_ANSWER = "(none)"  # What a record without a prediction is counted as.
TIE = " | "

_CLOSE = 1e-9  # Levels closer than this are compared as fractions.

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Measure:
    """`counts` divided by their totals by `first`, then normalised by `second`."""

    first: Integers
    second: Integers
    counts: NDArray[np.int64 | np.float64]

    @cached_property
    def raw(self) -> NDArray[np.float64]:
        """Each cell's share of its total."""
        return self.counts / np.bincount(self.first, self.counts)[self.first]

    @cached_property
    def normalised(self) -> NDArray[np.float64]:
        """The raw values, scaled to add up to 1 along the other axis."""
        return self.raw / np.bincount(self.second, self.raw)[self.second]

    def levels(self, pairs: Integers, size: int) -> NDArray[np.float64]:
        """M(a,b) + M(b,a) for each of the sorted pair numbers `a * size + b`, where a < b."""
        apart = self.first != self.second
        places = np.searchsorted(pairs, _pair_numbers(self.first, self.second, size)[apart])
        return np.bincount(places, self.normalised[apart], len(pairs)).astype(np.float64)

    def exact_level(self, a: int, b: int) -> Fraction:
        """M(a,b) + M(b,a) without rounding."""
        return self._exact_line(a).get(b, Fraction()) + self._exact_line(b).get(a, Fraction())

    def _exact_line(self, second: int) -> dict[int, Fraction]:
        if second not in self._exact_lines:
            raw = {
                int(self.first[cell]): Fraction(self.counts[cell].item())
                / self._exact_totals[self.first[cell]]
                for cell in np.flatnonzero(self.second == second)
            }
            total = sum(raw.values())
            self._exact_lines[second] = {first: value / total for first, value in raw.items()}
        return self._exact_lines[second]

    @cached_property
    def _exact_lines(self) -> dict[int, dict[int, Fraction]]:
        return {}

    @cached_property
    def _exact_totals(self) -> dict[int, Fraction]:
        totals: dict[int, Fraction] = defaultdict(int)  # type: ignore[arg-type]
        for first, count in zip(self.first.tolist(), self.counts.tolist(), strict=True):
            totals[first] += count if isinstance(count, int) else Fraction(count)
        return totals


def add_up(counts: pa.Table) -> pa.Table:
    """One row for each classifier, true and predicted class, without the zeros."""
    keys = [name for name in counts.column_names if name != "count"]
    summed = counts.group_by(keys, use_threads=False).aggregate([("count", "sum")])
    summed = summed.select([*keys, "count_sum"]).rename_columns([*keys, "count"])
    return summed.filter(pc.greater(summed["count"], 0))


def number_classes(counts: pa.Table) -> tuple[pa.Array, Integers, Integers]:
    """The sorted classes of a table of counts, and each row's true and predicted class number."""
    columns = [
        pc.dictionary_encode(counts[name].combine_chunks()) for name in ("true", "predicted")
    ]
    classes = pa.concat_arrays([column.dictionary for column in columns]).unique().sort()
    true, predicted = (
        np.asarray(pc.index_in(column.dictionary, classes), np.int64)[np.asarray(column.indices)]
        for column in columns
    )
    return classes, true, predicted


def confusion_tables(counts: pa.Table) -> dict[str, pa.Table]:
    """The five tables, from one row per `classifier`, `true` and `predicted` with its `count`."""
    classes, true, predicted = number_classes(counts)
    names = pc.unique(counts["classifier"]).sort()
    classifier = pc.index_in(counts["classifier"], names).to_numpy()
    amounts, size = counts["count"].to_numpy(), len(classes)
    order = np.argsort(true * size + predicted)
    pairs = _distinct(_pair_numbers(true, predicted, size)[true != predicted])

    tables = defaultdict(list)
    beliefs, impacts = {}, {}
    for number, name in enumerate(names.to_pylist()):
        cells = order[classifier[order] == number]
        errors = cells[true[cells] != predicted[cells]]
        beliefs[name] = belief = Measure(true[cells], predicted[cells], amounts[cells])
        impacts[name] = impact = Measure(predicted[errors], true[errors], amounts[errors])
        tables["counts"].append(all_cells := counts.take(cells))
        wrong = all_cells.filter(true[cells] != predicted[cells])
        for table, measure, rows in ("belief", belief, all_cells), ("error_impact", impact, wrong):
            measured = rows.drop_columns("count").append_column("raw", pa.array(measure.raw))
            tables[table].append(measured.append_column("normalised", [measure.normalised]))
        confused = _distinct(_pair_numbers(true[errors], predicted[errors], size))
        columns = {
            "classifier": pa.repeat(name, len(confused)),
            "class_a": classes.take(confused // size),
            "class_b": classes.take(confused % size),
            "confusion_belief": belief.levels(confused, size),
            "confusion_error_impact": impact.levels(confused, size),
        }
        tables["pairs"].append(pa.table(columns))

    by_belief, by_impact = _lowest(beliefs, pairs, size), _lowest(impacts, pairs, size)
    lowest = {
        "class_a": classes.take(pairs // size),
        "class_b": classes.take(pairs % size),
        "by_belief": _join(names, by_belief),
        "by_error_impact": _join(names, by_impact),
        "recommended": _join(names, by_belief | by_impact),
    }
    joined = {name: pa.concat_tables(pieces) for name, pieces in tables.items()}
    return joined | {"lowest_confusion": pa.table(lowest)}


def _pair_numbers(first: Integers, second: Integers, size: int) -> Integers:
    return np.minimum(first, second) * size + np.maximum(first, second)


def _distinct(numbers: Integers) -> Integers:
    numbers = np.sort(numbers)
    return numbers[np.diff(numbers, prepend=-1) > 0]


def _lowest(measures: Mapping[str, Measure], pairs: Integers, size: int) -> NDArray[np.bool_]:
    """A (pairs, classifiers) mask of which classifiers confuse each pair least."""
    listed = list(measures.values())
    levels = np.column_stack([measure.levels(pairs, size) for measure in listed])
    least = levels.min(axis=1, keepdims=True)
    lowest: NDArray[np.bool_] = levels <= least * (1 + _CLOSE)
    for pair in np.flatnonzero((lowest.sum(axis=1) > 1) & (least[:, 0] > 0)):
        close = np.flatnonzero(lowest[pair])
        exact = [listed[index].exact_level(*divmod(int(pairs[pair]), size)) for index in close]
        lowest[pair, close] = [level == min(exact) for level in exact]
    return lowest


def _join(names: pa.Array, chosen: NDArray[np.bool_]) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(chosen.sum(axis=1))]).astype(np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(offsets, names.take(chosen.nonzero()[1])), TIE)
