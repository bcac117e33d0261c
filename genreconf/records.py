"""The columns of a record, and their roles.

Every reader turns its input into Arrow batches with these columns, whatever the user's file calls
them. Stored models and nightly homes hold these column names, so they must not change.
`features.fields.Fields` computes a record's keys from its content columns.
"""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.columns import Column, Declared, NumberedColumns, OptionalColumn

EXCERPT = 120  # The characters of a text that reports show.


class Record(Declared):
    """A batch of records. A plain `Column` that the batch lacks is read as nulls."""

    id = Column(pa.string())
    reason = Column(pa.string())  # Why the row was rejected, or null for a usable record.

    # The content, which models learn from.
    texts = NumberedColumns("text")
    text = texts[0]  # Every record has this first text, which is the one that rules match.
    categories = NumberedColumns("category")
    image = Column(pa.binary())  # The layout of a document's first page.

    # Columns that no model sees.
    kept = NumberedColumns("keep")  # Those of `--keep`, which are copied to the output.
    conditions = NumberedColumns("rules")  # Those that the conditions of rules test.
    subgroups = NumberedColumns("by")  # Those of `--by`, whose values may have separate thresholds.

    # Only labelled records have these.
    label = Column(pa.string())
    weight = OptionalColumn(pa.float64())
    group = OptionalColumn(pa.string())  # Records of one group stay in one fold.
    count = OptionalColumn(pa.float64())  # For `confusion`: the records that a row stands for.
    edition = OptionalColumn(pa.string())  # The label's edition, if there is a crosswalk.
    split = OptionalColumn(pa.int32())  # Training numbers the old codes that have been split.

    # Only documents have these.
    evidence = OptionalColumn(pa.string())  # What could be read: `text`, `ocr` or `image`.
    caution = OptionalColumn(pa.string())  # The reader's reason why a person should look.
    cover = OptionalColumn(pa.string())  # The cover pages that the reader skipped, as JSON.
    leaves = OptionalColumn(pa.string())  # Pages sampled through a long file, as JSON.
    link = OptionalColumn(pa.string())
    thumbnail = OptionalColumn(pa.binary())
    stamp = OptionalColumn(pa.string())  # Changes whenever the document's file does.
    filing_name = OptionalColumn(pa.string())  # The file's name in the folders of `--sort-into`.

    # Facts about a document's file. They are text here, and typed in a prediction.
    sha256 = OptionalColumn(pa.string())
    bytes = OptionalColumn(pa.string())
    format = OptionalColumn(pa.string())
    pages = OptionalColumn(pa.string())
    duplicate_of = OptionalColumn(pa.string())

    @property
    def excerpts(self) -> pa.Array:
        """The start of each record's texts, on one line."""
        starts = (pc.utf8_slice_codeunits(text, 0, EXCERPT) for text in self.texts.values())
        joined = pc.binary_join_element_wise(*starts, " / ", null_handling="replace")
        return pc.replace_substring_regex(joined, r"[\x00-\x1f]+", " ")


FILE_FACTS = Record.sha256, Record.bytes, Record.format, Record.pages, Record.duplicate_of


def role_of(name: str) -> str:
    """A column's name without its number, such as `text` for `text1`."""
    numbered = Record.texts, Record.categories, Record.kept, Record.conditions, Record.subgroups
    return next((columns.role for columns in numbered if name in columns), name)


def content_columns(names: Iterable[str]) -> list[str]:
    """Those of the column names that features come from, sorted."""
    return sorted(
        name
        for name in names
        if name in Record.texts or name in Record.categories or name == Record.image.name
    )
