"""From INPUT arguments to the tables and documents that they name."""

import glob
import logging
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from pyarrow.fs import FileInfo

from genreconf.errors import UserError
from genreconf.inputs.documents.folder import Document
from genreconf.inputs.folders import must_be_table, tables_among
from genreconf.inputs.litter import is_bookkeeping, is_system_file
from genreconf.inputs.tables.base import ColumnRequest
from genreconf.inputs.tables.formats import extension
from genreconf.inputs.tables.versioned import refuse_versioned_tables
from genreconf.locations import Location

log = logging.getLogger(__name__)


def expand(location: str) -> list[Location]:
    """The files and folders that an argument names. A name that exists is never a pattern."""
    place = Location.of(location)
    if place.exists():
        return [place]
    if not place.root:
        matches = [Location(path) for path in sorted(glob.glob(place.path, recursive=True))]
    else:
        start = _root_of(place, [])  # The user may have no rights on the folders above it.
        matches = [start] if start != place else []
        for part in _relative_path(place, start).split("/"):
            matches = [child for folder in matches for child in _children(folder, part)]
    if not matches:
        raise UserError(f"There is no file or folder {place}. Check the path.")
    return matches


def find_inputs(
    locations: Sequence[str], wanted: ColumnRequest
) -> tuple[list[Location], list[Document]]:
    """The table files and the documents that INPUT arguments name, each once."""
    tables: list[Location] = []
    documents: dict[Location, Document] = {}
    for location in locations:
        matches = expand(location)
        root = _root_of(Location.of(location), matches)
        for match in matches:
            files = dict(_files_in(match))
            if len(matches) == 1 and not match.is_folder() and must_be_table(match):
                selected = [match]
            else:
                selected = tables_among(list(files), match, wanted)
            tables += selected
            if not selected:
                selected = [
                    place for place in files if not is_system_file(_relative_path(place, match))
                ]
                for file in selected:
                    documents[file] = Document.of(file, files[file], root, wanted.encoding)
            _report_skipped(files.keys() - selected)
    refuse_versioned_tables([place for place in tables if extension(place) == "parquet"])
    if not tables and not documents:
        raise UserError(f"There are no tables or documents in {', '.join(locations)}.")
    return list(dict.fromkeys(tables)), list(documents.values())


def visible_files(place: Location) -> list[tuple[Location, FileInfo]]:
    """A file itself, or the files in and below a folder, without litter."""
    return [
        (file, info)
        for file, info in _files_in(place)
        if not is_system_file(_relative_path(file, place)) and not is_bookkeeping(file.name)
    ]


def _root_of(named: Location, matches: Sequence[Location]) -> Location:
    """The folder below which a document's path is its id: for a pattern, its fixed start."""
    if matches == [named]:
        return named if named.is_folder() else named.parent
    while re.search(r"[*?\[]", named.path):
        named = named.parent
    return named


def _files_in(place: Location) -> list[tuple[Location, FileInfo]]:
    entries = place.listing(recursive=True) if place.is_folder() else [(place, place.info())]
    return [(file, info) for file, info in entries if info.is_file]


def _relative_path(place: Location, folder: Location) -> str:
    return place.path.removeprefix(folder.path).lstrip("/")


def _report_skipped(skipped: set[Location]) -> None:
    skipped = {place for place in skipped if not is_bookkeeping(place.name)}
    if skipped:
        log.warning("Passed over %d stray files, such as %s", len(skipped), min(skipped))


def _children(folder: Location, pattern: str) -> list[Location]:
    if not re.search(r"[*?\[]", pattern):
        return [folder / pattern] if (folder / pattern).exists() else []
    return [child for child, _ in folder.listing() if fnmatchcase(child.name, pattern)]
