"""From INPUT arguments to the tables and documents that they name."""

import glob
import logging
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from pyarrow.fs import FileInfo

from genreconf.errors import UserError
from genreconf.inputs.documents.folder import KINDS, Document
from genreconf.inputs.tables.base import Table, Wanted
from genreconf.inputs.tables.delimited import Delimited
from genreconf.inputs.tables.json_lines import JsonLines
from genreconf.inputs.tables.parquet import Parquet
from genreconf.inputs.tables.workbook import Sheet
from genreconf.locations import Location

log = logging.getLogger(__name__)

READERS: dict[str, Callable[[Location, Wanted], Sequence[Table]]] = {
    **dict.fromkeys(("csv", "tsv", "tab", "psv", "txt"), Delimited.open),
    **dict.fromkeys(("jsonl", "ndjson", "json"), JsonLines.open),
    **dict.fromkeys(("parquet", "parq", "pq"), Parquet.open),
    **dict.fromkeys(("xlsx", "xlsm"), Sheet.open),
}

# In a folder these get a message, since passing over them would lose their records.
_OTHER_TABLES = {
    *("xls", "xlsb", "ods", "sav", "dta", "sas7bdat", "avro", "orc"),
    *("zip", "bz2", "xz", "zst"),
}
_BOOKKEEPING = re.compile(r"_SUCCESS|\.genreconf|\..*\.crc")


def extension(place: Location) -> str:
    """A file's extension in lower case, looking through `.gz`."""
    return place.name.lower().removesuffix(".gz").rpartition(".")[2]


def expand(location: str) -> list[Location]:
    """The files and folders that an argument names. A name that exists is never a pattern."""
    place = Location.of(location)
    if place.exists():
        return [place]
    if not place.root:
        matches = [Location(path) for path in sorted(glob.glob(place.path, recursive=True))]
    else:
        matches = [Location("/" * place.path.startswith("/"), place.root)]
        for part in place.path.strip("/").split("/"):
            matches = [child for folder in matches for child in _children(folder, part)]
    if not matches:
        raise UserError(f"There is no file or folder {place}. Check the path.")
    return matches


def find_inputs(locations: Sequence[str], wanted: Wanted) -> tuple[list[Location], list[Document]]:
    """The table files and the documents that INPUT arguments name, each once."""
    tables: list[Location] = []
    documents: list[Document] = []
    for location in locations:
        matches = expand(location)
        root = _root_of(Location.of(location), matches)
        for match in matches:
            files = _files_below(match) if match.is_folder() else [(match, match.info())]
            if (
                len(matches) == 1
                and not match.is_folder()
                and KINDS.get(extension(match)) in (None, "text")
            ):
                tables.append(match)  # Named by itself, so it must be a table or get a message.
                continue
            if _are_documents([place for place, _ in files], match, wanted):
                taken = [one for one in files if _is_document(one[0], match)]
                documents += [Document.of(*one, root, wanted.encoding) for one in taken]
            else:
                taken = [one for one in files if _is_table_file(one[0], match)]
                tables += [place for place, _ in taken]
            _report_strays({place for place, _ in files} - {place for place, _ in taken})
    if not tables and not documents:
        raise UserError(f"There are no tables or documents in {', '.join(locations)}.")
    return list(dict.fromkeys(tables)), list({one.place: one for one in documents}.values())


def visible_files(place: Location) -> list[tuple[Location, FileInfo]]:
    """A file itself, or the tables and documents in and below a folder."""
    if place.exists() and not place.is_folder():
        return [(place, place.info())]
    return [
        one
        for one in _files_below(place)
        if _is_table_file(one[0], place) or _is_document(one[0], place)
    ]


def _root_of(named: Location, matches: Sequence[Location]) -> Location:
    """The folder below which a document's path is its id: for a pattern, its fixed start."""
    if matches == [named]:
        return named if named.is_folder() else named.parent
    while re.search(r"[*?\[]", named.path):
        named = named.parent
    return named


def _files_below(folder: Location) -> list[tuple[Location, FileInfo]]:
    return [(place, info) for place, info in folder.listing(recursive=True) if info.is_file]


def _is_document(place: Location, folder: Location) -> bool:
    hidden = re.search(r"/(\.|~\$|__MACOSX/)", place.path.removeprefix(folder.path))
    return place.name.lower().rpartition(".")[2] in KINDS and not hidden


def _is_table_file(place: Location, folder: Location) -> bool:
    """Names such as `_SUCCESS` and `_temporary/` belong to the programs that wrote the tables."""
    hidden = re.search(r"/(\.|~\$|_[^/=]*(/|$))", place.path.removeprefix(folder.path))
    return (extension(place) in READERS or extension(place) in _OTHER_TABLES) and not hidden


def _are_documents(files: Sequence[Location], folder: Location, wanted: Wanted) -> bool:
    """Whichever are more: documents or tables. The first `.txt` file speaks for all of those."""
    texts = [place for place in files if extension(place) == "txt" and _is_document(place, folder)]
    documents = sum(_is_document(place, folder) for place in files)
    tables = sum(_is_table_file(place, folder) for place in files)
    if texts and _is_table(texts[0], wanted):
        return documents - len(texts) > tables
    return documents > tables - len(texts)


def _is_table(place: Location, wanted: Wanted) -> bool:
    try:
        return Delimited.open(place, wanted)[0].named > 1
    except UserError:
        return False


def _report_strays(strays: set[Location]) -> None:
    strays = {place for place in strays if not _BOOKKEEPING.fullmatch(place.name)}
    if strays:
        log.warning("Passed over %d stray files, such as %s", len(strays), min(strays))


def open_table(place: Location, wanted: Wanted) -> Sequence[Table]:
    """A file's pieces, in order."""
    if extension(place) not in READERS:
        raise UserError(
            f"{place} is of no known type. Save it as .csv, .tsv, .jsonl, .parquet or .xlsx."
        )
    return READERS[extension(place)](place, wanted)


def _children(folder: Location, pattern: str) -> list[Location]:
    if not re.search(r"[*?\[]", pattern):
        return [folder / pattern] if (folder / pattern).exists() else []
    return [child for child, _ in folder.listing() if fnmatchcase(child.name, pattern)]
