"""A night's review and audit sheets, made from its stream of predictions.

Each row of a sheet has a `ref`, by which its records are found when the sheet comes back. So
nothing that a spreadsheet does to ids or texts can matter.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.batches import roles_of
from genreconf.coding.current_codes import SUGGESTIONS
from genreconf.features.fields import content_columns
from genreconf.inputs.tables.base import plain_name
from genreconf.storage import tables
from genreconf.storage.sheets import write_sheet
from genreconf.tally import Tally

RECORDS = "sheet_records.parquet"
REVIEW, AUDIT = "review.xlsx", "audit.xlsx"

_OWN_COLUMNS = ("id", "records", "decision", "confidence", "reason", "partial", "ref")


class Sheets:
    """Takes in coded batches that also have content, `text_key`, `draw` and `by_person` columns.

    The records for review wait in a file, and only their texts' counts are held.
    """

    def __init__(self, spool: Path, audit_size: int) -> None:
        self._spool, self._audit_size = spool, audit_size
        self._writer: pa.ipc.RecordBatchStreamWriter | None = None
        self._counts = Tally()
        self._audit: pa.Table | None = None

    def add(self, batch: pa.RecordBatch) -> None:
        """Note the records that need a person, and draw from the `auto` ones."""
        waiting = batch.filter(pc.is_in(batch["status"], pa.array(["review", "partial"])))
        self._writer = self._writer or pa.ipc.new_stream(str(self._spool), batch.schema)
        self._writer.write_batch(waiting)
        self._counts.add(waiting["text_key"].to_numpy(), np.ones(len(waiting), np.uint64))
        by_model = pc.and_not(pc.equal(batch["status"], "auto"), batch["by_person"])
        drawn = [pa.table(batch.filter(by_model)), *([] if self._audit is None else [self._audit])]
        pool = pa.concat_tables(drawn)
        self._audit = pool.take(pc.sort_indices(pool["draw"])[: self._audit_size])

    def write(
        self,
        folder: Path,
        run: str,
        names: dict[str, str],
        title_of: Callable[[str], str],
        rows: int,
    ) -> dict[str, int]:
        """Write both sheets and their records, and count their rows. `names` head the content."""
        assert self._writer is not None
        assert self._audit is not None
        self._writer.close()
        keys, counts = self._counts.items()
        order = np.argsort(-counts, kind="stable")[:rows]
        chosen = pa.array(keys[order])
        with pa.ipc.open_stream(pa.memory_map(str(self._spool))) as spool:
            everyone = spool.read_all()
            places = pc.index_in(everyone["text_key"], chosen)
            waiting, places = everyone.filter(places.is_valid()), np.asarray(places.drop_null())
        by_text = pa.table({"place": places, "id": waiting["id"]})
        in_order = pc.sort_indices(by_text, [("place", "ascending"), ("id", "ascending")])
        firsts = in_order.take(np.searchsorted(np.sort(places), np.arange(len(chosen))))
        refs = _refs(f"{run}/R", len(chosen))
        review = waiting.take(firsts)
        columns = {"records": counts[order], **_shown(review, names), "decision": _blank(review)}
        suggestions = review["suggestions"].combine_chunks()
        columns |= {
            f"suggestion {at + 1}": _titled(suggestions, at, title_of) for at in range(SUGGESTIONS)
        }
        columns |= {name: review[name] for name in ("confidence", "reason")}
        if pc.any(pc.not_equal(review["partial"], "")).as_py():
            columns["partial"] = review["partial"]
        audit, audit_refs = self._audit, _refs(f"{run}/A", len(self._audit))
        blind = _shown(audit, names) | {"decision": _blank(audit), "ref": audit_refs}
        widths = dict.fromkeys(
            [*names.values(), *(name for name in columns if "sugg" in name), "ref"], 38
        )
        write_sheet(folder / REVIEW, pa.table(columns | {"ref": refs}), widths | {"records": 8})
        write_sheet(folder / AUDIT, pa.table(blind), widths)
        kept = ["id", "predicted", *content_columns(audit.schema)]
        pieces = [(waiting, refs.take(places)), (audit, audit_refs)]
        tables.write(
            folder / RECORDS, [own.select(kept).append_column("ref", ref) for own, ref in pieces]
        )
        return {
            "review_rows": len(chosen),
            "review_rows_left_out": len(keys) - len(chosen),
            "audit_rows": len(audit),
        }


def _refs(prefix: str, count: int) -> pa.Array:
    return pc.binary_join_element_wise(
        prefix, pa.array(np.arange(1, count + 1)).cast(pa.string()), ""
    )


def _blank(table: pa.Table) -> pa.Array:
    return pa.repeat("", len(table))


def _shown(table: pa.Table, names: dict[str, str]) -> dict[str, pa.Array]:
    """The id, the texts and the categories, under the user's names where those are free."""
    shown = {"id": table["id"]}
    for role in roles_of(table.schema, "text") + roles_of(table.schema, "category"):
        is_taken = plain_name(names[role]) in _OWN_COLUMNS or names[role] in shown
        shown[f"{names[role]} ({role})" if is_taken else names[role]] = table[role]
    return shown


def _titled(suggestions: pa.Array, place: int, title_of: Callable[[str], str]) -> pa.Array:
    codes = pc.list_slice(suggestions, place, place + 1, return_fixed_size_list=True).values
    encoded = codes.dictionary_encode()
    titled = [f"{code}  {title_of(code)}".strip() for code in encoded.dictionary.to_pylist()]
    return pa.DictionaryArray.from_arrays(encoded.indices, pa.array(titled, pa.string()))
