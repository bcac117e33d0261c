"""How records appear on sheets, and the keys by which decisions find them again."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.batches import roles_of, with_columns
from genreconf.features.fields import Fields, content_columns
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.features.spelling import Spelling
from genreconf.inputs.records import Columns
from genreconf.inputs.tables.base import plain_name
from genreconf.nightly.log import KEPT

EARLIER = "earlier decisions"
EXCERPT = 300  # The characters of a document that a sheet shows, and of a cell that are checked.

_OWN_COLUMNS = ("id", "records", "decision", "confidence", "reason", "partial", "ref", EARLIER)


def identity_keys(batch: pa.RecordBatch) -> Array:
    """A record is the same one if its id and its content are."""
    return combine_keys([verbatim_keys(batch["id"]), Fields(batch).exact_keys()])


@dataclass(frozen=True)
class Layout:
    """`columns` are the inbox's, and `kept` gives the names of those kept roles that people see."""

    columns: Columns
    kept: dict[str, str]

    @classmethod
    def of(cls, columns: Columns, weight: str | None) -> "Layout":
        """People see every kept column, but not a survey weight, nor one column twice."""
        kept = {role: name for role, name in columns.names.items() if role.startswith("keep")}
        schema = columns.empty().schema
        shown = {weight, *(columns.names[role] for role in ("id", *content_columns(schema)))}
        return cls(columns, {role: name for role, name in kept.items() if name not in shown})

    def stored(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """What a home keeps of records: the id, the content, and the kept columns by name."""
        columns = {name: batch[name] for name in ("id", *content_columns(batch.schema))}
        return pa.record_batch(
            columns | {KEPT + name: batch[role] for role, name in self.kept.items()}
        )

    @property
    def schema(self) -> pa.Schema:
        """That of stored records."""
        return self.stored(self.columns.empty()).schema

    @property
    def headings(self) -> dict[str, str]:
        """The heading of each stored column that sheets show: the user's name, if it is free."""
        schema, headings = self.schema, {"id": "id"}
        roles = roles_of(schema, "text") + roles_of(schema, "category")
        names = [(role, role, self.columns.names[role]) for role in roles]
        names += [(KEPT + name, "kept", name) for name in self.kept.values()]
        for column, role, name in names:
            is_taken = plain_name(name) in _OWN_COLUMNS or name in headings.values()
            headings[column] = f"{name} ({role})" if is_taken else name
        return headings

    def looks(self, stored: pa.RecordBatch) -> Array:
        """Keys that are equal for records that look the same on a sheet, but for their ids."""
        kept = (verbatim_keys(stored[KEPT + name].fill_null("")) for name in self.kept.values())
        return combine_keys([Fields(stored, Spelling()).equality_keys(), *kept])

    def keys_without_ids(self, stored: pa.RecordBatch) -> Array:
        """`identity_keys` for records that are only numbered: their kept columns stand in."""
        kept = [stored[KEPT + name].fill_null("") for name in self.kept.values()]
        ids = pc.binary_join_element_wise(pa.repeat("", len(stored)), *kept, "\x1f")
        return identity_keys(with_columns(stored, id=ids))
