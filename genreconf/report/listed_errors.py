"""The misclassified records that the page lists, when there is not room for all.

They are spread evenly, whatever the order of the codes. First, every label gets one error. Then
each cell of the confusion matrix gets room in proportion to the square root of its count, so large
cells show several examples without crowding out the small ones. The best classifier has half of the
room and the others share the rest. Room that a classifier does not need goes to the others.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array

MOST_RECORDS = 20_000

_COLUMNS = ("classifier", "id", "true", "predicted", "confidence", "status", "text")
_ORDER_IN_CELL = (("confidence", "descending"), ("id", "ascending"), ("text", "ascending"))


def errors_to_list(
    errors: Iterable[pa.RecordBatch], counts: pa.Table, classifiers: list[str], classes: pa.Array
) -> pa.Table:
    """At most `MOST_RECORDS` errors, in an order that can be cut anywhere and stay evenly spread.

    Classifiers and classes are given by their indices in `classifiers` and `classes`. The result
    does not depend on the order of `errors`, and memory does not grow with their number.
    """

    def numbered(table: pa.Table) -> pa.Table:
        values = {"classifier": pa.array(classifiers), "true": classes, "predicted": classes}
        for name, known in values.items():
            indices = pc.index_in(table[name], known)
            table = table.set_column(table.column_names.index(name), name, indices)
        return table.filter(table["classifier"].is_valid())

    cells = _ErrorCells(numbered(counts), len(classifiers), len(classes))
    kept: list[pa.Table] = []
    for batch in errors:
        names = [name for name in _COLUMNS if name in batch.schema.names]
        kept.append(numbered(pa.table(batch).select(names)))
        if sum(map(len, kept)) > 4 * MOST_RECORDS:
            kept = [cells.first_errors(pa.concat_tables(kept))]
    return cells.first_errors(pa.concat_tables(kept))


class _ErrorCells:
    """The classifiers' cells that hold errors: the largest first, and equal ones shuffled."""

    def __init__(self, counts: pa.Table, classifier_count: int, class_count: int) -> None:
        self._classifier_count, self._class_count = classifier_count, class_count
        counts = counts.filter(pc.not_equal(counts["true"], counts["predicted"]))
        counts = counts.take(np.random.default_rng(0).permutation(len(counts)))
        counts = counts.sort_by([("count", "descending")])
        self._numbers = self._cell_numbers(counts)
        self._weights = np.sqrt(counts["count"].to_numpy())
        self._is_largest_of_label = _ranks_in_groups(self._numbers // class_count) == 0

    def first_errors(self, errors: pa.Table) -> pa.Table:
        """The `MOST_RECORDS` errors that come first. Within a cell, the most confident do."""
        order_in_cell = [key for key in _ORDER_IN_CELL if key[0] in errors.column_names]
        if order_in_cell:
            errors = errors.sort_by(order_in_cell)
        cell = pc.index_in(self._cell_numbers(errors), pa.array(self._numbers)).to_numpy()
        rank_in_cell = _ranks_in_groups(cell)
        is_first_of_label = self._is_largest_of_label[cell] & (rank_in_cell == 0)
        priority = np.where(is_first_of_label, 0, (rank_in_cell + 1) / self._weights[cell])
        by_priority = np.lexsort((cell, priority))

        classifier = errors["classifier"].to_numpy()[by_priority]
        spacing = np.where(classifier == 0, 1, self._classifier_count - 1)
        interleaved = np.lexsort((classifier, _ranks_in_groups(classifier) * spacing))
        return errors.take(by_priority[interleaved[:MOST_RECORDS]])

    def _cell_numbers(self, table: pa.Table) -> Array:
        """Cells are numbered row by row, through one classifier's matrix after another."""
        indices = [table[name].to_numpy() for name in ("classifier", "true", "predicted")]
        shape = self._classifier_count, self._class_count, self._class_count
        return np.asarray(np.ravel_multi_index(indices, shape))


def _ranks_in_groups(groups: Array) -> Array:
    """For each item, how many earlier items are of its group."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks
