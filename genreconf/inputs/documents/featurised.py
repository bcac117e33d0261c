"""Documents that were read earlier, by `featurise`, and perhaps not as they are wanted now."""

import logging
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.columns import equals
from genreconf.errors import UserError
from genreconf.inputs.documents.reading import Reading
from genreconf.inputs.documents.sampled import from_json, to_json
from genreconf.inputs.tables.base import STAMP, Table
from genreconf.records import Record

log = logging.getLogger(__name__)


def reading_for(tables: Sequence[Table], trained: Reading | None, ocr: bool) -> Reading:
    """The reading to use: a `trained` model's, or else that of featurised tables, or the newest."""
    stored = {reading for table in tables if (reading := _reading_of(table))}
    chosen = trained or min(stored, default=Reading())
    chosen = Reading(chosen.version, chosen.ocr and ocr)
    if trained and not all(other.can_replace(trained) for other in stored):
        raise UserError(
            "The documents were featurised by another release than the model's training set, and "
            "that release reads them differently. Give the folder of documents itself, or "
            "featurise and train with one release."
        )
    if any(other.version != chosen.version or other.ocr < chosen.ocr for other in stored):
        log.warning(
            "The featurised documents were read in another way than %s: with --no-ocr, or by "
            "another release. Give the folder of documents itself, or featurise it again.",
            "the model's" if trained else "each other",
        )
    return chosen


def as_read(reading: Reading, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Records with their evidence named, and without text from OCR unless `reading` has it."""
    records = Record(batch)
    # Older files do not say what evidence they had, but had no OCR.
    has_text = pc.not_equal(records.text.fill_null(""), "")
    implied = pc.if_else(records.image.is_valid(), pc.if_else(has_text, "text", "image"), "")
    evidence = pc.if_else(pc.equal(records.evidence, ""), implied, records.evidence)
    records = records.with_columns({Record.evidence: evidence})
    if not reading.ocr:
        unread = {Record.text: "", Record.cover: "", Record.evidence: "image"}
        records = records.overwritten(equals(evidence, "ocr"), unread)
    if records.leaves is not None and not reading.samples_leaves:
        records = records.with_columns({Record.leaves: ""})
    elif records.leaves is not None and not reading.ocr:
        leaves = list(map(_without_ocr, records.leaves.to_pylist()))
        records = records.with_columns({Record.leaves: leaves})
    return records.batch


def _without_ocr(leaves: str | None) -> str:
    blind = [
        leaf._replace(text="", evidence="image") if leaf.evidence == "ocr" else leaf
        for leaf in from_json(leaves)
    ]
    return to_json(blind) if blind else ""


def _reading_of(table: Table) -> Reading | None:
    """The reading of a featurised table, whose name starts each stamp."""
    if STAMP in table.columns:
        for batch in table.batches():
            for stamp in batch[STAMP].drop_null()[:1].to_pylist():
                return Reading.named(stamp.partition(":")[0])
    return None
