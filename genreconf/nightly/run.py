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

from genreconf import __version__
from genreconf.engines.base import Engine
from genreconf.engines.choice import open_engine
from genreconf.evaluation.results import REPORT
from genreconf.home.folder import Home, Json
from genreconf.home.nights import Attempt
from genreconf.home.registry import Registry
from genreconf.home.row_groups import row_groups
from genreconf.locations import Location, table_named
from genreconf.nightly import provenance, report
from genreconf.nightly.backlog import PREDICTIONS, code_backlog
from genreconf.nightly.inbox import RECORDS, store_inbox
from genreconf.nightly.job import Job
from genreconf.nightly.migration import open_home
from genreconf.nightly.retraining import Trainer
from genreconf.nightly.scope import Scope
from genreconf.outputs.destination import Destination
from genreconf.outputs.rows import Rows
from genreconf.prediction.outcome import PredictionCounts
from genreconf.review.sheets import AUDIT, REVIEW
from genreconf.settings import OPTIONS, Settings
from genreconf.storage.publish import new_folder

log = logging.getLogger(__name__)

OUTPUTS = {
    "predictions": PREDICTIONS,
    "review": REVIEW,
    "audit": AUDIT,
    "report": REPORT,
    "records": RECORDS,
}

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
    """Run the night unless it has run with the same inputs, and write any copy to `out`."""
    night = settings.night
    settings.require_one_model()
    inbox = provenance.dated(night.inbox, settings.day)
    copy = provenance.dated(settings.out or night.out, settings.day) or None
    settings = replace(settings, date=settings.day, inputs=(inbox,), out=copy)
    out = Destination.of(settings.out) if settings.out else None
    if out:
        out.refuse_inputs([inbox, *night.training])
    home = open_home(night)
    published = _publish(settings, home)
    if out:  # Also on a repeat, since an earlier run may have ended just before this.
        with open_engine(settings) as engine:
            predictions = engine.read(row_groups(home, published.manifest, "predictions"))
            out.write(predictions, Rows(partial(PredictionCounts, numbered=True)))
    return replace(published, out=settings.out)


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
            with open_engine(settings) as engine:
                manifest = _Run(settings, home, attempt, head).work(engine, sheets)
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
        self._manifest: Json = head | {"timings": {}}

    def work(self, engine: Engine, sheets: dict[str, str]) -> Json:
        """Do everything but publish, and return the manifest."""
        settings, home, attempt, manifest = (
            self._settings,
            self._home,
            self._attempt,
            self._manifest,
        )
        manifest["outputs"] = {
            name: f"{attempt.folder.name}/{file}" for name, file in OUTPUTS.items()
        }
        trainer = Trainer(
            settings, Registry.of(home), manifest["training"], attempt.folder / "shards"
        )
        with self._timed("model"):
            job = Job(settings, home, trainer.current())
        with self._timed("decisions"):
            decisions = job.take_in(sheets)
        with self._timed("inbox"):
            has_files = any(file["role"] == "inbox" for file in manifest["inputs"])
            manifest |= store_inbox(
                job, attempt, not (has_files or table_named(settings.inputs[0]))
            )
            scope = Scope.of(engine, job, decisions, manifest)
            assessment = scope.assessment(job, decisions)
        with self._timed("retraining"):
            assessment, manifest["retraining"] = trainer.retrain_if_due(assessment)
        with new_folder(attempt.folder, last=REPORT) as draft:
            with self._timed("coding"):
                records = scope.records(job, decisions)
                manifest |= code_backlog(assessment, records, attempt, draft, manifest["numbered"])
            with self._timed("report"):
                manifest |= report.findings(manifest, assessment, trainer.registry, sheets)
                report.write_report(draft, manifest, decisions, settings)
        finished = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        return manifest | {"finished": finished, "genreconf": __version__}

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self._manifest["timings"][name] = round(time.monotonic() - start, 3)
