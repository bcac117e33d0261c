"""`export`: what was published, joined with the decisions made since, and its totals."""

import datetime
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from genreconf.analysis.counting import value_counts
from genreconf.batches import whole
from genreconf.coding.decision import MODEL, PERSON
from genreconf.errors import UserError
from genreconf.inputs.collection import start_engine
from genreconf.inputs.records import Columns
from genreconf.locations import Location
from genreconf.nightly.codes import Codes
from genreconf.nightly.coding import KEY
from genreconf.nightly.decisions import UNDECIDED, Decisions
from genreconf.nightly.home import Home, Json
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

_COLUMNS = ("id", "date", "code", "decided_by", "confidence", "model")
_PUBLISHED = ("id", "predicted", "confidence", "status", "model", "decided_by", KEY)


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
    setup = Setup.of(model, replace(settings, date=nights[-1]["date"]))
    sheets = returned_sheets(settings.night.corrections)
    decisions = setup.take_in(home, sheets)

    kept = list(dict.fromkeys(name for night in nights for name in night["keep"] if name != "id"))
    weight = settings.weight if settings.weight in kept else None
    if settings.weight and not weight:
        log.warning("The inboxes had no column %r, so the totals are not weighted", settings.weight)
    splits = [
        one for night in nights for one in _splits(home, night, kept, weight, decisions.codes)
    ]
    audits = _audits(decisions, nights)
    join = _Join.of(decisions, audits, kept)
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


