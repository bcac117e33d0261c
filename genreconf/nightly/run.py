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
from genreconf.analysis.metrics import ratio, wilson
from genreconf.coding.codebook import Codebook
from genreconf.coding.decision import Decided
from genreconf.evaluation.audits import write_night_report
from genreconf.evaluation.outcome import Outcome
from genreconf.evaluation.results import REPORT
from genreconf.inputs.codebook import codebook_of
from genreconf.inputs.collection import SPARK_TABLE, columns_for, open_collection, start_engine
from genreconf.locations import Location
from genreconf.model.coder import STATUSES, Coder
from genreconf.model.model import Model
from genreconf.model.predictor import Predictor
from genreconf.nightly import alarms, sheets
from genreconf.nightly.coding import NightCoder, recalling, split_coded
from genreconf.nightly.decisions import Decisions, Rules
from genreconf.nightly.home import Home, Json
from genreconf.nightly.provenance import checksums, digest, sheet_stamps
from genreconf.nightly.retraining import Trainer
from genreconf.settings import OPTIONS, Settings
from genreconf.storage import tables
from genreconf.storage.publish import new_folder

log = logging.getLogger(__name__)

OUTPUTS = {
    "predictions": "predictions.parquet",
    "review": sheets.REVIEW,
    "audit": sheets.AUDIT,
    "report": REPORT,
}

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
    settings = replace(
        settings, date=settings.day, inputs=(night.inbox.replace("{date}", settings.day),)
    )
    home = Home(Location.of(night.home))
    inputs, stamps = checksums(settings.inputs[0], "inbox"), sheet_stamps(night)
    options = {
        name: getattr(settings, name) for name in OPTIONS if name not in (*_HOW_IT_RUNS, "inputs")
    }
    head = {
        "date": settings.day,
        "inputs": inputs + (checksums(settings.codebook, "codebook") if settings.codebook else []),
        "sheets": digest([(place.name, stamp) for place, stamp in stamps.items()]),
        "settings": json.loads(json.dumps(options | {"nightly": asdict(night)})),
    }
    earlier = home.manifest(settings.day)
    is_table = settings.inputs[0].startswith(SPARK_TABLE)  # It has no checksum, so it may differ.
    if earlier and not settings.again and not is_table and head.items() <= earlier.items():
        return Published(earlier, home.run_folder(settings.day), new=False)
    # One session serves the whole night.
    with closing(start_engine(replace(settings, inputs=(*settings.inputs, *night.training)))):
        manifest = head | _Run(settings, home).work(stamps, is_empty=not inputs and not is_table)
    home.publish(settings.day, manifest)
    return Published(manifest, home.run_folder(settings.day), new=True)


