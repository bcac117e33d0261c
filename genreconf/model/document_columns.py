"""The columns that only the predictions for documents have."""

import pyarrow as pa
import pyarrow.compute as pc

FILE_FACTS = {
    "sha256": pa.string(),
    "bytes": pa.int64(),
    "format": pa.string(),
    "pages": pa.int64(),
    "duplicate_of": pa.string(),
}
"""What is recorded of a document's file. In a batch of records they are all text."""


def with_document_columns(rows: pa.RecordBatch, records: pa.RecordBatch) -> pa.RecordBatch:
    """The predictions, with the file facts and the `evidence` that their records have."""
    available = set(records.schema.names) - set(rows.schema.names)
    for name, kind in FILE_FACTS.items():
        if name in available:
            values = pc.if_else(pc.equal(records[name], ""), None, records[name])
            rows = rows.append_column(name, values.cast(kind))
    return rows.append_column("evidence", records["evidence"]) if "evidence" in available else rows
