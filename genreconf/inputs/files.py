"""From INPUT arguments to the tables that they name."""

import glob
import logging
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from pyarrow.fs import FileInfo

from genreconf.errors import UserError
from genreconf.inputs.delimited import Delimited
from genreconf.inputs.json_lines import JsonLines
from genreconf.inputs.parquet import Parquet
from genreconf.inputs.table import Table, Wanted
from genreconf.inputs.workbook import Sheet
from genreconf.places import Place

log = logging.getLogger(__name__)

READERS: dict[str, Callable[[Place, Wanted], Sequence[Table]]] = {
    **dict.fromkeys(("csv", "tsv", "tab", "psv", "txt"), Delimited.open),
    **dict.fromkeys(("jsonl", "ndjson", "json"), JsonLines.open),
    **dict.fromkeys(("parquet", "parq", "pq"), Parquet.open),
    **dict.fromkeys(("xlsx", "xlsm"), Sheet.open),
}

_HIDDEN = re.compile(r"(^|/)(\.|~\$|_[^/=]*(/|$))")


def extension(place: Place) -> str:
    """A file's extension in lower case, looking through `.gz`."""
    return place.name.lower().removesuffix(".gz").rpartition(".")[2]


def expand(location: str) -> list[Place]:
    """The files and folders that an argument names. A name that exists is never a pattern."""
    place = Place.of(location)
    if place.exists():
        return [place]
    if not place.root:
        matches = [Place(path) for path in sorted(glob.glob(place.path, recursive=True))]
    else:
        matches = [Place("/" * place.path.startswith("/"), place.root)]
        for part in place.path.strip("/").split("/"):
            matches = [child for folder in matches for child in _children(folder, part)]
    if not matches:
        raise UserError(f"There is no file or folder {place}. Check the path.")
    return matches


def files_below(folder: Place) -> list[tuple[Place, FileInfo]]:
    """All files in and below a folder."""
    return [(place, info) for place, info in folder.listing(recursive=True) if info.is_file]


def tables_below(folder: Place) -> list[Place]:
    """The tables in and below a folder. Names such as `_SUCCESS` and `.DS_Store` do not count."""
    start = len(folder.path) + 1
    visible = [place for place, _ in files_below(folder) if not _HIDDEN.search(place.path[start:])]
    tables = [place for place in visible if extension(place) in READERS]
    if len(tables) < len(visible):
        other = next(place for place in visible if extension(place) not in READERS)
        log.warning(
            "Passed over %d files that are no tables, such as %s", len(visible) - len(tables), other
        )
    return tables


def open_table(place: Place, wanted: Wanted) -> Sequence[Table]:
    """A file's pieces, in order."""
    if extension(place) not in READERS:
        raise UserError(
            f"{place} is of no known type. Save it as .csv, .tsv, .jsonl, .parquet or .xlsx."
        )
    return READERS[extension(place)](place, wanted)


def _children(folder: Place, pattern: str) -> list[Place]:
    if not re.search(r"[*?\[]", pattern):
        return [folder / pattern] if (folder / pattern).exists() else []
    return [child for child, _ in folder.listing() if fnmatchcase(child.name, pattern)]
