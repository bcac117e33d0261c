"""`export`: what was published, joined with the decisions made since, and its totals."""

import datetime
import logging
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.counting import value_counts
from genreconf.errors import UserError
from genreconf.inputs.collection import start_engine
from genreconf.inputs.records import Columns
from genreconf.locations import Location
from genreconf.nightly.decisions import UNDECIDED, Decisions
from genreconf.nightly.home import Home, Json
from genreconf.nightly.join import Join, row_names, splits_of
from genreconf.nightly.migration import open_home
from genreconf.nightly.nights import published
from genreconf.nightly.provenance import returned_sheets
from genreconf.nightly.registry import Registry
from genreconf.nightly.setup import Setup
from genreconf.nightly.totals import FEWEST_AUDITS, Audit, Counts, totals
from genreconf.settings import Settings
from genreconf.storage import tables
from genreconf.storage.publish import check_folder, new_folder

log = logging.getLogger(__name__)

CODED, TOTALS = "coded.parquet", "totals.csv"


@dataclass
class Exported:
    """What the final file holds. `decided_by` counts the undecided rows under `UNDECIDED`."""

    dates: list[str]
    problems: list[str]
    weight: str | None
    counts: Counts = field(default_factory=Counts)
    decided_by: Counter[str] = field(default_factory=Counter)
    rejected: int = 0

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
    out, home = Location.of(str(settings.out)), open_home(settings.night)
    check_folder(out, [CODED, TOTALS])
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
    join = Join.of(decisions, audits, kept)
    exported = Exported([night["date"] for night in nights], decisions.problems(sheets), weight)
    with closing(start_engine(settings)) as engine, new_folder(out, last=TOTALS) as draft:
        log.info("Joining the records")
        records = Columns({"weight": weight} if weight else {}).with_numbers(engine.read(splits))
        batches = records.map(join).batches()
        tables.write(draft / CODED, (_count(batch, audits, exported) for batch in batches))
        tables.write(draft / TOTALS, [totals(exported.counts, settings.parts or model.parts)])
    return exported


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
        is_old = audit["edition"] in decisions.old_editions
        predicted = decisions.codes.successors(audit["predicted"], is_old)
        if len(predicted) == 1 and not is_held:
            sample[name] = predicted[0], predicted[0] if audit["right"] else audit["label"]
    return sample


def _count(
    batch: pa.RecordBatch, audits: dict[str, tuple[str, str]], exported: Exported
) -> pa.RecordBatch:
    """Add a joined batch to the totals, and return it as it is written."""
    counts, working = exported.counts, pa.RecordBatch.from_struct_array(batch["_working"])
    working = (
        pa.table(working).append_column("code", batch["code"]).append_column("date", batch["date"])
    )
    sums = working.group_by(["date", "code", "machine"], use_threads=False)
    for row in sums.aggregate([("weight", "sum"), ("weight", "count")]).to_pylist():
        code = row["code"] or UNDECIDED
        counts.coded[code] += row["weight_sum"]
        if row["machine"] is None:
            counts.certain[code] += row["weight_sum"]
        else:
            counts.machine[row["machine"]] += row["weight_sum"]
            counts.unaudited[row["date"]] += row["weight_count"]
    for row in working.filter(working["audit"].is_valid()).to_pylist():
        if codes := audits.pop(row["audit"], None):  # Once, even if the record is repeated.
            counts.audits.append(Audit(row["date"], row["weight"], *codes))
    exported.decided_by += value_counts(batch["decided_by"])
    exported.decided_by[UNDECIDED] += pc.equal(batch["code"], "").true_count
    exported.rejected += batch["_working"].field("is_rejected").true_count
    return batch.drop_columns("_working")
