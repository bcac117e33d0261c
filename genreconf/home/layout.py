"""The columns in which a home keeps records, so that later nights can code them again."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.columns import Column, Declared, Numbers
from genreconf.home.identity import dedup_keys, record_keys
from genreconf.inputs.records import ColumnMapping
from genreconf.records import Record, content_columns

KEPT = "kept:"  # Starts the stored name of a column that is known by the user's name for it.


class StoredRecord(Declared):
    """A record in a home. It also has its texts, categories and image, and its kept columns."""

    id = Column(pa.string(), "")
    has_id = Numbers(pa.bool_())  # Otherwise `id` is its row number, or empty.
    day = Numbers(pa.int32())  # The night on which it was delivered.
    key = Numbers(pa.uint64())
    dedup_key = Numbers(pa.uint64())
    reason = Column(pa.string())  # Why it was rejected, or null.


@dataclass(frozen=True)
class Layout:
    """Turns the inbox's records into stored ones, and back.

    Attributes:
        columns: The inbox's columns.
        unseen: The kept columns that coders do not need, such as a survey weight.
    """

    columns: ColumnMapping
    unseen: tuple[str, ...] = ()

    @cached_property
    def stored_names(self) -> dict[str, str]:
        """The stored name of each role. A kept column goes by name, as its place can change."""
        return {
            role: KEPT + name if role in Record.kept or role in Record.conditions else role
            for role, name in self.columns.names.items()
        }

    @cached_property
    def visible(self) -> dict[str, str]:
        """The user's name of each stored column that a coder sees, the id apart."""
        names = self.columns.names
        roles = *Record.texts.among(names), *Record.categories.among(names)
        coded = {role: names[role] for role in roles}
        hidden = {names[Record.id.name], *coded.values(), *self.unseen}
        kept = (names[role] for role in Record.kept.among(names))
        return coded | {KEPT + name: name for name in kept if name not in hidden}

    @cached_property
    def content(self) -> list[str]:
        """The stored columns that models learn from."""
        return content_columns(self.columns.names)

    def stored(self, day: int, is_numbered: bool, batch: pa.RecordBatch) -> pa.RecordBatch:
        """A batch of the inbox as a home keeps it."""
        names = (self.stored_names.get(role, role) for role in batch.schema.names)
        records = StoredRecord(pa.record_batch(dict(zip(names, batch.columns, strict=True))))
        has_id = np.asarray(pc.utf8_length(records.id)) > 0
        described = {StoredRecord.day: day, StoredRecord.has_id: has_id & (not is_numbered)}
        records = StoredRecord(self.completed(records.with_columns(described).batch))
        return with_keys(records, self.visible).batch

    def completed(self, stored: pa.RecordBatch) -> pa.RecordBatch:
        """Stored records with empty columns for those that the job has gained since."""
        empty = self.columns.empty()
        for role, name in self.stored_names.items():
            if name not in stored.schema.names:
                stored = stored.append_column(name, pa.nulls(len(stored), empty[role].type))
        return stored

    def restored(self, records: StoredRecord, content: list[str]) -> pa.RecordBatch:
        """Stored records as a reader gives them, for a model that knows the `content` columns."""
        stored = self.completed(records.batch)
        columns = dict(zip(stored.schema.names, stored.columns, strict=True))
        columns |= {role: stored[name] for role, name in self.stored_names.items()}
        for name in set(content_columns(stored.schema.names)).symmetric_difference(content):
            if columns.pop(name, None) is None:
                columns[name] = pa.nulls(len(stored), pa.string())
        return pa.record_batch(columns | {Record.reason.name: records.reason})


def with_keys(records: StoredRecord, visible: Iterable[str]) -> StoredRecord:
    """Records that have their id, day and content, with the keys that follow from these."""
    content = [Record.text.name, Record.image.name]
    attributes = {name: records.batch[name] for name in visible if name not in content}
    dedup = dedup_keys(records.batch.select(content), attributes)
    keys = record_keys(records.id, dedup, records.has_id, records.day)
    return records.with_columns({StoredRecord.dedup_key: dedup, StoredRecord.key: keys})
