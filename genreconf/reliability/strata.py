"""Strata: kinds of record that differ so much that each gets its own thresholds.

Their mix changes between training and use. Under one threshold, the accuracy of easy records would
hide the errors of the others.
"""

from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.columns import equals
from genreconf.records import Record

STRATA: Final = "seen", "new", "ocr", "image"
SEEN, NEW, OCR, IMAGE = range(len(STRATA))

DESCRIPTIONS = {
    "seen": "texts seen in training",
    "new": "new texts",
    "ocr": "pages read by OCR",
    "image": "pages without text",
}


def strata_of(batch: pa.RecordBatch) -> Array:
    """Each record's stratum, supposing that training has not seen its text."""
    records, strata = Record(batch), np.full(len(batch), NEW)
    if records.evidence is not None:
        strata[equals(records.evidence, "ocr")] = OCR
    if records.has(Record.image) and records.image.null_count < len(batch):
        has_image, has_text = (
            np.asarray(pc.binary_length(values).fill_null(0)) > 0
            for values in (records.image, records.text)
        )
        strata[has_image & ~has_text] = IMAGE
    return strata
