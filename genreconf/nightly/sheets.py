"""A night's review and audit sheets.

Each row of a sheet has a `ref`, by which its records are found when the sheet comes back.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.batches import whole
from genreconf.coding.current_codes import SUGGESTIONS
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.nightly.layout import EARLIER, EXCERPT, Layout
from genreconf.nightly.log import stack
from genreconf.nightly.sampling import FirstOfEachRow, Looks, OnRows
from genreconf.storage.pictures import show_documents
from genreconf.storage.sheets import write_sheet

REVIEW, AUDIT = "review.xlsx", "audit.xlsx"

_WIDE, _NARROW = 38, 8  # Characters.


@dataclass(frozen=True)
class ReviewRows:
    """The rows of a review sheet: those of the reopened records, then the commonest new looks.

    Attributes:
        reopened: The reopened records that are behind a row, with their `row` and `ref`.
        new: The step that finds the other records behind the rows.
        counts: Each row's number of records.
        left_out: How many more rows there would have been.
    """

    reopened: pa.RecordBatch
    new: OnRows
    counts: Array
    left_out: int

    @classmethod
    def of(cls, sheets: "Sheets", reopened: pa.RecordBatch, new: Looks, most: int) -> Self:
        """Reopened records that do not fit come again tomorrow, so they leave half to the new."""
        keys = combine_keys([sheets.layout.looks(reopened), verbatim_keys(reopened[EARLIER])])
        again = Looks.among(keys, max(most - new.distinct, most // 2))
        looks = pa.array(np.concatenate([again.keys, new.keys])[:most])
        on_rows = OnRows(looks, _refs(f"{sheets.run}/R", len(looks)))
        return cls(
            reopened=on_rows(reopened.append_column("look", pa.array(keys))),
            new=on_rows,
            counts=np.concatenate([again.counts, new.counts])[:most],
            left_out=again.distinct + new.distinct - len(looks),
        )


@dataclass(frozen=True)
class Sheets:
    """Writes the sheets of a run, `DATE/ATTEMPT`, in a folder."""

    folder: Path
    layout: Layout
    run: str

    def write_audit(self, audit: pa.Table) -> pa.Table:
        """Write the audit sheet, which hides the machine's codes. Returns the records with refs."""
        refs = _refs(f"{self.run}/A", len(audit))
        columns = self._shown(audit) | {"decision": _blank(audit), "ref": refs}
        self._write(self.folder / AUDIT, columns, audit)
        return audit.append_column("ref", refs)

    def write_review(self, rows: ReviewRows, new: pa.Table, title_of: Callable[[str], str]) -> None:
        """Write the review sheet, given the first of the `new` records behind each row."""
        reopened = FirstOfEachRow()
        reopened.add(rows.reopened)
        review = pa.table(whole(stack([reopened.records, new])))
        columns = {"records": rows.counts, **self._shown(review), "decision": _blank(review)}
        if len(rows.reopened):
            columns[EARLIER] = review[EARLIER]
        suggestions = review["suggestions"].combine_chunks()
        for place in range(SUGGESTIONS):
            columns[f"suggestion {place + 1}"] = _titled(suggestions, place, title_of)
        columns |= {"confidence": review["confidence"].fill_null(0), "reason": review["reason"]}
        if pc.any(pc.not_equal(review["partial"], "")).as_py():
            columns["partial"] = review["partial"]
        self._write(self.folder / REVIEW, columns | {"ref": review["ref"]}, review)

    def _shown(self, records: pa.Table) -> dict[str, pa.Array]:
        """A document shows only the start of its text."""
        shown = {}
        for column, heading in self.layout.headings.items():
            shown[heading] = records[column]
            if "link" in records.column_names and column.startswith("text"):
                start = pc.utf8_slice_codeunits(records[column], 0, EXCERPT)
                shown[heading] = pc.replace_substring_regex(start, r"\s+", " ")
        return shown

    def _write(self, path: Path, columns: dict[str, pa.Array], records: pa.Table) -> None:
        wide = [name for name in self.layout.headings.values() if name != "id"]
        wide += [EARLIER, "ref", *(name for name in columns if name.startswith("suggestion"))]
        write_sheet(path, pa.table(columns), dict.fromkeys(wide, _WIDE) | {"records": _NARROW})
        show_documents(path, records)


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
