"""How often each rule decides a labelled record, and how often it is right."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.coding.rules import CONFLICT, REVIEW, Rules
from genreconf.records import Record

_WORST_SHOWN = 5


class RuleScores:
    """Counts hits and correct hits. A record is a hit only of the rule that decides it."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._hits = np.zeros(len(rules.rows), np.int64)
        self._right = np.zeros(len(rules.rows), np.int64)
        self._records = self._conflicts = 0

    def add(self, batch: pa.RecordBatch) -> None:
        """Apply the rules to more records."""
        chosen = self._rules.deciding(batch)
        is_hit = chosen >= 0
        rules = chosen[is_hit]
        is_right = pc.equal(self._rules.codes.take(rules), Record(batch).label.filter(is_hit))
        np.add.at(self._hits, rules, 1)
        np.add.at(self._right, rules[np.asarray(is_right)], 1)
        self._records += len(batch)
        self._conflicts += int((chosen == CONFLICT).sum())

    def merge(self, other: Self) -> Self:
        """Add the counts of other records."""
        self._hits += other._hits
        self._right += other._right
        self._records += other._records
        self._conflicts += other._conflicts
        return self

    def table(self) -> pa.Table:
        """A row for each rule, in the order of their file. A `review` rule has no accuracy."""
        rules, sends = self._rules, np.asarray(pc.equal(self._rules.codes, REVIEW))
        described = [
            pc.if_else(pc.equal(cells, ""), "", pc.binary_join_element_wise(name, cells, " = "))
            for name, cells in rules.conditions.items()
        ]
        listed = zip(*(column.to_pylist() for column in described), strict=True)
        conditions = ["; ".join(filter(None, cells)) for cells in listed] or [""] * len(rules.rows)
        accuracy = self._right / np.maximum(self._hits, 1)
        columns = {
            "row": rules.rows,
            "text": rules.texts,
            "conditions": conditions,
            "code": rules.codes,
            "hits": self._hits,
            "right": pa.array(self._right, mask=sends),
            "accuracy": pa.array(accuracy, mask=sends | (self._hits == 0)),
        }
        return pa.table(columns)

    def metrics(self) -> dict[str, Any]:
        """The totals, and the rules that are wrong most often."""
        table = self.table()
        coding = table.filter(table["right"].is_valid())
        wrong = np.asarray(coding["hits"]) - np.asarray(coding["right"])
        worst = np.argsort(-wrong, kind="stable")[: min(_WORST_SHOWN, np.count_nonzero(wrong))]
        coded = int(np.asarray(coding["hits"]).sum())
        return {
            "rules": len(table),
            "rules_without_hits": int((self._hits == 0).sum()),
            "records": self._records,
            "coded": coded,
            "accuracy": (coded - int(wrong.sum())) / coded if coded else None,
            "sent_to_review": int(self._hits.sum()) - coded,
            "conflicts": self._conflicts,
            "worst": coding.take(worst).to_pylist(),
        }


def describe_rules(metrics: dict[str, Any]) -> Iterator[str]:
    """`RuleScores.metrics` in words."""
    right = f", {metrics['accuracy']:.1%} of them right" if metrics["coded"] else ""
    yield (
        f"Rules coded {metrics['coded']:,} of {metrics['records']:,} records{right}, and sent "
        f"{metrics['sent_to_review'] + metrics['conflicts']:,} to review "
        f"({metrics['conflicts']:,} because rules disagree). "
        f"{metrics['rules_without_hits']:,} of {metrics['rules']:,} rules had no hit."
    )
    for rule in metrics["worst"]:
        yield (
            f"  Row {rule['row']:,} ({rule['text']!r} gives {rule['code']}) was wrong in "
            f"{rule['hits'] - rule['right']:,} of {rule['hits']:,}."
        )
