"""Which nights a run looks at. It has a limit, so that a run's cost does not grow with age."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property, partial

from genreconf.engines.base import Engine, Records
from genreconf.home.exports import Export, latest_exports
from genreconf.home.folder import Home, Json, date_of, day_of
from genreconf.home.nights import nights_before, published, published_dates
from genreconf.home.registry import Registry
from genreconf.home.repeats import Repeats
from genreconf.nightly.assessment import Assessment, has_audits_since
from genreconf.nightly.job import Job
from genreconf.nightly.open_records import Marker, Nights
from genreconf.nightly.survey import Survey
from genreconf.review.decisions import Decisions
from genreconf.review.lookup import DecisionLookup

RECENT_NIGHTS = 90


@dataclass(frozen=True)
class Scope:
    """The recent nights up to `tonight`, and older ones with records that are still waiting.

    Attributes:
        open_days: Those of the nights whose records are coded again. The others have been
            exported with nothing left undecided.
    """

    engine: Engine
    nights: Nights
    open_days: list[int]
    tonight: int

    @classmethod
    def of(
        cls,
        engine: Engine,
        job: Job,
        decisions: Decisions,
        latest: Json,
        also: Collection[str] = (),
    ) -> "Scope":
        """Up to the night whose manifest is `latest`. The dates in `also` are open in any case."""
        home, tonight = job.home, latest["date"]
        exports = latest_exports(home)
        dates = {*_dates_to_read(home, tonight, exports.values()), *also} - {tonight}
        manifests = published(home, sorted(dates)) | {tonight: latest}
        nights = Nights(home, {day_of(date): night for date, night in manifests.items()}, exports)
        closed = _closed_days(nights, decisions).difference(map(day_of, [tonight, *also]))
        return cls(engine, nights, sorted(nights.manifests.keys() - closed), day_of(tonight))

    @cached_property
    def repeats(self) -> Repeats:
        """The records that came more than once."""
        return self.nights.repeats(self.engine, self.open_days)

    def records(
        self,
        job: Job,
        decisions: Decisions,
        only: Collection[int] = (),
        repeats: Repeats | None = None,
    ) -> Records:
        """The open records, or `only` those of some days, among which the `repeats` were found."""
        periods = {day: export.name for day, export in self.nights.exports.items()}
        marker = Marker(
            repeats or self.repeats,
            periods={} if only else periods,
            has_unique_ids=job.settings.night.unique_ids is not False,
            decisions=DecisionLookup.of(decisions),
            seed=job.settings.seed,
        )
        return self.nights.records(self.engine, only or self.open_days, marker, decisions.codes)

    def assessment(self, job: Job, decisions: Decisions) -> Assessment:
        """Survey the open records, and judge the job's model on them."""
        survey = self.records(job, decisions).reduce(partial(Survey, self.tonight))
        training_set = Registry.of(job.home).sources or "unknown"
        return Assessment(
            job, decisions, self.nights, self.open_days, self.tonight, survey, training_set
        )


def _dates_to_read(home: Home, tonight: str, exports: Iterable[Export]) -> set[str]:
    """The recent dates, and those where the last night or a later export left records waiting."""
    dates = set([date for date in published_dates(home) if date < tonight][-RECENT_NIGHTS:])
    for night in nights_before(home, tonight, 1):
        dates.update(night["backlog_by_date"])
        since = {export.name: export for export in exports if export.name > night["exports_seen"]}
        for export in since.values():
            dates.update(date for date, count in export.undecided.items() if count)
    return {date for date in dates if date < tonight}


def _closed_days(nights: Nights, decisions: Decisions) -> set[int]:
    """The days that were exported with nothing undecided, and have had no rerun or audit since."""
    closed = set()
    for export, days in nights.by_export(nights.manifests):
        if not has_audits_since(export, decisions, days):
            read = (day for day in days if nights.was_read_by_export(day))
            closed |= {day for day in read if not export.undecided[date_of(day)]}
    return closed
