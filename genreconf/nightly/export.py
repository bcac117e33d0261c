"""`export`: what was published, joined with the decisions made since, and its totals."""

import datetime
import logging
from collections import Counter
from dataclasses import dataclass, replace

import pyarrow as pa

from genreconf.engines.choice import open_engine
from genreconf.errors import UserError
from genreconf.inputs.records import Columns
from genreconf.nightly.coding import published_columns
from genreconf.nightly.decisions import Decisions
from genreconf.nightly.final_sums import FinalSums
from genreconf.nightly.home import Home, Json
from genreconf.nightly.join import Join, row_names, splits_of
from genreconf.nightly.migration import open_home
from genreconf.nightly.nights import published
from genreconf.nightly.provenance import returned_sheets
from genreconf.nightly.registry import Registry
from genreconf.nightly.setup import Setup
from genreconf.nightly.totals import FEWEST_AUDITS, Counts, totals
from genreconf.outputs.destination import Destination
from genreconf.outputs.rows import Rows
from genreconf.settings import Settings

log = logging.getLogger(__name__)

CODED, TOTALS = "coded.parquet", "totals.csv"


@dataclass(frozen=True)
class Exported:
    """What the final file holds. `decided_by` counts the undecided rows under `UNDECIDED`."""

    dates: list[str]
    problems: list[str]
    weight: str | None
    counts: Counts
    decided_by: Counter[str]
    rejected: int

    @property
    def thinly_audited(self) -> list[str]:
        """The dates whose automatic codes are corrected by the audits of all dates together."""
        sizes = Counter(audit.date for audit in self.counts.audits)
        return [
            one for one in self.dates if self.counts.unaudited[one] and sizes[one] < FEWEST_AUDITS
        ]


def export(settings: Settings) -> Exported:
    """The command. It takes in the returned sheets, but codes nothing."""
    settings.require("out")
    out, home = str(settings.out), open_home(settings.night)
    nights = _nights(home, settings)
    registry = Registry.of(home)
    model = registry.load(str(registry.current))[0]
    setup = Setup.of(model, replace(settings, date=nights[-1]["date"], rules=None))
    sheets = returned_sheets(settings.night.corrections)
    decisions = setup.take_in(home, sheets)

    kept = list(dict.fromkeys(name for night in nights for name in night["keep"] if name != "id"))
    weight = settings.weight if settings.weight in kept else None
    if settings.weight and not weight:
        log.warning("The inboxes had no column %r, so the totals are not weighted", settings.weight)
    splits = [
        one for night in nights for one in splits_of(home, night, kept, weight, decisions.codes)
    ]
    audits = _audits(decisions, nights)
    with open_engine(settings) as engine:
        destination = Destination.of(out, names=(CODED, TOTALS))
        log.info("Joining the records")
        records = Columns({"weight": weight} if weight else {}).with_numbers(engine.read(splits))
        records = records.map(Join.of(decisions, audits, kept))
        rows = Rows(FinalSums, published_columns)
        parts = settings.parts or model.parts
        sums = destination.write(records, rows, lambda sums: totals(sums.counts(audits), parts))
    counts = sums.counts(audits)
    dates, problems = [night["date"] for night in nights], decisions.problems(sheets)
    return Exported(dates, problems, weight, counts, sums.decided_by, sums.rejected)


def _nights(home: Home, settings: Settings) -> list[Json]:
    """The records of the nights to export. None may be missing between two others."""
    first, last = _date(settings.from_, "--from") or "0", _date(settings.to, "--to") or "9"
    nights = published(home, first, last)
    dates = [date for date, night in nights.items() if night]
    if not dates:
        raise UserError(f"{home.place} has no published night in that range. Check the dates.")
    gone = [date for date, night in nights.items() if not night]
    if lost := [date for date in gone if settings.from_ or date > dates[0]]:
        raise UserError(
            f"{home.run_folder(lost[-1])} is deleted or unfinished, so its records would be "
            "missing. Restore it, run that date again, or choose a range without it."
        )
    if gone:
        log.warning("Starting at %s, since the folders of earlier dates are deleted", dates[0])
    return [night for night in nights.values() if night]


def _date(text: str | None, flag: str) -> str | None:
    try:
        return text and str(datetime.date.fromisoformat(text))
    except ValueError:
        raise UserError(f"{flag} {text!r} is not a date like 2024-12-31.") from None


def _audits(decisions: Decisions, nights: list[Json]) -> dict[str, tuple[str, str]]:
    """The machine's and the auditor's code by `row_names`, for the sample of the published rows.

    An audit of a replaced attempt counts if the published one would have coded its row alike.
    """
    by_date, audits, sample = {night["date"]: night for night in nights}, decisions.audits(), {}
    names = row_names(audits["date"], audits["id"], audits["key"].view(pa.int64())).to_pylist()
    columns = ["date", "model", "target", "confidence", "predicted", "label", "right", "edition"]
    for name, audit in zip(names, audits.select(columns).to_pylist(), strict=True):
        night = by_date.get(audit["date"])
        if not night or (night["model"], night["target_accuracy"]) != (
            audit["model"],
            audit["target"],
        ):
            continue
        is_held = night["hold"] and audit["confidence"] < night["hold"]["least_confidence"]
        predicted = decisions.codes.successors(audit["predicted"], audit["edition"])
        if len(predicted) == 1 and not is_held:
            sample[name] = predicted[0], predicted[0] if audit["right"] else audit["label"]
    return sample
