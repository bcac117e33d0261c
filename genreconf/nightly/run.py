"""`nightly`: one night, from taking in decisions to publishing the manifest."""

import datetime
import json
import logging
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf import __version__
from genreconf.analysis.counting import value_counts
from genreconf.errors import UserError
from genreconf.evaluation.outcome import Outcome
from genreconf.evaluation.results import REPORT
from genreconf.inputs.collection import SPARK_TABLE, open_collection, start_engine
from genreconf.locations import Location
from genreconf.model.coder import STATUSES
from genreconf.model.model import Model
from genreconf.nightly import alarms, provenance, report
from genreconf.nightly.coding import NightCoder, NightDecided, split_coded
from genreconf.nightly.decisions import Decisions
from genreconf.nightly.hold import hold_of
from genreconf.nightly.home import Home, Json
from genreconf.nightly.layout import EARLIER
from genreconf.nightly.log import RECORD, stack
from genreconf.nightly.migration import open_home
from genreconf.nightly.nights import Attempt, nights_before
from genreconf.nightly.registry import Registry
from genreconf.nightly.retraining import Trainer
from genreconf.nightly.setup import Setup
from genreconf.nightly.sheets import AUDIT, REVIEW, Sheets
from genreconf.settings import OPTIONS, Settings
from genreconf.storage import tables
from genreconf.storage.publish import new_folder

log = logging.getLogger(__name__)

OUTPUTS = {"predictions": "predictions.parquet", "review": REVIEW, "audit": AUDIT, "report": REPORT}

_FOR_RULING = ("key", "reason", "suggestions", EARLIER)
_HOW_IT_RUNS = ("engine", "master", "again", "date", "shard_size")  # These change no result.


@dataclass(frozen=True)
class Published:
    """A complete run. It is not `new` if an earlier one had the same inputs."""

    manifest: Json
    folder: Location
    new: bool

    @property
    def exit_status(self) -> int:
        """3 if there is an alarm."""
        return 3 if self.manifest["alarms"] else 0


def nightly(settings: Settings) -> Published:
    """The command."""
    night = settings.night
    settings.require_one_model()
    inbox = night.inbox.replace("{date}", settings.day)
    settings = replace(settings, date=settings.day, inputs=(inbox,))
    inputs, sheets = provenance.inputs_of(settings), provenance.returned_sheets(night.corrections)
    options = {
        name: getattr(settings, name) for name in OPTIONS if name not in (*_HOW_IT_RUNS, "inputs")
    }
    head = {
        "date": settings.day,
        "inputs": inputs,
        "sheets": provenance.digest(sheets),
        "training": provenance.training_sources(settings),
        "settings": json.loads(json.dumps(options | {"nightly": asdict(night)})),
    }
    home = open_home(night)
    earlier = home.manifest(settings.day)
    is_table = inbox.startswith(SPARK_TABLE)  # It has no checksum, so it may differ.
    if earlier and not settings.again and not is_table and head.items() <= earlier.items():
        return Published(earlier, home.run_folder(settings.day), new=False)
    # One session serves the whole night.
    with closing(start_engine(replace(settings, inputs=(inbox, *night.training)))):
        while True:
            attempt = Attempt(home, f"{settings.day}/{uuid.uuid4().hex[:8]}")
            try:
                manifest = _Run(settings, home, attempt, head).work(sheets)
                if attempt.publish(manifest):
                    return Published(manifest, home.run_folder(settings.day), new=True)
            except (OSError, UserError):
                if not attempt.is_cleared():
                    raise
            log.info("Another run took this one for killed, and cleared its files. Starting again")


