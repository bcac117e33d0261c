"""Text that a spreadsheet would run as a formula, and the apostrophe that stops it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import utf8_buffers

_FORMULA = r"'*\s*[=+\-@]"  # With any apostrophes, so that adding one can be undone.
# A signed number, a list of such codes, or signs alone: there is nothing in these to compute.
_HARMLESS = r"^([+-]?[0-9.]+( \| [+-]?[0-9.]+)*|[+-]+)$"
_MAY_START = np.isin(np.arange(256), list(b"'=+-@ \t\r\n\f"))


def escape_formulas(texts: pa.Array) -> pa.Array:
    """A column with an apostrophe before each text that would be a formula."""
    if pa.types.is_dictionary(texts.type):
        texts = texts.dictionary_decode()
    if texts.type not in (pa.string(), pa.large_string()):
        return texts
    data, offsets = utf8_buffers(texts)
    if not len(data) or not _MAY_START[data.take(offsets[:-1], mode="clip")].any():
        return texts
    is_formula = pc.and_not(
        pc.match_substring_regex(texts, f"^{_FORMULA}"), pc.match_substring_regex(texts, _HARMLESS)
    )
    return pc.if_else(is_formula, pc.replace_substring_regex(texts, f"^{_FORMULA}", r"'\0"), texts)


def unescape_formulas(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Columns of text as they were before `escape_formulas`."""
    for at, texts in enumerate(batch.columns):
        if pc.starts_with(texts, "'").true_count:
            plain = pc.replace_substring_regex(texts, f"^'({_FORMULA})", r"\1")
            batch = batch.set_column(at, batch.schema.names[at], plain)
    return batch
