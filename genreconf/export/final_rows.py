"""From coded records to the rows of the final file."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.coding.levels import Level
from genreconf.columns import Column, Declared, Numbers, equals
from genreconf.errors import UserError
from genreconf.export.domains import Domains
from genreconf.home.exports import ExportedRow
from genreconf.home.folder import date_of
from genreconf.home.layout import KEPT
from genreconf.monitoring.samples import Audit
from genreconf.nightly.coding import CodedRecord
from genreconf.prediction.columns import AUTO, MODEL, REJECTED


class FinalColumns(Declared):
    """The columns of `coded.parquet`, which the kept ones follow."""

    id = Column(pa.string())
    date = Column(pa.string())
    code = Column(pa.string())
    decided_by = Column(pa.string())
    confidence = Column(pa.float64())
    model = Column(pa.string())


class FinalRow(FinalColumns, ExportedRow):
    """A row of the final file, with what the totals and the home need of it."""

    weight = Numbers(pa.float64(), 1.0)
    cell = Numbers(pa.int32())  # Its place in `Domains.cells`.
    suggestions = Column(pa.list_(pa.string()))
    is_rejected = Numbers(pa.bool_())
    earlier_code = Column(pa.string())  # Its code in the last export that had it, or null.
    audited_code = Column(pa.string())  # The auditor's code, if it is an audit of a model's row.


@dataclass(frozen=True)
class Finaliser:
    """The step from coded records to final rows.

    Attributes:
        audits: The audited records that would be the model's rows had nobody audited them.
        weight: The kept column of survey weights, which has been read as numbers.
        level: The level at which the published codes stop. The home keeps them as they were given.
    """

    audits: Audit
    kept: list[str]
    weight: str | None
    domains: Domains
    level: Level | None = None

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Finalise a batch."""
        records = CodedRecord(batch)
        rows = records.prediction
        is_coded, by_person = equals(rows.status, AUTO), np.asarray(records.person_code.is_valid())
        days, day_numbers = np.unique(records.day, return_inverse=True)
        code = pc.if_else(is_coded, rows.predicted, "")
        final = FinalRow.of(
            {
                FinalRow.id: records.id,
                FinalRow.date: pa.array(map(date_of, days.tolist()), pa.string()).take(day_numbers),
                FinalRow.code: code,
                FinalRow.decided_by: pc.if_else(is_coded, rows.decided_by, ""),
                FinalRow.confidence: pa.array(rows.confidence, mask=~is_coded),
                FinalRow.model: rows.model,
                FinalRow.position: records.position,
                FinalRow.key: records.key,
                FinalRow.exported_code: code,
                FinalRow.machine_code: pc.if_else(is_coded & ~by_person, code, None),
                FinalRow.machine: rows.decided_by,
                FinalRow.machine_confidence: rows.confidence,
                FinalRow.machine_model: rows.model,
                FinalRow.is_rejected: equals(rows.status, REJECTED),
                FinalRow.earlier_code: records.exported_code,
                FinalRow.audited_code: None,
                FinalRow.weight: 1.0,
                FinalRow.cell: self.domains.cell_numbers(batch),
                FinalRow.suggestions: rows.suggestions,
            }
        )
        audits = Audit(
            self.audits.batch.take(pc.index_in(pa.array(records.key), pa.array(self.audits.key)))
        )
        as_audited = {
            FinalRow.machine_code: audits.code,
            FinalRow.machine: MODEL,
            FinalRow.machine_confidence: audits.confidence,
            FinalRow.audited_code: audits.label,
        }
        final = final.overwritten(~equals(audits.code, ""), as_audited)
        if self.weight:
            final = final.with_columns({FinalRow.weight: self._weights(final, batch)})
        output = final.batch
        for name in self.kept:
            is_stored = KEPT + name in batch.schema.names
            values = batch[KEPT + name] if is_stored else pa.nulls(len(batch), pa.string())
            output = output.append_column(KEPT + name, values)
        return output

    def published(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The columns that users get. A kept column named like one of ours gets `kept_` first."""
        if self.level:
            rows = FinalRow(batch)
            batch = rows.with_columns({FinalRow.code: self.level.cut_all(rows.code)}).batch
        ours = FinalColumns.schema().names
        names = [f"kept_{name}" if name in ours else name for name in self.kept]
        return batch.select([*ours, *(KEPT + name for name in self.kept)]).rename_columns(
            ours + names
        )

    def _weights(self, final: FinalRow, batch: pa.RecordBatch) -> pa.Array:
        weights = np.asarray(batch[FinalRow.weight.name])
        if len(faulty := final.take(np.isnan(weights) & ~final.is_rejected)):
            raise UserError(
                f"Record {faulty.id[0]} of {faulty.date[0]} has no valid weight in "
                f"{self.weight!r}. Correct that inbox and run the date again, or export with "
                "--weight ''."
            )
        return pa.array(np.nan_to_num(weights))
