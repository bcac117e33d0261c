"""Code a night's inbox, and write its predictions and sheets."""

import datetime
import logging
import tempfile
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.evaluation.outcome import Outcome
from genreconf.inputs.collection import open_collection, with_optional
from genreconf.inputs.documents.folder import PREVIEWS
from genreconf.model.coder import STATUSES
from genreconf.nightly.alarms import Profile
from genreconf.nightly.coding import NightCoder, NightDecided, split_coded
from genreconf.nightly.decisions import Decisions
from genreconf.nightly.home import Json
from genreconf.nightly.layout import EARLIER
from genreconf.nightly.log import RECORD, stack
from genreconf.nightly.setup import Setup
from genreconf.nightly.sheets import Sheets
from genreconf.storage import tables

log = logging.getLogger(__name__)

PREDICTIONS = "predictions.parquet"


def code_inbox(
    setup: Setup, decisions: Decisions, run: str, folder: Path, is_empty: bool
) -> tuple[Json, pa.Table]:
    """Returns the manifest's counts, and the records behind the sheets."""
    settings, layout, model = setup.settings, setup.layout, setup.predictor.model
    with tempfile.TemporaryDirectory() as scratch:
        sheets = Sheets(Path(scratch, "spool"), layout, run, settings.night.audit_size)
        writer = _Writer(folder / PREDICTIONS, sheets, settings.keep)
        if is_empty:
            step = _step(setup, decisions, numbered=True)
            outcome = writer.write([step(layout.columns.empty())], numbered=True)
        else:
            columns = with_optional(layout.columns, PREVIEWS)
            with open_collection(settings, columns, model.reading) as collection:
                log.info("Coding the records")
                coded = collection.records.map(_step(setup, decisions, collection.numbered))
                outcome = writer.write(coded.batches(), collection.numbered)
        review, rows, left_out = sheets.write_review(
            folder, _for_ruling(setup, decisions), settings.night.review_rows, setup.title_of
        )
        audit = sheets.write_audit(folder)
    counts = {
        "rows_read": outcome.read_stats.read,
        "counts": {status: outcome.statuses[status] for status in STATUSES},
        "reasons": dict(sorted(outcome.reasons.items())),
        "repeated_ids": outcome.read_stats.report()["repeated_ids"],
        "keep": [one for one in settings.keep if one != settings.weight or one in writer.filled],
        "review_rows": rows,
        "review_rows_left_out": left_out,
        "audit_rows": len(audit),
        "profile": asdict(writer.profile),
    }
    records = stack([review, audit])
    records = records.append_column("was_auto", pc.equal(records["status"], "auto"))
    night = {"model": model.hash, "target": settings.target, "edition": setup.codes.edition}
    for name, value in night.items():
        records = records.append_column(name, pa.repeat(value, len(records)))
    return counts, _select(records, [*RECORD.names, *layout.schema.names, *PREVIEWS])


class _Writer:
    """Writes the predictions, and notes what sheets and alarms need as they pass."""

    def __init__(self, path: Path, sheets: Sheets, keep: tuple[str, ...]) -> None:
        self._path, self._sheets, self._keep = path, sheets, keep
        self.profile = Profile()
        self.filled: set[str] = set()  # The kept columns with values. An inbox may lack weights.

    def write(self, batches: Iterable[pa.RecordBatch], numbered: bool) -> Outcome:
        outcome = Outcome(numbered)
        tables.write(self._path, outcome.counted(map(self._note, batches)))
        return outcome

    def _note(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        public, working = split_coded(batch)
        self._sheets.add(working)
        self.profile.add(working)
        self.filled.update(name for name in self._keep if public[name].null_count < len(public))
        return public


def _step(setup: Setup, decisions: Decisions, numbered: bool) -> NightCoder:
    settings, decided = setup.settings, NightDecided.of(decisions, setup.layout, numbered)
    return NightCoder(
        replace(setup.predictor, decided=decided),
        setup.layout,
        numbered,
        decisions.reopened.select(["key", "reason"]),
        seed=settings.seed + datetime.date.fromisoformat(settings.day).toordinal(),
    )


def _for_ruling(setup: Setup, decisions: Decisions) -> pa.RecordBatch:
    """The reopened records. What is entered for them overrules all that the log has by now."""
    names = [*setup.layout.schema.names, *PREVIEWS, "key", "reason", "suggestions", EARLIER]
    records = _select(decisions.reopened, names)
    return records.append_column("overrules", pa.repeat(decisions.log.position, len(records)))


def _select(rows: tables.Rows, names: list[str]) -> tables.Rows:
    """Those of the columns that the rows have, each once."""
    return rows.select([name for name in dict.fromkeys(names) if name in rows.schema.names])
