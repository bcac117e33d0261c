"""Kinds of record that differ so widely that each gets a bound of its own.

Their mix changes from training to use, so under one bound the easy ones would pay for the others.
"""

from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array

STRATA: Final = "seen", "new", "ocr", "image"
SEEN, NEW, OCR, IMAGE = range(len(STRATA))

DESCRIPTIONS = {
    "seen": "texts seen in training",
    "new": "new texts",
    "ocr": "pages read by OCR",
    "image": "pages without text",
}


def strata_of(batch: pa.RecordBatch) -> Array:
    """Each record's stratum, unless it has been seen."""
    strata = np.full(len(batch), NEW)
    if "evidence" in batch.schema.names:
        strata[np.asarray(pc.equal(batch["evidence"], "ocr").fill_null(False))] = OCR
    if "image" in batch.schema.names and batch["image"].null_count < len(batch):
        has_image, has_text = (
            np.asarray(pc.binary_length(batch[name]).fill_null(0)) > 0
            for name in ("image", "text0")
        )
        strata[has_image & ~has_text] = IMAGE
    return strata
