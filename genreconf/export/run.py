"""`export`: the final file of some nights, and its totals."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.coding.levels import Level
from genreconf.engines.base import Records, Step
from genreconf.engines.choice import open_engine
from genreconf.errors import UserError
from genreconf.export.counts import Counts
from genreconf.export.dates import nights_to_export
from genreconf.export.domains import Domains, require_stored
from genreconf.export.final_rows import Finaliser, FinalRow
from genreconf.export.levels import Levels
from genreconf.export.sums import FinalSums
from genreconf.export.totals import totals
from genreconf.home.exports import LOG, Export, ExportedRow, rows_place
from genreconf.home.folder import Home, Json, day_of, next_name
from genreconf.home.layout import KEPT
from genreconf.home.nights import published, published_dates, run_in
from genreconf.home.registry import Registry
from genreconf.home.repeats import Repeats
from genreconf.inputs.tables.numbers import NumberSpelling, read_numbers
from genreconf.nightly.assessment import Assessment
from genreconf.nightly.coding import OpenRecordCoder
from genreconf.nightly.job import Job
from genreconf.nightly.migration import open_home
from genreconf.nightly.open_records import OpenRecord
from genreconf.nightly.provenance import returned_sheets
from genreconf.nightly.scope import Scope
from genreconf.outputs.destination import Destination, Folder
from genreconf.outputs.rows import Rows
from genreconf.settings import Settings

log = logging.getLogger(__name__)

CODED, TOTALS = "coded.parquet", "totals.csv"


@dataclass(frozen=True)
class Exported:
    """What the final file holds.

    Attributes:
        audited: The audited accuracy of the model's rows.
        repeats: How many later deliveries of records were left out.
    """

    dates: list[str]
    sums: FinalSums
    counts: Counts
    domains: Domains
    audited: Json
    repeats: int
    weight: str | None
    problems: list[str]


def export(settings: Settings) -> Exported:
    """Take in the returned sheets, write the final file, and release the model's answers."""
    settings.require("out")
    out = Destination.of(str(settings.out), names=(CODED, TOTALS))
    home = open_home(settings.night)
    nights = nights_to_export(home, settings)
    by = list(dict.fromkeys(settings.by))
    require_stored(by, nights)
    days, registry = list(map(day_of, nights)), Registry.of(home)
    later = [date for date in published_dates(home) if date > max(nights)]
    latest = list((nights | published(home, later)).values())[-1]
    job = _job(replace(settings, date=max(nights)), home, registry, latest)
    level = _final_level(settings, job)
    levels = Levels.of(settings.parts or job.current.model.parts, level)
    sheets = returned_sheets(settings.night.corrections)
    decisions = job.take_in(sheets)

    kept = list(
        dict.fromkeys(name for night in nights.values() for name in night["keep"] if name != "id")
    )
    weight = settings.weight if settings.weight in kept else None
    if settings.weight and not weight and any(night["rows_read"] for night in nights.values()):
        raise UserError(
            f"The nights stored no weights from a column {settings.weight!r}. Name the inbox's "
            "column as `weight` in the config file, and run those dates with --again. For totals "
            "that count records, give --weight ''."
        )
    with open_engine(settings) as engine:
        scope = Scope.of(engine, job, decisions, latest, also=nights)
        repeats = _repeats(scope, days, settings.night.unique_ids)
        assessment = replace(scope.assessment(job, decisions), exporting=days)
        records = scope.records(job, decisions, days, repeats)
        if settings.night.unique_ids is not False:
            records = records.map(_first_deliveries)
        if weight:
            records = records.map(_weights_step(records, weight))
        classes, _ = levels.classes(job.current.model.classes, levels.code_depth)
        domains = Domains.of(records, by, len(classes))
        log.info("Coding the records")
        audits = assessment.samples[0]
        finaliser = Finaliser(audits.take(assessment.accepts(audits)), kept, weight, domains, level)
        rows = records.map(OpenRecordCoder.of(assessment)).map(finaliser).cache()

        name = next_name(home.log(LOG))
        by_workers = not isinstance(out, Folder) or out.as_parts
        released = Destination.internal(rows_place(home, name), as_parts=by_workers)
        sums = released.write(rows, Rows(partial(FinalSums, levels), _for_the_home))
        counts = sums.by_code.counts()
        table = totals(counts, levels, domains)
        out.write(rows, Rows(_NoSums, finaliser.published), totals=lambda _: table)
    Export(
        home,
        name,
        runs={date: run_in(night) for date, night in nights.items()},
        undecided={date: sums.undecided[date] for date in nights},
        model=job.current.model.hash,
        edition=job.codes.edition,
        claim=_claim(assessment, days),
        decisions_seen=decisions.log.position,
    ).record()
    left_out = repeats.later_deliveries if settings.night.unique_ids is not False else 0
    audited = assessment.audited_accuracy(days)
    return Exported(
        list(nights), sums, counts, domains, audited, left_out, weight, decisions.problems(sheets)
    )


