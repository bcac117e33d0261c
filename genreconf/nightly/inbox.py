"""Code a night's inbox, and write its predictions and sheets."""

import datetime
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.batches import whole
from genreconf.engines.base import Records
from genreconf.inputs.collection import open_collection, with_optional
from genreconf.inputs.documents.folder import PREVIEWS
from genreconf.nightly import sampling
from genreconf.nightly.alarms import Profile
from genreconf.nightly.coding import NightCoder, NightDecided, published_columns, working_columns
from genreconf.nightly.decisions import Decisions
from genreconf.nightly.home import Json
from genreconf.nightly.layout import EARLIER
from genreconf.nightly.log import RECORD, stack
from genreconf.nightly.nights import Attempt
from genreconf.nightly.setup import Setup
from genreconf.nightly.sheets import ReviewRows, Sheets
from genreconf.outputs.destination import Destination
from genreconf.outputs.rows import Rows, write_file
from genreconf.prediction.columns import STATUSES
from genreconf.prediction.outcome import Outcome
from genreconf.storage import tables
from genreconf.training.folds import in_memory

log = logging.getLogger(__name__)

PREDICTIONS = "predictions.parquet"


def code_inbox(
    setup: Setup, decisions: Decisions, attempt: Attempt, draft: Path, is_empty: bool
) -> Json:
    """Write the predictions, the sheets and the records behind them, and return the counts.

    With `--out`, the workers write all that grows with the inbox.
    """
    settings, night = setup.settings, setup.settings.night
    sheets, as_issued = Sheets(draft, setup.layout, attempt.run), _AsIssued.of(setup)
    own_records, review_records = attempt.sheet_records
    with _coded(setup, decisions, is_empty) as (coded, numbered):
        rows = Rows(partial(_Night, numbered, settings.keep, night.audit_size), published_columns)
        if settings.out:
            found = Destination.internal(attempt.folder / PREDICTIONS, as_parts=True).write(
                coded, rows
            )
        else:
            found = write_file(draft / PREDICTIONS, coded, rows)
        waiting = coded.map(working_columns).map(sampling.waiting)
        looks = sampling.commonest_looks(waiting, found.waiting, night.review_rows)
        review = ReviewRows.of(sheets, _for_ruling(setup, decisions), looks, night.review_rows)
        firsts = Destination.internal(review_records, as_parts=bool(settings.out)).write(
            waiting.map(review.new), Rows(sampling.FirstOfEachRow, as_issued)
        )
    sheets.write_review(review, firsts.records, setup.title_of)
    audit = sheets.write_audit(found.audit.records)
    tables.write_file(own_records, [as_issued(whole(stack([pa.table(review.reopened), audit])))])
    outcome = found.outcome
    return {
        "rows_read": outcome.read_stats.read,
        "counts": {status: outcome.statuses[status] for status in STATUSES},
        "reasons": dict(sorted(outcome.reasons.items())),
        "repeated_ids": outcome.read_stats.report()["repeated_ids"],
        "keep": [one for one in settings.keep if one != settings.weight or one in found.filled],
        "review_rows": len(review.counts),
        "review_rows_left_out": review.left_out,
        "audit_rows": len(audit),
        "profile": asdict(found.profile),
    }


@contextmanager
def _coded(setup: Setup, decisions: Decisions, is_empty: bool) -> Iterator[tuple[Records, bool]]:
    """What a `NightCoder` makes of the inbox, and whether its records are just numbered."""
    if is_empty:
        yield in_memory(_step(setup, decisions, numbered=True)(setup.layout.columns.empty())), True
        return
    columns = with_optional(setup.layout.columns, PREVIEWS)
    with open_collection(setup.settings, columns, setup.predictor.model.reading) as collection:
        log.info("Coding the records")
        step = _step(setup, decisions, collection.numbered)
        yield collection.records.map(step).cache(), collection.numbered


def _step(setup: Setup, decisions: Decisions, numbered: bool) -> NightCoder:
    settings, decided = setup.settings, NightDecided.of(decisions, setup.layout, numbered)
    return NightCoder(
        setup.predictor,
        setup.layout,
        numbered,
        decided,
        setup.least_confidence or float("nan"),
        decisions.reopened.select(["key", "reason"]),
        seed=settings.seed + datetime.date.fromisoformat(settings.day).toordinal(),
    )


class _Night:
    """What the manifest, the alarms and the audit sheet need of the coded records."""

    def __init__(self, numbered: bool, keep: tuple[str, ...], audit_size: int) -> None:
        self._keep = keep
        self.outcome, self.profile = Outcome(numbered), Profile()
        self.audit = sampling.AuditSample(audit_size)
        self.filled: set[str] = set()  # The kept columns with values. An inbox may lack weights.

    @property
    def waiting(self) -> int:
        """At most so many records need a person."""
        return self.outcome.statuses["review"] + self.outcome.statuses["partial"]

    def add(self, batch: pa.RecordBatch) -> None:
        self.outcome.add(batch)
        self.profile.add(working := working_columns(batch))
        self.audit.add(working)
        self.filled.update(name for name in self._keep if batch[name].null_count < len(batch))

    def merge(self, other: Self) -> Self:
        self.outcome.merge(other.outcome)
        self.profile.merge(other.profile)
        self.audit.merge(other.audit)
        self.filled |= other.filled
        return self


@dataclass(frozen=True)
class _AsIssued:
    """The step to what a home keeps of the records on a sheet: these columns and `constants`."""

    names: list[str]
    constants: Json

    @classmethod
    def of(cls, setup: Setup) -> Self:
        model, target = setup.predictor.model, setup.settings.target
        constants = {"model": model.hash, "target": target, "edition": setup.codes.edition}
        return cls([*RECORD.names, *setup.layout.schema.names, *PREVIEWS], constants)

    def __call__(self, records: pa.RecordBatch) -> pa.RecordBatch:
        records = records.append_column("was_auto", pc.equal(records["status"], "auto"))
        for name, value in self.constants.items():
            records = records.append_column(name, pa.repeat(value, len(records)))
        return _select(records, self.names)


def _for_ruling(setup: Setup, decisions: Decisions) -> pa.RecordBatch:
    """The reopened records. What is entered for them overrules all that the log has by now."""
    names = [*setup.layout.schema.names, *PREVIEWS, "key", "reason", "suggestions", EARLIER]
    records = _select(decisions.reopened, names)
    return records.append_column("overrules", pa.repeat(decisions.log.position, len(records)))


def _select(rows: pa.RecordBatch, names: list[str]) -> pa.RecordBatch:
    """Those of the columns that the rows have, each once."""
    return rows.select([name for name in dict.fromkeys(names) if name in rows.schema.names])
