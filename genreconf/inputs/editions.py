"""What `--old-edition` and `--new-edition` state about each input."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.coding.crosswalk import FROM, NEW, OLD, UNSTATED
from genreconf.columns import Column
from genreconf.engines.base import Records
from genreconf.errors import UserError
from genreconf.inputs.files import expand
from genreconf.locations import Location, table_named
from genreconf.records import Record
from genreconf.settings import Settings, is_edition_word

# A reader adds this column to a table. It holds what `Statements.mark_of` says of that table.
TABLE_EDITION = "_edition"
EDITION_COLUMNS = {Record.edition.name: "edition", TABLE_EDITION: TABLE_EDITION}  # By role.


class _MarkedRecord(Record):
    table_edition = Column(pa.string(), name=TABLE_EDITION)


@dataclass(frozen=True)
class Statements:
    """The stated editions. A file's overrides its folder's, which overrides that of `input`."""

    settings: Settings

    def by_name(self) -> dict[str, str]:
        """The edition of each name. `model` and `rules` may have been named by their paths."""
        editions = dict(self._editions)
        for word in "model", "rules":
            for place in _places(getattr(self.settings, word)):
                if edition := _nearest(self._editions_by_place, place):
                    editions[word] = edition
        return editions

    def mark_of(self, source: Location | str) -> str:
        """The edition of an input file or Spark table, or else the name by which to state it."""
        if isinstance(source, str):
            edition, name = self._editions.get(source, UNSTATED), source
        else:
            edition = _nearest(self._editions_by_place, source)
            name = _nearest(self._inputs_by_place, source) or str(source)
        word = "index" if name in self.settings.index else "input"
        name_to_state = word if name in self.settings.frames else name
        return edition or self._editions.get(word) or FROM + name_to_state

    def marked(self, records: Records) -> Records:
        """Join the `EDITION_COLUMNS` of the records into `Record.edition`."""
        return records.map(partial(_join_editions, self._editions.get("input", FROM + "input")))

    @cached_property
    def _editions(self) -> dict[str, str]:
        old, new = self.settings.old_edition, self.settings.new_edition
        return dict.fromkeys(old, OLD) | dict.fromkeys(new, NEW)

    @cached_property
    def _editions_by_place(self) -> dict[Location, str]:
        old, new = (
            {place for name in names if not is_edition_word(name) for place in _places(name)}
            for names in (self.settings.old_edition, self.settings.new_edition)
        )
        if both := old & new:
            raise UserError(f"{min(both)} is both --old-edition and --new-edition. Keep one.")
        return dict.fromkeys(old, OLD) | dict.fromkeys(new, NEW)

    @cached_property
    def _inputs_by_place(self) -> dict[Location, str]:
        return {place: name for name in self.settings.inputs for place in _places(name)}


def _places(path: str | None) -> Iterable[Location]:
    # Commands share a config file, so it may name files that only another machine has.
    with suppress(UserError):
        return expand(path) if path and not table_named(path) else ()
    return ()


def _nearest(by_place: dict[Location, str], place: Location) -> str:
    """The value of a place, or of the nearest folder above it that has one."""
    while place not in by_place and place.parent != place:
        place = place.parent
    return by_place.get(place, "")


def _join_editions(default: str, batch: pa.RecordBatch) -> pa.RecordBatch:
    records = _MarkedRecord(batch)
    of_row = pc.utf8_lower(records.edition)
    of_table = pc.if_else(pc.equal(records.table_edition, ""), default, records.table_edition)
    editions = pc.if_else(pc.is_in(of_row, pa.array([OLD, NEW])), of_row, of_table)
    return (
        records.with_columns({Record.edition: editions}).without(_MarkedRecord.table_edition).batch
    )