def _job(settings: Settings, home: Home, registry: Registry, latest: Json) -> Job:
    """The job as its latest night ran. An export's `--by` and `--level` change no threshold."""
    ran_with = (home.manifest(latest["date"]) or {}).get("settings", {})
    settings = replace(settings, by=tuple(ran_with.get("by", ())), level=ran_with.get("level"))
    return Job(settings, home, registry.load(str(registry.current)))


def _final_level(settings: Settings, job: Job) -> Level | None:
    """The level of the final file: the one that is asked for, or else the job's."""
    coded = job.codes.level or job.predictor.model.cut_level
    if not settings.level:
        return coded
    level = Level.of(settings.parts or job.current.model.parts, settings.level)
    if coded and (level is None or level.depth > coded.depth):
        raise UserError(
            f"The nights were coded down to {coded.name}, so they cannot be exported down to "
            f"{settings.level}. Leave out --level, or run a night with it first."
        )
    return level


class _NoSums:
    """The summary of the second write, whose rows the first has added up."""

    def add(self, batch: pa.RecordBatch) -> None:
        pass

    def merge(self, other: Self) -> Self:
        return self


def _repeats(scope: Scope, days: Collection[int], unique_ids: bool | None) -> Repeats:
    """The repeated deliveries. Refuse if reused ids make them look like new records."""
    repeats = scope.nights.repeats(scope.engine, days, with_ids=unique_ids is None)
    if repeats.later_deliveries and repeats.reused_ids:
        raise UserError(
            f"{repeats.later_deliveries:,} rows have the id and the content of an earlier one, but "
            "ids are also reused for other content. So they may be records that were sent again, "
            "or new ones. Under [nightly], set unique-ids = true to count them once, or "
            "unique-ids = false to count every row."
        )
    return repeats


def _first_deliveries(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.filter(~OpenRecord(batch).is_repeat)


def _weights_step(records: Records, column: str) -> Step:
    """The step that reads a kept column as numbers, by one rule for all its values."""
    spelling = records.map(partial(_with_weights, column, None)).reduce(
        partial(NumberSpelling, FinalRow.weight.name)
    )
    return partial(_with_weights, column, spelling.decimal_mark(column))


def _with_weights(column: str, decimal_mark: str | None, batch: pa.RecordBatch) -> pa.RecordBatch:
    texts = pc.utf8_trim_whitespace(batch[KEPT + column].fill_null(""))
    weights = read_numbers(texts, decimal_mark) if decimal_mark else texts
    return batch.append_column(FinalRow.weight.name, pa.array(weights))


def _for_the_home(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.select(ExportedRow.schema().names)


def _claim(assessment: Assessment, days: Collection[int]) -> float:
    """The accuracy that later audits will test this export against.

    It is the target if audits have confirmed every threshold in use. Otherwise it is the highest
    accuracy that an unconfirmed threshold claims.
    """
    _, population = assessment.samples
    coding = np.intersect1d(population.day[assessment.accepts(population)], list(days)).tolist()
    thresholds = (assessment.thresholds[day] for day in coding)
    unshown = (threshold.claim for threshold in thresholds if not threshold.is_shown)
    return max(unshown, default=assessment.job.settings.target)
