"""`confusion`: the paper's tables from any classifier's predictions or counts."""

from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.counting import PairCounts, or_no_answer
from genreconf.commands.printed_results import summary
from genreconf.engines.base import Records
from genreconf.errors import UserError
from genreconf.evaluation.results import Results, check_results_folder, describe_run
from genreconf.inputs.codebook import codebook_of
from genreconf.inputs.collection import open_collection
from genreconf.inputs.read_stats import ReadStats
from genreconf.inputs.records import Columns
from genreconf.locations import Location
from genreconf.settings import Settings

UNNAMED = "classifier"

_COUNT_UNIT = 10**6  # Counts may be weights, and are summed exactly in whole millionths.

__all__ = ["confusion", "summary"]


def confusion(settings: Settings) -> Results:
    """The command."""
    settings.require("inputs", "out")
    out = Location.of(str(settings.out))
    check_results_folder(out)
    codebook = codebook_of(settings)
    with open_collection(settings, confusion_columns(settings)) as collection:
        counts, report = count_answers(collection.records)
    results = Results.of(counts, settings.parts, codebook)
    results.metrics["records"] = report
    results.metrics["run"] = describe_run(settings, "confusion")
    results.publish(out)
    return results


def confusion_columns(settings: Settings) -> Columns:
    """The columns of labels, predictions, classifiers and counts."""
    named = {role: getattr(settings, role) for role in ("predicted", "classifier", "count")}
    return Columns(
        {"label": settings.label or "label"} | {role: name for role, name in named.items() if name}
    )


def count_answers(records: Records) -> tuple[pa.Table, dict[str, object]]:
    """Counts of `classifier`, `true` and `predicted`, and what became of the rows."""
    tally = records.reduce(_Tally)
    counts = tally.counts.table()
    if not len(counts):
        raise UserError("No row has a true label and a count above zero. Check --label.")
    units = counts["count"].to_numpy()
    is_whole = not (units % _COUNT_UNIT).any()
    names = (
        counts["classifier"] if "classifier" in counts.column_names else pa.repeat("", len(counts))
    )
    columns = {
        "classifier": pc.if_else(pc.equal(names, ""), UNNAMED, names),
        "true": counts["true"],
        "predicted": or_no_answer(counts["predicted"].combine_chunks()),
        "count": units // _COUNT_UNIT if is_whole else units / _COUNT_UNIT,
    }
    used = tally.read_stats.read - tally.read_stats.rejected.total() - tally.unlabelled
    report = tally.read_stats.report() | {"used": used, "without_label_or_weight": tally.unlabelled}
    return pa.table(columns), report


class _Tally:
    def __init__(self) -> None:
        self.read_stats = ReadStats(numbered=True)
        self.counts = PairCounts()
        self.unlabelled = 0

    def add(self, batch: pa.RecordBatch) -> None:
        self.read_stats.add(batch)
        sound = batch["reason"].is_null()
        good = pc.and_(sound, pc.not_equal(batch["label"], ""))
        self.unlabelled += sound.true_count - good.true_count
        batch = batch if good.true_count == len(batch) else batch.filter(good)
        counts = (
            np.asarray(batch["count"]) if "count" in batch.schema.names else np.ones(len(batch))
        )
        table = pa.table(batch).drop_columns("reason").rename_columns({"label": "true"})
        keys = [name for name in table.column_names if name != "count"]
        units = (counts * _COUNT_UNIT).round().astype(np.int64)
        self.counts.add(table.select(keys).append_column("count", [units]))

    def merge(self, other: Self) -> Self:
        self.read_stats.merge(other.read_stats)
        self.counts.merge(other.counts)
        self.unlabelled += other.unlabelled
        return self
