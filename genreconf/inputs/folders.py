"""Whether a file or a folder is read as tables or as documents."""

import re
from collections.abc import Sequence

from genreconf.errors import UserError
from genreconf.inputs.documents.base import KINDS
from genreconf.inputs.litter import is_hidden
from genreconf.inputs.tables.base import ColumnRequest
from genreconf.inputs.tables.dialect import Dialect
from genreconf.inputs.tables.formats import (
    READERS,
    UNSUPPORTED,
    extension,
    open_table,
    table_file,
    tables_in_zip,
)
from genreconf.inputs.tables.table_file import suffix
from genreconf.inputs.zips import names_in
from genreconf.locations import Location

MAX_NOTES = 10  # More text files than this are a collection, not notes beside a table.

# Names such as `_SUCCESS` and `_temporary/` belong to the programs that wrote the tables.
_HADOOP_HIDDEN = re.compile(r"/_[^/=]*(/|$)")
_NOTES = {"txt", "md"}
_ALSO_DOCUMENTS = {"xlsx", "xlsm", "xlsb", "xls", "ods", "numbers", "zip"}  # Archives hold these.


def must_be_table(place: Location) -> bool:
    """Whether a file that is named by itself cannot be a document, and so must be a table."""
    kind = suffix(place.name)
    return kind == "txt" or kind not in ("", "zip", *KINDS)


def tables_among(
    files: Sequence[Location], folder: Location, wanted: ColumnRequest
) -> list[Location]:
    """The tables of a folder, or none if it is a folder of documents."""
    files = [place for place in files if not _is_skipped(place.path.removeprefix(folder.path))]
    texts = [place for place in files if suffix(place.name) == "txt"]
    texts_are_tables = any(_is_delimited(text, wanted) for text in texts[: MAX_NOTES + 1])
    is_table = {
        place: texts_are_tables if suffix(place.name) == "txt" else _is_table(place, wanted)
        for place in files
    }
    tables = [place for place in files if is_table[place]]
    others = [place for place in files if not is_table[place]]
    documents = _documents_among([place.name for place in others])
    if not tables:
        return []
    if len(documents) <= len(tables):
        may_be_documents = documents and {extension(place) for place in tables} <= _ALSO_DOCUMENTS
        if may_be_documents and not _has_columns(tables[0], wanted):
            return []
    elif _has_columns(tables[0], wanted):
        raise UserError(
            f"{folder} holds documents, but also the table {tables[0].name}, which has the named "
            "columns. Name the table as INPUT, or move it out of the folder."
        )
    else:
        return []
    # A damaged ZIP file may have been one more table, so it gets a message.
    damaged = {place for place in others if extension(place) == "zip" and not names_in(place)}
    return [place for place in files if is_table[place] or place in damaged]


def _is_skipped(path: str) -> bool:
    return is_hidden(path) or bool(_HADOOP_HIDDEN.search(path))


def _documents_among(names: Sequence[str]) -> list[str]:
    """The names of documents, unless they are just a few notes."""
    documents = [name for name in names if suffix(name) in KINDS]
    are_notes = len(documents) <= MAX_NOTES and set(map(suffix, documents)) <= _NOTES
    return [] if are_notes else documents


def _is_table(place: Location, wanted: ColumnRequest) -> bool:
    if suffix(place.name) != "zip":
        return extension(place) in READERS or extension(place) in UNSUPPORTED
    members = [name for name in names_in(place) if not is_hidden(name)]
    if [suffix(name) for name in members] == ["txt"]:
        return _is_delimited(place, wanted)
    tables = tables_in_zip(members)
    return bool(tables) and len(tables) >= len(_documents_among(members))


def _has_columns(place: Location, wanted: ColumnRequest) -> bool:
    try:
        return bool(open_table(place, wanted))
    except UserError:
        return False


def _is_delimited(text: Location, wanted: ColumnRequest) -> bool:
    """Whether a `.txt` file is a table. A single column could be any document."""
    return _has_columns(text, wanted) and Dialect.of(table_file(text), wanted).width > 1
