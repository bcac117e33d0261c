"""Which nights a run looks at. It has a limit, so that a run's cost does not grow with age."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, partial

from genreconf.engines.base import Engine, Records
from genreconf.home.exports import latest_exports
from genreconf.home.folder import Json, date_of, day_of
from genreconf.home.nights import nights_before, published, published_dates, run_in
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
        dates = {
            *[date for date in published_dates(home) if date < tonight][-RECENT_NIGHTS:],
            *also,
        }
        for night in nights_before(home, tonight, 1):
            dates.update(night["backlog_by_date"])
            unseen = (export for export in exports.values() if export.name > night["exports_seen"])
            dates.update(date for export in unseen for date, n in export.undecided.items() if n)
        manifests = published(home, sorted(date for date in dates if date < tonight))
        nights = {day_of(date): night for date, night in (manifests | {tonight: latest}).items()}

        def is_open(day: int) -> bool:
            date, export = date_of(day), exports.get(day)
            if (
                export is None
                or date in (tonight, *also)
                or export.runs[date] != run_in(nights[day])
            ):
                return True
            return bool(export.undecided[date]) or export.name in audited_since

        audited_since = {
            name
            for name, export in {one.name: one for one in map(exports.get, nights) if one}.items()
            if has_audits_since(export, decisions, list(map(day_of, export.runs)))
        }
        return cls(
            engine, Nights(home, nights, exports), list(filter(is_open, nights)), day_of(tonight)
        )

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
        marker = Marker(repeats or self.repeats, DecisionLookup.of(decisions), job.settings.seed)
        return self.nights.records(self.engine, only or self.open_days, marker, decisions.codes)

    def assessment(self, job: Job, decisions: Decisions) -> Assessment:
        """Survey the open records, and judge the job's model on them."""
        survey = self.records(job, decisions).reduce(partial(Survey, self.tonight))
        training_set = Registry.of(job.home).sources or "unknown"
        return Assessment(
            job, decisions, self.nights, self.open_days, self.tonight, survey, training_set
        )
