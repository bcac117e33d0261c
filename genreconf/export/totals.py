"""Totals by class and domain, corrected for the model's errors, with 95% intervals.

The codes of people and rules are taken as true, so only the model's rows are corrected. That is
done once, for each code in each cell. Every total is a sum of these estimates, so all add up.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.export.correction import Audited, Correction
from genreconf.export.counts import Audit, Counts
from genreconf.export.domains import Domains, Margin
from genreconf.export.levels import Levels
from genreconf.review.decisions import UNDECIDED

FEWEST_AUDITS = 10  # A night with fewer is corrected by the audits of all nights together.

_COLUMNS = "level", "class", "coded", "estimate", "low", "high"
_DECIMALS = 4
_MOST_RAKINGS, _RAKING_TOLERANCE = 1000, 1e-12


def totals(counts: Counts, levels: Levels, domains: Domains) -> pa.Table:
    """The rows of `totals.csv`. If the model coded rows but none is audited, the ends are empty."""
    margins, audits = (
        list(domains.margins()),
        _Audits.of(counts.audits, counts.codes, counts.unaudited),
    )
    overall, cells = (
        _Table(counts, audits, levels, levels.code_depth, margins[n]) for n in (0, -1)
    )
    estimates = _raked(cells.correction.estimate(), overall.correction.estimate()[0])
    pieces = []
    for margin in margins:
        for level, depth in levels.depths:
            table = _Table(counts, audits, levels, depth, margin)
            _, class_of_code = levels.classes(cells.classes[0], depth)
            estimate = table.add_up(margin.domain_of_cell[:, None], class_of_code, estimates)
            pieces.append(table.rows(level, estimate, domains))
    return pa.concat_tables(pieces)


@dataclass(frozen=True)
class _Audits:
    """The audits as arrays, with codes as places in `Counts.codes`.

    Attributes:
        rows: How many of the model's rows each audit stands for.
    """

    cell: Array
    predicted: Array
    true: Array
    weight: Array
    rows: Array

    @classmethod
    def of(cls, audits: list[Audit], codes: list[str], unaudited: Counter[str]) -> "_Audits":
        places = {code: place for place, code in enumerate(codes)}
        sizes = Counter(audit.date for audit in audits)
        rates = {date: unaudited[date] / n for date, n in sizes.items() if n >= FEWEST_AUDITS}
        others = sum(rows for date, rows in unaudited.items() if date not in rates)
        return cls(
            np.array([audit.cell for audit in audits], int),
            np.array([places[audit.predicted] for audit in audits], int),
            np.array([places[audit.true] for audit in audits], int),
            np.array([audit.weight for audit in audits], float),
            np.array([rates.get(audit.date, 0) + others / len(audits) for audit in audits], float),
        )


@dataclass(frozen=True)
class _Table:
    """The classes of one level in the domains of one margin. Arrays are domains x classes."""

    counts: Counts
    audits: _Audits
    levels: Levels
    depth: int
    margin: Margin

    @cached_property
    def classes(self) -> tuple[list[str], Array]:
        """The names of the classes, and the place of each code's class."""
        return self.levels.classes(self.counts.codes, self.depth)

    def add_up(self, domains: Array, classes: Array, amounts: Array) -> Array:
        """Sum amounts that each have a domain and a class."""
        height, width = self.margin.domain_of_cell.max() + 1, len(self.classes[0])
        sums = np.bincount((domains * width + classes).ravel(), amounts.ravel(), height * width)
        return sums.reshape(height, width).astype(float)

    @cached_property
    def correction(self) -> Correction:
        """An error that stays within a class of this level is no error here."""
        counts, audits, (names, class_of_code) = self.counts, self.audits, self.classes
        model, squares = self._summed(counts.model), self._summed(counts.model_squares)
        stays = counts.shared_depth >= self.depth
        row_weight = squares.sum(axis=1) / model.sum(axis=1).clip(1e-300)

        predicted, true = class_of_code[audits.predicted], class_of_code[audits.true]
        moved = audits.weight * audits.rows * (predicted != true)
        domains = self.margin.domain_of_cell[audits.cell]
        gains, losses = (
            Audited(self.add_up(domains, classes, moved), self.add_up(domains, classes, moved**2))
            for classes in (true, predicted)
        )
        return Correction(
            model,
            doubt=self._summed(counts.doubt - counts.suggested * stays).clip(0),
            suggested=self._summed(counts.suggested * ~stays),
            sizes=self._summed(counts.model + counts.certain),
            can_gain=(np.array(names) != UNDECIDED) | gains.moved.any(axis=0),
            row_weight=np.where(row_weight > 0, row_weight, 1)[:, None],
            rows_per_audit=(audits.rows**2).sum() / audits.rows.sum() if audits.rows.any() else 1,
            gains=gains,
            losses=losses,
        )

    def rows(self, level: str, estimate: Array, domains: Domains) -> pa.Table:
        """The table's rows, given the estimate of the model's rows, which the interval includes."""
        certain, names = self._summed(self.counts.certain), self.classes[0]
        columns = {"level": pa.repeat(level, certain.size)}
        columns["class"] = pa.array(names).take(np.tile(np.arange(len(names)), len(certain)))
        for name in domains.columns:
            values = self.margin.values.get(name, np.full(len(certain), ""))
            column = pa.array(values, pa.string()).take(np.arange(certain.size) // len(names))
            columns[f"kept_{name}" if name in _COLUMNS else name] = column

        def with_certain(amounts: Array) -> pa.Array:
            return pa.array((certain + amounts).round(_DECIMALS).ravel())

        columns["coded"] = with_certain(self.correction.model)
        columns["estimate"] = with_certain(estimate)
        if self.counts.unaudited.total() and not self.counts.audits:
            columns["low"] = columns["high"] = pa.nulls(certain.size, pa.float64())
        else:
            low, high = self.correction.interval()
            columns["low"] = with_certain(np.minimum(low, estimate))
            columns["high"] = with_certain(np.maximum(high, estimate))
        return pa.table(columns)

    def _summed(self, amounts: Array) -> Array:
        """Sum one of the arrays of `Counts`."""
        counts = self.counts
        domains, classes = self.margin.domain_of_cell[counts.cell], self.classes[1][counts.code]
        return self.add_up(domains, classes, amounts)


def _raked(cells: Array, overall: Array) -> Array:
    """Scale cells x codes so that each code has its `overall` total, and each cell keeps its own.

    This is iterative proportional fitting. It passes on to the cells what all audits together show.
    """
    cell_totals, scaled = cells.sum(axis=1), cells.copy()
    for _ in range(_MOST_RAKINGS):
        sums = scaled.sum(axis=0)
        if abs(sums - overall).max() <= _RAKING_TOLERANCE * overall.sum():
            break
        scaled *= np.divide(overall, sums, out=np.ones_like(sums), where=sums > 0)
        scaled *= (cell_totals / scaled.sum(axis=1).clip(1e-300))[:, None]
    return scaled
