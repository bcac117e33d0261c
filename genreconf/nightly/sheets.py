"""A night's review and audit sheets, made from its stream of predictions.

Each row of a sheet has a `ref`, by which its records are found when the sheet comes back.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.batches import whole
from genreconf.coding.current_codes import SUGGESTIONS
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.nightly.layout import EARLIER, EXCERPT, Layout
from genreconf.nightly.log import stack
from genreconf.storage.pictures import show_documents
from genreconf.storage.sheets import write_sheet
from genreconf.tally import Tally

REVIEW, AUDIT = "review.xlsx", "audit.xlsx"

_WIDE, _NARROW = 38, 8  # Characters.


class Sheets:
    """Takes in the working columns of coded batches, and writes both sheets.

    The records for review wait in the file `spool`, and only the counts of their looks are held.
    """

    def __init__(self, spool: Path, layout: Layout, run: str, audit_size: int) -> None:
        self._spool, self._layout, self._run, self._audit_size = spool, layout, run, audit_size
        self._writer: pa.ipc.RecordBatchStreamWriter | None = None
        self._counts = Tally()
        self._audit: list[pa.Table] = []

    def add(self, batch: pa.RecordBatch) -> None:
        """Note the records that need a person, and draw from those that the model is sure of."""
        needs_a_person = pc.is_in(batch["status"], pa.array(["review", "partial"]))
        waiting = batch.filter(pc.and_not(needs_a_person, batch["is_reopened"]))
        self._writer = self._writer or pa.ipc.new_stream(str(self._spool), batch.schema)
        self._writer.write_batch(waiting)
        self._counts.add(waiting["look"].to_numpy(), np.ones(len(waiting), np.uint64))
        pool = pa.concat_tables([pa.table(batch.filter(batch["is_sure"])), *self._audit])
        self._audit = [pool.take(pc.sort_indices(pool["draw"])[: self._audit_size])]

    def write_audit(self, folder: Path) -> pa.Table:
        """Write the audit sheet, which hides the machine's codes, and return its records."""
        (audit,) = self._audit
        refs = _refs(f"{self._run}/A", len(audit))
        columns = self._shown(audit) | {"decision": _blank(audit), "ref": refs}
        self._write(folder / AUDIT, columns, audit)
        return audit.append_column("ref", refs)

    def write_review(
        self, folder: Path, reopened: pa.RecordBatch, most: int, title_of: Callable[[str], str]
    ) -> tuple[pa.Table, int, int]:
        """Write the review sheet: the reopened records first, then the commonest looks.

        Returns its records, its number of rows, and how many more did not fit.
        """
        again = combine_keys([self._layout.looks(reopened), verbatim_keys(reopened[EARLIER])])
        again_looks, again_counts = _commonest(*np.unique(again, return_counts=True))
        new_looks, new_counts = _commonest(*self._counts.items())
        room = max(most - len(new_looks), most // 2)  # Those left out come again tomorrow.
        looks = pa.array(np.concatenate([again_looks[:room], new_looks])[:most])
        counts = np.concatenate([again_counts[:room], new_counts])

        records = stack(
            [pa.table(reopened.append_column("look", pa.array(again))), self._waiting(looks)]
        )
        records = records.append_column("row", pc.index_in(records["look"], looks))
        records = records.filter(records["row"].is_valid())
        records = pa.table(whole(records.sort_by([("row", "ascending"), ("id", "ascending")])))
        review = records.take(np.searchsorted(records["row"].to_numpy(), np.arange(len(looks))))

        columns = {"records": counts[:most], **self._shown(review), "decision": _blank(review)}
        if len(reopened):
            columns[EARLIER] = review[EARLIER]
        suggestions = review["suggestions"].combine_chunks()
        for place in range(SUGGESTIONS):
            columns[f"suggestion {place + 1}"] = _titled(suggestions, place, title_of)
        columns |= {"confidence": review["confidence"].fill_null(0), "reason": review["reason"]}
        if pc.any(pc.not_equal(review["partial"], "")).as_py():
            columns["partial"] = review["partial"]
        refs = _refs(f"{self._run}/R", len(looks))
        self._write(folder / REVIEW, columns | {"ref": refs}, review)
        records = records.append_column("ref", refs.take(records["row"]))
        return records, len(looks), len(again_looks) + len(new_looks) - len(looks)

    def _waiting(self, looks: pa.Array) -> pa.Table:
        """The spooled records that have one of these looks."""
        assert self._writer is not None
        self._writer.close()
        with pa.ipc.open_stream(pa.memory_map(str(self._spool))) as spool:
            everyone = spool.read_all()
            return everyone.filter(pc.is_in(everyone["look"], looks))

    def _shown(self, records: pa.Table) -> dict[str, pa.Array]:
        """A document shows only the start of its text."""
        shown = {}
        for column, heading in self._layout.headings.items():
            shown[heading] = records[column]
            if "link" in records.column_names and column.startswith("text"):
                start = pc.utf8_slice_codeunits(records[column], 0, EXCERPT)
                shown[heading] = pc.replace_substring_regex(start, r"\s+", " ")
        return shown

    def _write(self, path: Path, columns: dict[str, pa.Array], records: pa.Table) -> None:
        wide = [name for name in self._layout.headings.values() if name != "id"]
        wide += [EARLIER, "ref", *(name for name in columns if name.startswith("suggestion"))]
        write_sheet(path, pa.table(columns), dict.fromkeys(wide, _WIDE) | {"records": _NARROW})
        show_documents(path, records)


def _commonest(keys: Array, counts: Array) -> tuple[Array, Array]:
    order = np.argsort(-counts, kind="stable")
    return keys[order], counts[order]


def _refs(prefix: str, count: int) -> pa.Array:
    numbers = pa.array(np.arange(1, count + 1)).cast(pa.string())
    return pc.binary_join_element_wise(prefix, numbers, "")


def _blank(table: pa.Table) -> pa.Array:
    return pa.repeat("", len(table))


def _titled(suggestions: pa.Array, place: int, title_of: Callable[[str], str]) -> pa.Array:
    codes = pc.list_slice(suggestions, place, place + 1, return_fixed_size_list=True).values
    encoded = codes.dictionary_encode()
    titled = [f"{code}  {title_of(code)}".strip() for code in encoded.dictionary.to_pylist()]
    return pa.DictionaryArray.from_arrays(encoded.indices, pa.array(titled, pa.string()))