class _Run:
    """One attempt at a night."""

    def __init__(self, settings: Settings, home: Home) -> None:
        self._settings, self._night, self._home = settings, settings.night, home
        self._attempt = uuid.uuid4().hex[:8]
        self._codebook = codebook_of(settings)
        self._timings: dict[str, float] = {}

    def work(self, stamps: dict[Location, str], is_empty: bool) -> Json:
        """Do everything but publish, and return the rest of the manifest."""
        settings, home = self._settings, self._home
        trainer = Trainer(settings, self._night, home, self._codebook)
        with self._timed("model"):
            model, learned = home.load(home.registry()["current"] or trainer.first())
        with self._timed("decisions"):
            columns = columns_for(settings, True, model.columns).without("weight", "group")
            names = {
                role: name for role, name in columns.names.items() if not role.startswith("keep")
            }
            codes = _valid_codes(model, self._codebook, settings.day)
            rules = Rules(codes, digest(sorted(codes)), names, settings.encoding)
            decisions = Decisions.load(home, columns.empty()).take_in(home, stamps, rules)
            lessons = decisions.lessons()
        with new_folder(home.run_folder(settings.day) / self._attempt, last=REPORT) as draft:
            with self._timed("coding"):
                manifest, profile = self._code(
                    recalling(model, lessons, learned), decisions, draft, is_empty
                )
            with self._timed("retraining"):
                manifest["retraining"] = trainer.retrain(model, learned, lessons)
            with self._timed("report"):
                earlier = list(home.manifests_before(settings.day, alarms.BASELINE_NIGHTS))
                unknown = model.about.get("unknown_terms")
                manifest["alarms"] = list(
                    alarms.drift(profile, earlier, (model.hash, settings.target), unknown)
                )
                self._report(manifest, decisions, draft)
        outputs = {name: f"{self._attempt}/{file}" for name, file in OUTPUTS.items()}
        finished = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        ending = {"timings": self._timings, "finished": finished, "genreconf": __version__}
        return manifest | {"outputs": outputs} | ending | {"profile": asdict(profile)}

    def _code(
        self, model: Model, decisions: Decisions, draft: Path, is_empty: bool
    ) -> tuple[Json, alarms.Profile]:
        settings, standing = self._settings, decisions.standing()
        coder = Coder(
            model.aiming_at(settings.target) if model.target else model,
            settings.day,
            self._codebook,
        )
        seed = settings.seed + datetime.date.fromisoformat(settings.day).toordinal()
        decided = Decided(standing["key"].to_numpy(), standing["label"])
        step = NightCoder(Predictor(coder, settings.keep, decided=decided), seed)
        columns, profile = columns_for(settings, False, model.columns), alarms.Profile()
        with tempfile.TemporaryDirectory() as scratch:
            paper = sheets.Sheets(Path(scratch, "spool"), self._night.audit_size)

            def write(batches: Iterable[pa.RecordBatch], numbered: bool) -> Outcome:
                outcome = Outcome(numbered)
                tables.write(draft / OUTPUTS["predictions"], outcome.counted(map(note, batches)))
                return outcome

            def note(batch: pa.RecordBatch) -> pa.RecordBatch:
                public, working = split_coded(batch)
                paper.add(working)
                profile.add(working)
                return public

            if is_empty:
                outcome = write([step(columns.empty())], numbered=True)
            else:
                with open_collection(settings, columns) as collection:
                    log.info("Coding the records")
                    outcome = write(collection.records.map(step).batches(), collection.numbered)
            title_of = coder.book.title if coder.book else lambda _: ""
            run = f"{settings.day}/{self._attempt}"
            rows = paper.write(draft, run, columns.names, title_of, self._night.review_rows)
        return {
            "date": settings.day,
            "model": model.hash,
            "target_accuracy": settings.target,
            "rows_read": outcome.read_stats.read,
            "counts": {status: outcome.statuses[status] for status in STATUSES},
            "reasons": dict(sorted(outcome.reasons.items())),
            "repeated_ids": outcome.read_stats.report()["repeated_ids"],
            "decisions": len(standing),
            "sheet_problems": decisions.problems,
            **rows,
        }, profile

    def _report(self, manifest: Json, decisions: Decisions, draft: Path) -> None:
        """Add the audits to the manifest, and write their tables and the page."""
        audits = decisions.audits()
        right = np.asarray(pc.equal(audits["label"], audits["predicted"]))
        manifest["audit"] = {"records": len(right), "right": int(right.sum())}
        manifest["alarms"] += alarms.missed_target(right, self._settings.target)
        if len(right):
            manifest["audit"]["accuracy"] = float(ratio(right.sum(), len(right)))
            manifest["audit"]["interval"] = wilson(right.sum(), len(right)).tolist()
        write_night_report(draft, manifest, audits, self._settings, self._codebook)

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self._timings[name] = round(time.monotonic() - start, 3)


def _valid_codes(model: Model, codebook: Codebook | None, day: str) -> set[str]:
    if codebook is None:
        return set(model.classes)
    template = model.subclasses.template if model.subclasses else None
    codes = {*model.classes, *codebook.classes(set(model.classes), template)}
    return {code for code in codes if not codebook.is_retired(code, day)}
