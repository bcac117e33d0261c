"""Read the records of many nights, each with all that people and exports have said of it.

A record that no person has decided gets the current model's answer until an export releases it.
One model and one sample of audits therefore cover the whole final file.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.batches import sliced, whole
from genreconf.coding.crosswalk import sole_successors
from genreconf.columns import Column, Numbers, stack
from genreconf.engines.base import Engine, Records
from genreconf.features.keys import combine_keys
from genreconf.home.exports import Export, ExportedRow, day_at, position_of_row
from genreconf.home.folder import Home, Json, date_of
from genreconf.home.layout import StoredRecord
from genreconf.home.nights import run_in
from genreconf.home.repeats import Delivery, Repeats
from genreconf.home.row_groups import RowGroup, row_groups
from genreconf.review.codes import Codes
from genreconf.review.lookup import DecisionLookup

_FIRST_ROWS = 2048  # Small nights are spread over the threads too.
_KEY_COLUMNS = [column.name for column in (Delivery.key, Delivery.has_id, Delivery.reason)]


class OpenRecord(Delivery, ExportedRow):
    """A stored record, and what is known of it before the model is asked."""

    lacks_text = Numbers(pa.bool_())  # It is from a home that did not keep every record's text.
    is_repeat = Numbers(pa.bool_())  # It is a later delivery of a record that is here already.
    draw = Numbers(pa.float64())  # A random number below 1, which never changes.
    decision = Numbers(pa.int64(), -1)  # Its row in the `DecisionLookup`.
    person_code = Column(pa.string())
    reopened_as = Column(pa.string())  # The reason why it waits for a ruling.

    @property
    def is_left_to_machine(self) -> Array:
        """Whether it is readable, counts, and has not been in a person's hands."""
        is_readable = np.asarray(self.reason.is_null()) & ~self.lacks_text
        return is_readable & ~self.is_repeat & (self.decision < 0)


def draws_of(keys: Array, seed: int) -> Array:
    """The `OpenRecord.draw` of the records with these keys."""
    return (combine_keys([keys], seed) >> np.uint64(11)) / 2.0**53


@dataclass(frozen=True)
class Nights:
    """Some published nights, by their day, and the latest export of each day that has had one."""

    home: Home
    manifests: Mapping[int, Json]
    exports: Mapping[int, Export]

    @property
    def sizes(self) -> dict[int, int]:
        """How many records each day brought."""
        return {day: night["rows_read"] for day, night in self.manifests.items()}

    def repeats(self, engine: Engine, counted: Collection[int], with_ids: bool = False) -> Repeats:
        """The records that these nights hold more than once, as the `counted` days see them."""
        names = [*_KEY_COLUMNS, *([Delivery.id.name] if with_ids else [])]
        splits = [
            _Split(group, day, pa.schema(map(StoredRecord.schema().field, names)))
            for day in sorted(self.manifests)
            for group in self._groups[day]
        ]
        return Repeats.among(engine.read(splits), sum(self.sizes.values()), counted)

    def records(
        self, engine: Engine, days: Collection[int], marker: "Marker", codes: Codes
    ) -> Records:
        """The `OpenRecord` rows of some of the days, in the order of their delivery."""
        groups = [(day, group) for day in sorted(days) for group in self._groups[day]]
        schema = stack(group.schema.empty_table() for _, group in groups).schema
        splits = [_Split(group, day, schema, self._releases(day, codes)) for day, group in groups]
        return engine.read(splits).map(marker)

    def by_export(self, days: Iterable[int]) -> list[tuple[Export, list[int]]]:
        """The exports that are the latest for some of the days, each with those days."""
        groups: dict[str, list[int]] = defaultdict(list)
        for day in sorted(self.exports.keys() & days):
            groups[self.exports[day].name].append(day)
        return [(self.exports[group[0]], group) for group in groups.values()]

    def was_read_by_export(self, day: int) -> bool:
        """Whether the day has been exported, and has not been run again since."""
        export = self.exports.get(day)
        return bool(export and export.runs[date_of(day)] == run_in(self.manifests[day]))

    @cached_property
    def _groups(self) -> dict[int, list[RowGroup]]:
        return {
            day: row_groups(self.home, night, "records") for day, night in self.manifests.items()
        }

    def _releases(self, day: int, codes: Codes) -> "Releases":
        return Releases(self.exports.get(day), codes, self.was_read_by_export(day))


@dataclass(frozen=True)
class Releases:
    """Looks up what an export said of records, in today's codes.

    If it read the very run that the records are from, their positions tell where to look.
    """

    export: Export | None
    codes: Codes
    is_same_run: bool = False

    def of(self, records: Delivery) -> ExportedRow:
        """A row for each record. A code that has been split since is no longer released."""
        if self.export is None or not len(records):
            return ExportedRow(
                ExportedRow.concatenate([]).batch.take(pa.nulls(len(records), "int8"))
            )
        first, last = records.position.min(), records.position.max()
        if not self.is_same_run:
            days = int(records.day.min()), int(records.day.max()) + 1
            first, last = position_of_row(days[0]), position_of_row(days[1]) - 1
        rows = self.export.said_of(records.key, first, last)
        successors = partial(self.codes.successors, version=self.export.edition)
        return rows.with_columns(
            {ExportedRow.machine_code: sole_successors(rows.machine_code, successors)}
        )


@dataclass(frozen=True)
class Marker:
    """The step that marks repeated deliveries and people's decisions, and draws for samples.

    Attributes:
        periods: For an exported day, the name of its export. A record counts once in each export,
            and once among the other days.
        has_unique_ids: If not, every delivery counts.
    """

    repeats: Repeats
    periods: Mapping[int, str]
    has_unique_ids: bool
    decisions: DecisionLookup
    seed: int

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Mark a batch."""
        records = OpenRecord(batch)
        first_days, counted = self.repeats.look_up(records)
        is_repeat = (counted != records.position) & self.has_unique_ids
        pairs = zip(
            day_at(counted[is_repeat]).tolist(), records.day[is_repeat].tolist(), strict=True
        )
        is_repeat[is_repeat] = [
            self.periods.get(first) == self.periods.get(day) for first, day in pairs
        ]
        rows = self.decisions.rows_for(records, first_days)
        rows = pc.if_else(records.reason.is_null(), rows, None)
        marks = {
            OpenRecord.is_repeat: is_repeat,
            OpenRecord.draw: draws_of(records.key, self.seed),
            OpenRecord.decision: rows,
            OpenRecord.person_code: self.decisions.codes.take(rows),
            OpenRecord.reopened_as: self.decisions.reasons.take(rows),
        }
        return records.with_columns(marks).batch


@dataclass(frozen=True)
class _Split:
    """A row group of one night's records, with the columns of `schema` and any `releases`."""

    group: RowGroup
    day: int
    schema: pa.Schema
    releases: Releases | None = None

    cheap: ClassVar[bool] = True

    @property
    def size(self) -> int:
        return self.group.size

    def batches(self) -> Iterator[pa.RecordBatch]:
        stored = pa.Table.from_batches(self.group.batches(self.schema.names))
        records = Delivery(whole(stack([self.schema.empty_table(), stored])))
        first = position_of_row(self.day, self.group.first_row)
        positions = np.arange(first, first + len(records))
        records = records.with_columns({Delivery.day: self.day, Delivery.position: positions})
        batch = records.batch
        if self.releases:
            released = self.releases.of(records).batch
            for name in set(released.schema.names).difference(batch.schema.names):
                batch = batch.append_column(name, released[name])
        yield from sliced([batch.select(sorted(batch.schema.names))], _FIRST_ROWS)