class _Run:
    """One attempt at a night. It fills in `manifest` as it goes."""

    def __init__(self, settings: Settings, home: Home, attempt: Attempt, head: Json) -> None:
        self._settings, self._home, self._attempt = settings, home, attempt
        self._manifest: Json = head | {"retraining": None, "timings": {}}

    def work(self, sheets: dict[str, str]) -> Json:
        """Do everything but publish, and return the manifest."""
        settings, manifest, folder = self._settings, self._manifest, self._attempt.folder
        trainer = Trainer(
            settings, Registry.of(self._home), manifest["training"], folder / "shards"
        )
        with self._timed("model"):
            model, learned = trainer.current()
        with self._timed("decisions"):
            decisions = Setup.of(model, settings).take_in(self._home, sheets)
            lessons, audits = decisions.lessons(), decisions.audits()
        if trainer.has_new_sources:  # Then tonight's records should have the new model already.
            with self._timed("retraining"):
                manifest["retraining"] = trainer.retrain(model, learned, lessons)
                model, learned = trainer.current()
        hold = hold_of(audits, settings.target)
        manifest["hold"] = hold and asdict(hold) | {"message": hold.message}
        with new_folder(folder, last=REPORT) as draft:
            with self._timed("coding"):
                unlearned = lessons.filter(~np.isin(lessons["lesson"], learned))
                on_sheets = self._code(model.recalling(unlearned), decisions, draft)
            if trainer.is_due and not manifest["retraining"]:
                with self._timed("retraining"):
                    manifest["retraining"] = trainer.retrain(model, learned, lessons)
            with self._timed("report"):
                self._report(model, decisions, audits, sheets, draft)
        tables.write_file(self._home.sheet_records(self._attempt.run), [on_sheets])
        return manifest | {
            "outputs": {name: f"{folder.name}/{file}" for name, file in OUTPUTS.items()},
            "finished": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "genreconf": __version__,
        }

    def _code(self, model: Model, decisions: Decisions, draft: Path) -> pa.Table:
        """Write the predictions and the sheets, and return the records behind the sheets."""
        settings, manifest = self._settings, self._manifest
        least_confidence = manifest["hold"]["least_confidence"] if manifest["hold"] else 0
        setup, profile = Setup.of(model, settings, least_confidence), alarms.Profile()
        layout, reopened = setup.layout, decisions.reopened
        seed = settings.seed + datetime.date.fromisoformat(settings.day).toordinal()

        filled: set[str] = set()  # The kept columns that have values. The inbox may lack weights.

        def step(numbered: bool) -> NightCoder:
            decided = NightDecided.of(decisions, layout, numbered)
            predictor = replace(setup.predictor, decided=decided)
            return NightCoder(predictor, layout, numbered, reopened.select(["key", "reason"]), seed)

        def note(batch: pa.RecordBatch) -> pa.RecordBatch:
            public, working = split_coded(batch)
            filled.update(
                name for name in setup.settings.keep if public[name].null_count < len(public)
            )
            sheets.add(working)
            profile.add(working)
            return public

        def write(batches: Iterable[pa.RecordBatch], numbered: bool) -> Outcome:
            outcome = Outcome(numbered)
            tables.write(draft / OUTPUTS["predictions"], outcome.counted(map(note, batches)))
            return outcome

        has_files = any(one["role"] == "inbox" for one in manifest["inputs"])
        with tempfile.TemporaryDirectory() as scratch:
            spool = Path(scratch, "spool")
            sheets = Sheets(spool, layout, self._attempt.run, settings.night.audit_size)
            if has_files or settings.inputs[0].startswith(SPARK_TABLE):
                with open_collection(setup.settings, layout.columns) as collection:
                    log.info("Coding the records")
                    coded = collection.records.map(step(collection.numbered))
                    outcome = write(coded.batches(), collection.numbered)
            else:
                outcome = write([step(numbered=True)(layout.columns.empty())], numbered=True)
            for_ruling = reopened.select([*layout.schema.names, *_FOR_RULING]).append_column(
                "overrules", pa.repeat(decisions.log.position, len(reopened))
            )
            review, rows, left_out = sheets.write_review(
                draft, for_ruling, settings.night.review_rows, setup.title_of
            )
            audit = sheets.write_audit(draft)
        manifest |= {
            "model": model.hash,
            "target_accuracy": settings.target,
            "edition": setup.codes.edition,
            "rules": [one["sha256"] for one in manifest["inputs"] if one["role"] == "rules"],
            "keep": [
                name for name in setup.settings.keep if name in settings.keep or name in filled
            ],
            "rows_read": outcome.read_stats.read,
            "counts": {status: outcome.statuses[status] for status in STATUSES},
            "reasons": dict(sorted(outcome.reasons.items())),
            "repeated_ids": outcome.read_stats.report()["repeated_ids"],
            "review_rows": rows,
            "review_rows_left_out": left_out,
            "audit_rows": len(audit),
            "profile": asdict(profile),
        }
        records = stack([review, audit])
        records = records.append_column("was_auto", pc.equal(records["status"], "auto"))
        night = {"model": model.hash, "target": settings.target, "edition": setup.codes.edition}
        for name, value in night.items():
            records = records.append_column(name, pa.repeat(value, len(records)))
        return records.select(list(dict.fromkeys([*RECORD.names, *layout.schema.names])))

    def _report(
        self,
        model: Model,
        decisions: Decisions,
        audits: pa.RecordBatch,
        sheets: dict[str, str],
        draft: Path,
    ) -> None:
        """Add audits, problems and alarms to the manifest, and write the page."""
        manifest = self._manifest
        earlier = nights_before(self._home, self._settings.day, report.TREND_NIGHTS - 1)
        manifest |= report.sheet_problems(decisions.problems(sheets), earlier) | {
            "decisions": len(decisions.standing),
            "decisions_seen": decisions.log.position,
            "reopened": dict(sorted(value_counts(decisions.reopened["reason"]).items())),
            "agreement": decisions.agreement(),
            "audit": report.audit_summary(audits),
            "alarms": list(alarms.raised(manifest, earlier, model.about.get("unknown_terms"))),
        }
        manifest["trend"] = report.trend([*earlier, manifest], decisions, audits)
        report.write_report(draft, manifest, decisions, audits, self._settings)

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self._manifest["timings"][name] = round(time.monotonic() - start, 3)
