"""Write a night's review and audit sheets. Each row has a `ref`, by which it is found again."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.coding.current_codes import SUGGESTIONS
from genreconf.columns import Column, Numbers, equals
from genreconf.home.layout import KEPT, Layout
from genreconf.inputs.tables.base import normalised_name
from genreconf.records import Record
from genreconf.review.log import SheetRow
from genreconf.storage.pictures import add_thumbnails
from genreconf.storage.sheets import write_sheet

REVIEW, AUDIT = "review.xlsx", "audit.xlsx"
DECISION, REF, EARLIER = "decision", "ref", "earlier decisions"
BY_PAGE = "genres by page"
EXCERPT = 300  # The characters of a document that a sheet shows, and of a cell that are checked.

_OUR_HEADINGS = ("id", "records", DECISION, "confidence", "reason", "partial", REF, EARLIER)
_WIDE, _NARROW = 38, 8  # Characters.


class ReviewRow(SheetRow):
    """A row of the review sheet, with what helps a coder to decide."""

    records = Numbers(pa.int64(), 1)  # How many records the decision will settle.
    review_reason = Column(pa.string())
    suggestions = Column(pa.list_(pa.string()))
    partial = Column(pa.string(), "")
    earlier = Column(pa.string())  # For a ruling: what was entered or answered before.
    link = Column(pa.string())  # For a document: its file.
    genres_by_page = Column(pa.string())  # For a document of mixed genres.


def headings(layout: Layout) -> dict[str, str]:
    """The heading of each stored column that sheets show: the user's name, if that is free."""
    chosen = {SheetRow.id.name: "id"}
    for column, name in layout.visible.items():
        is_taken = normalised_name(name) in _OUR_HEADINGS or name in chosen.values()
        role = "kept" if column == KEPT + name else column
        chosen[column] = f"{name} ({role})" if is_taken else name
    return chosen


@dataclass(frozen=True)
class Sheets:
    """Writes the sheets of a run, `DATE/ATTEMPT`, in a folder."""

    folder: Path
    layout: Layout
    run: str

    def write_audit(self, rows: ReviewRow) -> ReviewRow:
        """Write the audit sheet, which hides the model's answers. Returns the rows with refs."""
        rows = rows.with_columns(
            {SheetRow.ref: self._refs("A", len(rows)), SheetRow.is_audit: True}
        )
        self._write(AUDIT, self._questions(rows) | {REF: rows.ref}, rows)
        return rows

    def write_review(self, rows: ReviewRow, title_of: Callable[[str], str]) -> ReviewRow:
        """Write the review sheet. Returns the rows with refs."""
        rows = rows.with_columns(
            {SheetRow.ref: self._refs("R", len(rows)), SheetRow.is_review: True}
        )
        columns = {"records": rows.records, **self._questions(rows)}
        if rows.earlier.null_count < len(rows):
            columns[EARLIER] = rows.earlier
        for place in range(SUGGESTIONS):
            columns[f"suggestion {place + 1}"] = _titled(rows.suggestions, place, title_of)
        columns |= {"confidence": rows.confidence, "reason": rows.review_reason}
        if rows.genres_by_page.null_count < len(rows):
            columns[BY_PAGE] = rows.genres_by_page
        if not equals(rows.partial, "").all():
            columns["partial"] = rows.partial
        self._write(REVIEW, columns | {REF: rows.ref}, rows)
        return rows

    def _questions(self, rows: ReviewRow) -> dict[str, pa.Array]:
        """What a coder sees of the records, and room to decide. A document shows only its start."""
        stored = self.layout.completed(rows.batch)
        columns = {heading: stored[column] for column, heading in headings(self.layout).items()}
        if rows.link.null_count < len(rows):
            heading = headings(self.layout)[Record.text.name]
            start = pc.utf8_slice_codeunits(columns[heading], 0, EXCERPT)
            columns[heading] = pc.replace_substring_regex(start, r"\s+", " ")
        return columns | {DECISION: pa.repeat("", len(rows))}

    def _write(self, name: str, columns: dict[str, pa.Array], rows: ReviewRow) -> None:
        wide = [heading for heading in headings(self.layout).values() if heading != "id"]
        wide += [EARLIER, BY_PAGE, REF]
        wide += [f"suggestion {place + 1}" for place in range(SUGGESTIONS)]
        widths = dict.fromkeys(wide, _WIDE) | {"records": _NARROW}
        write_sheet(self.folder / name, pa.table(columns), widths)
        add_thumbnails(self.folder / name, pa.table(rows.batch))

    def _refs(self, letter: str, count: int) -> pa.Array:
        numbers = pa.array(np.arange(1, count + 1)).cast(pa.string())
        return pc.binary_join_element_wise(f"{self.run}/{letter}", numbers, "")


def _titled(suggestions: pa.Array, place: int, title_of: Callable[[str], str]) -> pa.Array:
    codes = pc.list_slice(suggestions, place, place + 1, return_fixed_size_list=True).values
    encoded = codes.dictionary_encode()
    titled = [f"{code}  {title_of(code)}".strip() for code in encoded.dictionary.to_pylist()]
    return pa.DictionaryArray.from_arrays(encoded.indices, pa.array(titled, pa.string()))
