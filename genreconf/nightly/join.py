"""Read what nights published, and join it with the decisions made since."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.coding.crosswalk import sole_successors
from genreconf.errors import UserError
from genreconf.nightly.codes import Codes
from genreconf.nightly.coding import KEY
from genreconf.nightly.decisions import Decisions
from genreconf.nightly.home import Home, Json
from genreconf.nightly.predictions import RowGroup, row_groups
from genreconf.prediction.columns import MODEL, PERSON

_COLUMNS = ("id", "date", "code", "decided_by", "confidence", "model")
_PUBLISHED = ("id", "predicted", "confidence", "status", "model", "decided_by", KEY)


@dataclass(frozen=True)
class Split:
    """One row group of a night's predictions, with its codes carried into the edition in force."""

    rows: RowGroup
    date: str
    kept: list[str]
    weight: str | None
    codes: Codes
    version: str  # Of the crosswalk under which the night was published.
    cheap: ClassVar[bool] = True

    @property
    def size(self) -> int:
        """About how many bytes it has."""
        return self.rows.size

    def batches(self) -> Iterator[pa.RecordBatch]:
        """At least one batch."""
        return map(self._dated, self.rows.batches([*_PUBLISHED, *self.kept]))

    def _dated(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = {name: batch[name] for name in _PUBLISHED}
        successors = partial(self.codes.successors, version=self.version)
        columns["predicted"] = sole_successors(batch["predicted"], successors)
        columns["date"] = pa.repeat(self.date, len(batch))
        for place, name in enumerate(self.kept):
            missing = pa.nulls(len(batch), pa.string())
            columns[f"keep{place}"] = batch[name] if name in batch.schema.names else missing
        columns["reason"] = pa.nulls(len(batch), pa.string())  # As in records, for bad weights.
        columns["weight"] = pa.repeat(1.0, len(batch))
        if self.weight:
            columns["weight"] = columns[f"keep{self.kept.index(self.weight)}"]
        return pa.record_batch(columns)


def splits_of(
    home: Home, night: Json, kept: list[str], weight: str | None, codes: Codes
) -> list[Split]:
    """The pieces of a night's predictions."""
    return [
        Split(one, night["date"], kept, weight, codes, night["edition"])
        for one in row_groups(home, night)
    ]


def row_names(dates: pa.Array, ids: pa.Array, keys: pa.Array) -> pa.Array:
    """Names by which audits find the very rows that they were drawn from."""
    return pc.binary_join_element_wise(dates, ids.fill_null(""), keys.cast(pa.string()), " ")


@dataclass(frozen=True)
class Join:
    """The step from published rows to final ones, with what the totals need in a last column.

    Attributes:
        keys: The records that have an entry in the log. The next three are about these.
        codes: The standing decision, or null.
        is_reopened: Whether it waits for a person, whatever was published.
        is_audited: Whether an audit drew it.
        sample: The `row_names` of the audits that correct the totals.
    """

    keys: pa.Array
    codes: pa.Array
    is_reopened: pa.Array
    is_audited: pa.Array
    sample: pa.Array
    kept: list[str]

    @classmethod
    def of(
        cls,
        decisions: Decisions,
        audits: dict[str, tuple[str, str]],
        kept: list[str],
    ) -> "Join":
        """From the decisions, and the audits by their `row_names`."""
        keys, standing = pc.unique(decisions.log.entries["key"]), decisions.standing
        codes = standing["label"].take(pc.index_in(keys, standing["key"]))
        flags = (pc.is_in(keys, one["key"]) for one in (decisions.reopened, decisions.audits()))
        sample = pa.array(audits, pa.string())
        return cls(keys.view(pa.int64()), codes, next(flags), next(flags), sample, kept)

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Join a batch."""
        is_rejected = pc.equal(batch["status"], "rejected")
        if len(unweighted := batch.filter(pc.and_not(batch["reason"].is_valid(), is_rejected))):
            raise UserError(
                f"Record {unweighted['id'][0]} of {unweighted['date'][0]} has no number as its "
                "weight. Mend the inbox and run that date again, or export with --weight ''."
            )
        places = pc.if_else(is_rejected, None, pc.index_in(batch[KEY], self.keys))
        decided = self.codes.take(places)
        by_person = decided.is_valid()
        was_person = pc.and_(pc.equal(batch["decided_by"], PERSON), places.is_valid())
        is_void = pc.or_(self.is_reopened.take(places).fill_null(False), was_person)
        own = pc.if_else(pc.equal(batch["status"], "auto"), batch["predicted"], None)
        code = pc.coalesce(decided, pc.if_else(is_void, None, own))
        decided_by = pc.if_else(by_person, PERSON, batch["decided_by"])
        confidence = pc.if_else(by_person, 1.0, batch["confidence"])
        columns = {
            "id": batch["id"],
            "date": batch["date"],
            "code": code.fill_null(""),
            "decided_by": pc.if_else(code.is_valid(), decided_by, ""),
            "confidence": pc.if_else(code.is_valid(), confidence, None),
            "model": batch["model"],
        }
        for place, name in enumerate(self.kept):
            columns[f"kept_{name}" if name in _COLUMNS else name] = batch[f"keep{place}"]

        # Audits stand for the model's rows that nobody has seen. A row that took its code from
        # the audit of an equal record is one of them, or that audit would count twice.
        in_sample = pc.index_in(row_names(batch["date"], batch["id"], batch[KEY]), self.sample)
        is_unseen = pc.or_(
            pc.invert(pc.or_(by_person, is_void)), self.is_audited.take(places).fill_null(False)
        )
        is_model = pc.and_(pc.equal(batch["decided_by"], MODEL), own.is_valid())
        is_machine = pc.and_(pc.and_(is_model, is_unseen), in_sample.is_null())
        working = {
            "machine": pc.if_else(is_machine, own, None),
            "audit": self.sample.take(in_sample),
            "weight": batch["weight"],
            "is_rejected": is_rejected,
        }
        return pa.record_batch(columns | {"_working": pa.record_batch(working).to_struct_array()})
