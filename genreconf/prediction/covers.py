"""Send a scan to review if its first page, which may be a cover sheet, suggests another genre.

The reader describes the page behind a possible cover, and keeps the cover in the column `cover`.
"""

import base64
import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.batches import with_columns
from genreconf.columns import equals
from genreconf.prediction.coder import Coder
from genreconf.prediction.columns import AUTO

REASON = "cover_sheet"


def with_cover_cautions(
    coder: Coder, batch: pa.RecordBatch, least_scores: Array | None = None
) -> pa.RecordBatch:
    """Caution the records whose first leaf, taken alone, would be `auto` with another code."""
    if not {"cover", "caution"} <= set(batch.schema.names):
        return batch
    is_covered = np.asarray(pc.not_equal(batch["cover"].fill_null(""), ""))
    if not is_covered.any():
        return batch
    covered = batch.filter(is_covered)
    least_scores = None if least_scores is None else least_scores[is_covered]
    behind, front = (
        coder.code(leaves, coder.answers(leaves), least_scores).rows
        for leaves in (covered, _first_leaves(covered))
    )
    is_disputed = np.zeros(len(batch), bool)
    is_disputed[is_covered] = equals(front.status, AUTO) & ~equals(
        front.predicted, behind.predicted
    )
    return with_columns(batch, caution=pc.if_else(is_disputed, REASON, batch["caution"]))


def _first_leaves(batch: pa.RecordBatch) -> pa.RecordBatch:
    leaves = [json.loads(cover) for cover in batch["cover"].to_pylist()]
    return with_columns(
        batch,
        text0=pa.array([leaf["text"] for leaf in leaves], pa.string()),
        image=pa.array([base64.b64decode(leaf["image"]) or None for leaf in leaves], pa.binary()),
        evidence=pa.array([leaf["evidence"] for leaf in leaves], pa.string()),
    )
