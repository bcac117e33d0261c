"""The columns in which a home keeps records, so that later nights can code them again."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.batches import roles_of
from genreconf.coding.rules import CONDITION
from genreconf.columns import Column, Declared, Numbers
from genreconf.features.fields import content_columns
from genreconf.home.identity import dedup_keys, record_keys
from genreconf.inputs.records import Columns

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

    columns: Columns
    unseen: tuple[str, ...] = ()

    @cached_property
    def stored_names(self) -> dict[str, str]:
        """The stored name of each role. A kept column goes by name, as its place can change."""
        schema = self.columns.empty().schema
        by_name = {*roles_of(schema, "keep"), *roles_of(schema, CONDITION)}
        roles = self.columns.names.items()
        return {role: KEPT + name if role in by_name else role for role, name in roles}

    @cached_property
    def visible(self) -> dict[str, str]:
        """The user's name of each stored column that a coder sees, the id apart."""
        schema, names = self.columns.empty().schema, self.columns.names
        coded = {
            role: names[role] for kind in ("text", "category") for role in roles_of(schema, kind)
        }
        hidden = {names["id"], *coded.values(), *self.unseen}
        kept = (names[role] for role in roles_of(schema, "keep"))
        return coded | {KEPT + name: name for name in kept if name not in hidden}

    @cached_property
    def content(self) -> list[str]:
        """The stored columns that models learn from."""
        return content_columns(self.columns.empty().schema)

    def stored(self, day: int, is_numbered: bool, batch: pa.RecordBatch) -> pa.RecordBatch:
        """A batch of the inbox as a home keeps it."""
        names = (self.stored_names.get(role, role) for role in batch.schema.names)
        records = StoredRecord(pa.record_batch(dict(zip(names, batch.columns, strict=True))))
        has_id = np.asarray(pc.utf8_length(records.id)) > 0
        described = {StoredRecord.day: day, StoredRecord.has_id: has_id & (not is_numbered)}
        records = StoredRecord(self.completed(records.having(described).batch))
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
        for name in set(content_columns(stored.schema)).symmetric_difference(content):
            if columns.pop(name, None) is None:
                columns[name] = pa.nulls(len(stored), pa.string())
        return pa.record_batch(columns | {"reason": records.reason})


def with_keys(records: StoredRecord, visible: Iterable[str]) -> StoredRecord:
    """Records that have their id, day and content, with the keys that follow from these."""
    content = ["text0", "image"]
    attributes = {name: records.batch[name] for name in visible if name not in content}
    dedup = dedup_keys(records.batch.select(content), attributes)
    keys = record_keys(records.id, dedup, records.has_id, records.day)
    return records.having({StoredRecord.dedup_key: dedup, StoredRecord.key: keys})