@dataclass(frozen=True)
class _Split:
    """One row group of a night's predictions, with its codes carried into the edition in force."""

    place: Location
    groups: list[int]
    date: str
    kept: list[str]
    weight: str | None
    codes: Codes
    is_old: bool
    cheap: ClassVar[bool] = True

    def batches(self) -> Iterator[pa.RecordBatch]:
        with self.place.open() as opened:
            file = parquet.ParquetFile(opened)
            names = [*_PUBLISHED, *(name for name in self.kept if name in file.schema_arrow.names)]
            yield self._dated(whole(file.schema_arrow.empty_table().select(names)))
            yield from map(self._dated, file.iter_batches(row_groups=self.groups, columns=names))

    def _dated(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = {name: batch[name] for name in _PUBLISHED}
        columns["predicted"] = _carried(batch["predicted"], self.codes, self.is_old)
        columns["date"] = pa.repeat(self.date, len(batch))
        for place, name in enumerate(self.kept):
            missing = pa.nulls(len(batch), pa.string())
            columns[f"keep{place}"] = batch[name] if name in batch.schema.names else missing
        columns["reason"] = pa.nulls(len(batch), pa.string())  # As in records, for bad weights.
        columns["weight"] = pa.repeat(1.0, len(batch))
        if self.weight:
            columns["weight"] = columns[f"keep{self.kept.index(self.weight)}"]
        return pa.record_batch(columns)


def _splits(
    home: Home, night: Json, kept: list[str], weight: str | None, codes: Codes
) -> list[_Split]:
    place = home.run_folder(night["date"]) / night["outputs"]["predictions"]
    try:
        with place.open() as file:
            groups = [[group] for group in range(parquet.read_metadata(file).num_row_groups)]
    except (FileNotFoundError, pa.ArrowInvalid):
        raise UserError(f"{place} is missing or damaged. Run that date with --again.") from None
    is_old = codes.is_old(night["edition"], night["profile"]["codes"])
    return [
        _Split(place, own, night["date"], kept, weight, codes, is_old) for own in groups or [[]]
    ]


def _carried(given: pa.Array, codes: Codes, is_old: bool) -> pa.Array:
    """The one code that stands for each, or null if it was split or withdrawn."""
    encoded = given.dictionary_encode()
    successors = (codes.successors(code, is_old) for code in encoded.dictionary.to_pylist())
    carried = [new[0] if len(new) == 1 else None for new in successors]
    return pa.array(carried, pa.string()).take(encoded.indices)


def _audits(decisions: Decisions, nights: list[Json]) -> dict[str, tuple[str, str]]:
    """The machine's and the auditor's code by `_row_names`, for the sample of the published rows.

    An audit of a replaced attempt counts if the published one would have coded its row alike.
    """
    by_date, audits, sample = {night["date"]: night for night in nights}, decisions.audits(), {}
    names = _row_names(audits["date"], audits["id"], audits["key"].view(pa.int64())).to_pylist()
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


def _row_names(dates: pa.Array, ids: pa.Array, keys: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(dates, ids.fill_null(""), keys.cast(pa.string()), " ")


@dataclass(frozen=True)
class _Join:
    """The step from published rows to final ones, with what the totals need in a last column.

    Attributes:
        keys: The records that have an entry in the log. The next three are about these.
        codes: The standing decision, or null.
        is_reopened: Whether it waits for a person, whatever was published.
        is_audited: Whether an audit drew it.
        sample: The `_row_names` of the audits that correct the totals.
    """

    keys: pa.Array
    codes: pa.Array
    is_reopened: pa.Array
    is_audited: pa.Array
    sample: pa.Array
    kept: list[str]

    @classmethod
    def of(
        cls,
        decisions: Decisions,
        audits: dict[str, tuple[str, str]],
        kept: list[str],
    ) -> "_Join":
        keys, standing = pc.unique(decisions.log.entries["key"]), decisions.standing
        codes = standing["label"].take(pc.index_in(keys, standing["key"]))
        flags = (pc.is_in(keys, one["key"]) for one in (decisions.reopened, decisions.audits()))
        sample = pa.array(audits, pa.string())
        return cls(keys.view(pa.int64()), codes, next(flags), next(flags), sample, kept)

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        is_rejected = pc.equal(batch["status"], "rejected")
        if len(unweighted := batch.filter(pc.and_not(batch["reason"].is_valid(), is_rejected))):
            raise UserError(
                f"Record {unweighted['id'][0]} of {unweighted['date'][0]} has no number as its "
                "weight. Mend the inbox and run that date again, or export with --weight ''."
            )
        places = pc.if_else(is_rejected, None, pc.index_in(batch[KEY], self.keys))
        decided = self.codes.take(places)
        by_person = decided.is_valid()
        was_person = pc.and_(pc.equal(batch["decided_by"], PERSON), places.is_valid())
        is_void = pc.or_(self.is_reopened.take(places).fill_null(False), was_person)
        own = pc.if_else(pc.equal(batch["status"], "auto"), batch["predicted"], None)
        code = pc.coalesce(decided, pc.if_else(is_void, None, own))
        decided_by = pc.if_else(by_person, PERSON, batch["decided_by"])
        confidence = pc.if_else(by_person, 1.0, batch["confidence"])
        columns = {
            "id": batch["id"],
            "date": batch["date"],
            "code": code.fill_null(""),
            "decided_by": pc.if_else(code.is_valid(), decided_by, ""),
            "confidence": pc.if_else(code.is_valid(), confidence, None),
            "model": batch["model"],
        }
        for place, name in enumerate(self.kept):
            columns[f"kept_{name}" if name in _COLUMNS else name] = batch[f"keep{place}"]

        # Audits stand for the model's rows that nobody has seen. A row that took its code from
        # the audit of an equal record is one of them, or that audit would count twice.
        in_sample = pc.index_in(_row_names(batch["date"], batch["id"], batch[KEY]), self.sample)
        is_unseen = pc.or_(
            pc.invert(pc.or_(by_person, is_void)), self.is_audited.take(places).fill_null(False)
        )
        is_model = pc.and_(pc.equal(batch["decided_by"], MODEL), own.is_valid())
        is_machine = pc.and_(pc.and_(is_model, is_unseen), in_sample.is_null())
        working = {
            "machine": pc.if_else(is_machine, own, None),
            "audit": self.sample.take(in_sample),
            "weight": batch["weight"],
            "is_rejected": is_rejected,
        }
        return pa.record_batch(columns | {"_working": pa.record_batch(working).to_struct_array()})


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
