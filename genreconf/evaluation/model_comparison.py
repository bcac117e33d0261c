"""Compare trained models, two at a time, by what `predict` would give with their rules."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from typing import Any, Self

import pyarrow as pa

from genreconf.analysis.counting import or_no_answer
from genreconf.columns import equals
from genreconf.engines.base import Records
from genreconf.evaluation.paired import SIGNIFICANCE, Answered, PairedCounts
from genreconf.evaluation.results import Results
from genreconf.evaluation.shared_columns import Projection
from genreconf.prediction.columns import AUTO
from genreconf.prediction.predictor import Predictor
from genreconf.records import Record

_MOVES_SHOWN = 10
_MOVE_COLUMNS = pa.schema(
    dict.fromkeys(("old", "new", "class"), pa.string())
    | dict.fromkeys(
        ("true_count", "old_count", "new_count", "change", "gained", "lost"), pa.int64()
    )
)


@dataclass(frozen=True)
class TestedModel:
    """A model under test, with its name in the results and its view of the shared records."""

    name: str
    predictor: Predictor
    projection: Projection
    by: tuple[str, ...]  # The columns of the subgroups, in this model's order.


@dataclass
class _Pairs:
    """The counts of each pair of models, by their names."""

    counts: dict[tuple[str, str], PairedCounts] = field(
        default_factory=lambda: defaultdict(PairedCounts)
    )

    def merge(self, other: Self) -> Self:
        for names, counts in other.counts.items():
            self.counts[names].merge(counts)
        return self


def add_comparisons(results: Results, tested: list[TestedModel], records: Records) -> None:
    """Compare each model with each later one, and add the tables and metrics to the results."""
    pairs = records.reduce(_Pairs, partial(_count, tested))
    rows, described = [], []
    moves: list[dict[str, Any]] = []
    for (old, new), counts in pairs.counts.items():
        names = {"old": old, "new": new}
        row, moved = names | counts.metrics(), counts.moves()
        rows.append(row)
        moves += (names | move for move in moved)
        described.append(row | {"verdict": _verdict(row), "moves": moved[:_MOVES_SHOWN]})
    results.tables["model_comparison"] = pa.Table.from_pylist(rows)
    results.tables["code_changes"] = pa.Table.from_pylist(moves, _MOVE_COLUMNS)
    results.metrics["model_comparison"] = described


def _count(tested: list[TestedModel], pairs: _Pairs, batch: pa.RecordBatch) -> None:
    answers = {}
    for model in tested:
        rows = model.predictor.code(model.projection(batch)).rows
        answers[model.name] = Answered(or_no_answer(rows.predicted), equals(rows.status, AUTO))
    labels = Record(batch).label
    for old, new in combinations(answers, 2):
        pairs.counts[old, new].add(labels, answers[old], answers[new])


def _verdict(row: dict[str, Any]) -> str:
    if row["p_value"] >= SIGNIFICANCE:
        return "The difference in accuracy is within chance"
    return (
        f"{row['new']} is {'more' if row['difference'] > 0 else 'less'} accurate than {row['old']}"
    )
