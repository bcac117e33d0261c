"""`nightly`: one night, from taking in decisions to publishing the manifest."""

import datetime
import json
import logging
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from genreconf import __version__
from genreconf.analysis.counting import value_counts
from genreconf.engines.choice import open_engine
from genreconf.evaluation.results import REPORT
from genreconf.locations import Location, table_named
from genreconf.model.model import Model
from genreconf.nightly import alarms, provenance, report
from genreconf.nightly.decisions import Decisions
from genreconf.nightly.hold import Hold, hold_of
from genreconf.nightly.home import Home, Json
from genreconf.nightly.inbox import PREDICTIONS, code_inbox
from genreconf.nightly.migration import open_home
from genreconf.nightly.nights import Attempt, nights_before
from genreconf.nightly.predictions import row_groups
from genreconf.nightly.registry import Registry
from genreconf.nightly.retraining import Trainer
from genreconf.nightly.setup import Setup
from genreconf.nightly.sheets import AUDIT, REVIEW
from genreconf.outputs.destination import Destination
from genreconf.outputs.rows import Rows
from genreconf.prediction.outcome import Outcome
from genreconf.settings import OPTIONS, Settings
from genreconf.storage.publish import new_folder

log = logging.getLogger(__name__)

OUTPUTS = {"predictions": PREDICTIONS, "review": REVIEW, "audit": AUDIT, "report": REPORT}

_HOW_IT_RUNS = ("engine", "master", "again", "date", "shard_size", "out")  # These change no result.


@dataclass(frozen=True)
class Published:
    """A complete run. It is not `new` if an earlier one had the same inputs."""

    manifest: Json
    folder: Location
    new: bool
    out: str | None = None

    @property
    def exit_status(self) -> int:
        """3 if there is an alarm."""
        return 3 if self.manifest["alarms"] else 0


def nightly(settings: Settings) -> Published:
    """The command."""
    night = settings.night
    settings.require_one_model()
    inbox = night.inbox.replace("{date}", settings.day)
    settings = replace(settings, date=settings.day, inputs=(inbox,), out=_out(settings))
    out = Destination.of(settings.out) if settings.out else None
    if out:
        out.refuse_inputs([inbox, *night.training])
    home = open_home(night)
    published = _publish(settings, home)
    if out:  # Also on a repeat, since an earlier run may have ended just before this.
        with open_engine(settings) as engine:
            predictions = engine.read(row_groups(home, published.manifest))
            out.write(predictions, Rows(partial(Outcome, numbered=True)))
    return replace(published, out=settings.out)


def _out(settings: Settings) -> str | None:
    """A table's name cannot hold the hyphens of a date."""
    out = settings.out or settings.night.out
    day = settings.day.replace("-", "_") if table_named(out) else settings.day
    return out.replace("{date}", day) or None


def _publish(settings: Settings, home: Home) -> Published:
    night = settings.night
    inputs, sheets = provenance.inputs_of(settings), provenance.returned_sheets(night.corrections)
    options = {
        name: getattr(settings, name) for name in OPTIONS if name not in (*_HOW_IT_RUNS, "inputs")
    }
    options["nightly"] = {name: value for name, value in asdict(night).items() if name != "out"}
    head = {
        "date": settings.day,
        "inputs": inputs,
        "sheets": provenance.digest(sheets),
        "training": provenance.training_sources(settings),
        "settings": json.loads(json.dumps(options)),
    }
    earlier = home.manifest(settings.day)
    is_table = table_named(night.inbox)  # It has no checksum, so it may differ.
    if earlier and not settings.again and not is_table and head.items() <= earlier.items():
        return Published(earlier, home.run_folder(settings.day), new=False)
    while True:
        attempt = Attempt(home, f"{settings.day}/{uuid.uuid4().hex[:8]}")
        try:
            manifest = _Run(settings, home, attempt, head).work(sheets)
            if attempt.publish(manifest):
                return Published(manifest, home.run_folder(settings.day), new=True)
        except Exception:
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
        with new_folder(folder, last=REPORT) as draft:
            with self._timed("coding"):
                unlearned = lessons.filter(~np.isin(lessons["lesson"], learned))
                self._code(model, unlearned, decisions, hold, draft)
            if trainer.is_due and not manifest["retraining"]:
                with self._timed("retraining"):
                    manifest["retraining"] = trainer.retrain(model, learned, lessons)
            with self._timed("report"):
                self._report(model, decisions, audits, sheets, draft)
        return manifest | {
            "outputs": {name: f"{folder.name}/{file}" for name, file in OUTPUTS.items()},
            "finished": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "genreconf": __version__,
        }

    def _code(
        self,
        model: Model,
        unlearned: pa.RecordBatch,
        decisions: Decisions,
        hold: Hold | None,
        draft: Path,
    ) -> None:
        """Write the predictions and the sheets."""
        settings, inputs = self._settings, self._manifest["inputs"]
        setup = Setup.of(model, settings, hold.least_confidence if hold else 0).recalling(unlearned)
        has_files = any(one["role"] == "inbox" for one in inputs)
        is_empty = not has_files and not table_named(settings.inputs[0])
        counts = code_inbox(setup, decisions, self._attempt, draft, is_empty)
        self._manifest |= {
            "model": model.hash,
            "target_accuracy": settings.target,
            "hold": asdict(hold) | {"message": hold.message} if hold else None,
            "edition": setup.codes.edition,
            "rules": [one["sha256"] for one in inputs if one["role"] == "rules"],
            **counts,
        }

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
