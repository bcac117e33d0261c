"""Add up the final rows by cell and code. The sums are exact, so their order does not matter."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.counting import value_counts
from genreconf.arrays import Array
from genreconf.columns import equals
from genreconf.export.final_rows import FinalRow
from genreconf.export.levels import Levels
from genreconf.prediction.columns import MODEL
from genreconf.review.decisions import UNDECIDED

# About how often the true code of a wrong answer is the first, second, ... other suggestion.
_RANK_SHARES = np.array([0.4, 0.15, 0.08, 0.04])
_LEAST_DOUBT = 0.02  # Even the surest answers are sometimes wrong.

_EXACT = pa.decimal128(38, 12)
_KEYS = {"cell": pa.int32(), "code": pa.string(), "shared_depth": pa.int8()}
_AMOUNTS = "certain", "model", "model_squares", "doubt", "suggested"
_SCHEMA = pa.schema(_KEYS | dict.fromkeys(_AMOUNTS, _EXACT))
_PENDING_ROWS = 1 << 17


class Audit(NamedTuple):
    """An audited row, which the model would have coded had it not been audited."""

    date: str
    weight: float
    predicted: str
    true: str
    cell: int


@dataclass(frozen=True)
class Counts:
    """The input of the totals. Each array has an entry for each group of rows.

    Attributes:
        codes: The distinct codes, in order. `code` holds places in this list.
        certain: The weight of the rows that are not the model's.
        model: The weight of the model's rows, and `model_squares` the sum of their squared weights.
        doubt: How much of `model` is wrong, going by the model's confidence.
        suggested: How much of other codes' `doubt` belongs to this code, going by the suggestions.
        shared_depth: The depth down to which those other codes are in this code's class.
        unaudited: How many rows of each date are the model's.
    """

    codes: list[str]
    cell: Array
    code: Array
    shared_depth: Array
    certain: Array
    model: Array
    model_squares: Array
    doubt: Array
    suggested: Array
    unaudited: Counter[str]
    audits: list[Audit]


class CodeSums:
    """Gathers `Counts`. Its size depends on the cells, codes and audits, but not on the rows."""

    def __init__(self, levels: Levels) -> None:
        self._levels = levels
        self._tables = [_SCHEMA.empty_table()]
        self._unaudited = Counter[str]()
        self._audits: dict[int, Audit] = {}

    def add(self, rows: FinalRow) -> None:
        """Add some rows."""
        by_model = equals(rows.decided_by, MODEL)
        others, models = rows.take(~by_model), rows.take(by_model)
        doubts = models.weight * (1 - np.asarray(models.confidence.fill_null(0))).clip(
            _LEAST_DOUBT, 1
        )
        codes = pc.if_else(equals(others.code, ""), UNDECIDED, others.code)
        amounts = {"model": models.weight, "model_squares": models.weight**2, "doubt": doubts}
        self._extend(
            _sums(others.cell, codes, certain=others.weight),
            _sums(models.cell, models.code, **amounts),
            self._suggested(models, doubts),
        )
        self._unaudited += value_counts(models.date)
        audited = rows.take(np.asarray(rows.audited_code.is_valid()))
        audits = map(
            Audit,
            audited.date.to_pylist(),
            audited.weight.tolist(),
            audited.machine_code.to_pylist(),
            (code or UNDECIDED for code in audited.audited_code.to_pylist()),
            audited.cell.tolist(),
        )
        self._audits.update(zip(audited.key.tolist(), audits, strict=True))

    def merge(self, other: Self) -> Self:
        """Add the sums of other rows."""
        self._extend(*other._tables)
        self._unaudited += other._unaudited
        self._audits |= other._audits
        return self

    def counts(self) -> Counts:
        """The sums as floats, in a fixed order."""
        table = _add_up(pa.concat_tables(self._tables))
        table = table.sort_by([(key, "ascending") for key in _KEYS])
        audits = sorted(self._audits.values())
        audited_codes = (code for audit in audits for code in (audit.predicted, audit.true))
        codes = sorted({*pc.unique(table["code"]).to_pylist(), *audited_codes})
        return Counts(
            codes,
            cell=table["cell"].to_numpy(),
            code=pc.index_in(table["code"], pa.array(codes, pa.string())).to_numpy(),
            shared_depth=table["shared_depth"].to_numpy(),
            unaudited=self._unaudited,
            audits=audits,
            **{name: table[name].fill_null(0).cast("float64").to_numpy() for name in _AMOUNTS},
        )

    def _suggested(self, rows: FinalRow, doubts: Array) -> pa.Table:
        """Share each row's doubt among its suggestions, apart from the code that it was given."""
        parents = np.asarray(pc.list_parent_indices(rows.suggestions))
        suggestions = rows.suggestions.flatten()
        numbered = pa.concat_arrays([rows.code, suggestions]).dictionary_encode()
        given, suggested = np.split(np.asarray(numbered.indices), [len(rows)])
        others = np.flatnonzero(given[parents] != suggested)
        ranks = np.arange(len(others)) - np.searchsorted(parents[others], parents[others])
        others, ranks = others[ranks < len(_RANK_SHARES)], ranks[ranks < len(_RANK_SHARES)]
        parents, codes = parents[others], numbered.dictionary.to_pylist()
        return _sums(
            rows.cell[parents],
            suggestions.take(others),
            self._levels.shared_depths(codes, given[parents], suggested[others]),
            suggested=doubts[parents] * _RANK_SHARES[ranks],
        )

    def _extend(self, *tables: pa.Table) -> None:
        self._tables += tables
        if sum(map(len, self._tables[1:])) > max(len(self._tables[0]), _PENDING_ROWS):
            self._tables = [_add_up(pa.concat_tables(self._tables))]


def _sums(
    cells: Array, codes: pa.Array, shared_depths: Array | None = None, **amounts: Array
) -> pa.Table:
    depths = np.zeros(len(cells), np.int8) if shared_depths is None else shared_depths
    exact = {name: pa.array(values).cast(_EXACT, safe=False) for name, values in amounts.items()}
    sums = _add_up(pa.table({"cell": cells, "code": codes, "shared_depth": depths} | exact))
    return pa.concat_tables([_SCHEMA.empty_table(), sums], promote_options="default")


def _add_up(table: pa.Table) -> pa.Table:
    amounts = table.column_names[len(_KEYS) :]
    groups = table.group_by(list(_KEYS), use_threads=False)
    return groups.aggregate([(name, "sum") for name in amounts]).rename_columns(table.column_names)
