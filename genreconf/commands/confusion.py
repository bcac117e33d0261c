"""`confusion`: the paper's tables from any classifier's predictions or counts."""

import math
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.confusion import add_up
from genreconf.analysis.counting import PairCounts, or_no_answer
from genreconf.commands.printed_results import summary
from genreconf.engines.base import Records
from genreconf.errors import UserError
from genreconf.evaluation.results import Results, describe_run, results_folder
from genreconf.inputs.codebook import codebook_of
from genreconf.inputs.collection import open_collection
from genreconf.inputs.read_stats import ReadStats
from genreconf.inputs.records import ColumnMapping
from genreconf.records import Record
from genreconf.settings import Settings

UNNAMED = "classifier"

MOST_COUNTED = 2**53  # Up to here a float holds every whole number.

_MILLION = 10**6
_TOTAL = r"(?i)^(grand |sub-? ?)?(totals?|totaa?l[et]?|sum(me|ma)?|all|(ins)?gesamt|ensemble):?$"
_ROUNDING = 1e-3  # How far off a total of rounded counts may be, as a share of it.

__all__ = ["confusion", "summary"]


def confusion(settings: Settings) -> Results:
    """Count the predictions, and write the tables and the report."""
    settings.require("inputs", "out")
    out = results_folder(str(settings.out))
    codebook = codebook_of(settings)
    with open_collection(settings, confusion_columns(settings)) as collection:
        counts, report = count_answers(collection.records)
    results = Results.of(counts, settings.parts, codebook)
    results.metrics["records"] = report
    results.metrics["run"] = describe_run(settings, "confusion")
    with out.draft() as draft:
        results.write(draft)
    return results


def confusion_columns(settings: Settings) -> ColumnMapping:
    """The columns of labels, predictions, classifiers and counts."""
    named = {role: getattr(settings, role) for role in ("predicted", "classifier", "count")}
    return ColumnMapping(
        {Record.label.name: settings.label or "label"}
        | {role: name for role, name in named.items() if name}
    )


def count_answers(records: Records) -> tuple[pa.Table, dict[str, object]]:
    """Counts of `classifier`, `true` and `predicted`, and what became of the rows."""
    tally = records.reduce(_ExactCounts)
    if tally.total > MOST_COUNTED:
        raise UserError(f"The counts add up to over {MOST_COUNTED:,}. Divide them by a million.")
    counts = tally.counts()
    if not len(counts):
        raise UserError("No row has a true label and a count above zero. Check --label.")
    totals = []
    for side in ("true", "predicted") if tally.has_counts else ():
        counts, removed = _without_totals(counts, side)
        totals += removed
    names = (
        counts["classifier"] if "classifier" in counts.column_names else pa.repeat("", len(counts))
    )
    columns = {
        "classifier": pc.if_else(pc.equal(names, ""), UNNAMED, names),
        "true": counts["true"],
        "predicted": or_no_answer(counts["predicted"].combine_chunks()),
        "count": counts["count"],
    }
    used = tally.read_stats.read - tally.read_stats.rejected.total() - tally.unlabelled
    report = tally.read_stats.report() | {"used": used, "without_label_or_weight": tally.unlabelled}
    return pa.table(columns), report | ({"totals": sorted(set(totals))} if totals else {})


def _without_totals(counts: pa.Table, side: str) -> tuple[pa.Table, list[str]]:
    """The counts without the classes on one side that only sum up others, and their names.

    Such a class is named like a total, and is the sum of the rest or has no predictions at all.
    """
    is_named = pc.match_substring_regex(counts[side], _TOTAL)
    rest = pc.sum(counts["count"].filter(pc.invert(is_named))).as_py()
    totals = []
    for name in pc.unique(counts[side].filter(is_named)).to_pylist() if rest else ():
        class_counts = counts.filter(pc.equal(counts[side], name))
        is_sum = math.isclose(pc.sum(class_counts["count"]).as_py(), rest, rel_tol=_ROUNDING)
        if is_sum or set(class_counts["predicted"].to_pylist()) == {""}:
            totals.append(name)
    return counts.filter(pc.invert(pc.is_in(counts[side], pa.array(totals, pa.string())))), totals


class _ExactCounts:
    """Counts may be weights. Their whole parts and their millionths are each summed exactly."""

    def __init__(self) -> None:
        self.read_stats = ReadStats(numbered=True)
        self.unlabelled = 0
        self.total = 0.0
        self.has_counts = False
        self._wholes, self._millionths = PairCounts(), PairCounts()

    def add(self, batch: pa.RecordBatch) -> None:
        self.read_stats.add(batch)
        records = Record(batch)
        is_readable = records.reason.is_null()
        is_usable = pc.and_(is_readable, pc.not_equal(records.label, ""))
        self.unlabelled += is_readable.true_count - is_usable.true_count
        records = records if is_usable.true_count == len(batch) else Record(batch.filter(is_usable))
        self.has_counts = records.has(Record.count)
        counts = np.asarray(records.count) if self.has_counts else np.ones(len(records))
        self.total += counts.sum()
        keys = pa.table(records.without(Record.reason, Record.count).batch)
        keys = keys.rename_columns({Record.label.name: "true"})
        wholes = counts.astype(np.int64)
        self._wholes.add(keys.append_column("count", [wholes]))
        millionths = ((counts - wholes) * _MILLION).round().astype(np.int64)
        fractions = keys.append_column("count", [millionths])
        self._millionths.add(fractions if millionths.any() else fractions[:0])

    def merge(self, other: Self) -> Self:
        self.read_stats.merge(other.read_stats)
        self._wholes.merge(other._wholes)
        self._millionths.merge(other._millionths)
        self.unlabelled += other.unlabelled
        self.total += other.total
        return self

    def counts(self) -> pa.Table:
        """One row for each combination. The counts are integers if they are all whole."""
        wholes, millionths = self._wholes.table(), self._millionths.table()
        fractions = np.asarray(millionths["count"]) / _MILLION
        counts = np.append(wholes["count"], fractions)
        keys = pa.concat_tables([wholes, millionths]).drop_columns("count")
        is_whole = not (fractions % 1).any()
        return add_up(
            keys.append_column("count", [counts.astype(np.int64) if is_whole else counts])
        )
