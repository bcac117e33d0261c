"""Put files in place whole, and never over something that is not ours.

Files are written to a local draft first. A local file is then renamed into place, and a remote
one uploaded, which an object store does atomically.

Several files cannot change in one step there. So the one that vouches for the others comes last,
and while Parquet parts change, a file among them makes every reader of the folder fail.

A ledger lists what was written, with checksums of the files that people may edit. Such a file is
set aside, and not replaced, once it no longer has its checksum.
"""

import logging
import os
import re
import shutil
import uuid
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from pyarrow import fs

from genreconf.errors import UserError
from genreconf.locations import Location
from genreconf.storage import drafts
from genreconf.threads import ordered_map

log = logging.getLogger(__name__)

LEDGER = ".genreconf"  # Lists the files in a folder that this program wrote.

UNFINISHED = "0-unfinished.parquet"  # It is listed first, and is no Parquet.

_PART = re.compile(r"(.*/)?part-\d{5,}-[0-9a-f]{8}\.genreconf\.parquet")
_CONTENT_NAMED = re.compile(r"(arrays|shard)-[0-9a-f]{16}\.(bin|json)")
_EDITABLE = (".csv", ".xlsx")
_MOVERS = 16  # Threads. An object store moves a file by copying it.


@contextmanager
def new_file(place: Location) -> Iterator[Path]:
    """A draft path, whose file replaces `place` if the block ends well."""
    with drafts.draft_folder(place.parent) as folder:
        yield folder / place.name
        _put(Location(str(folder / place.name)), place)


@contextmanager
def new_output(place: Location) -> Iterator[Path]:
    """Like `new_file`, for a file that a user has named, and so may have edited since."""
    with new_file(place) as draft:
        yield draft
        checksum = _checksum(Location(str(draft)))
        if place.exists() and not is_as_written(place):
            _set_aside(place)
    _write_lines(_own_ledger(place), [checksum])


def is_as_written(place: Location) -> bool:
    """Whether a file is the one that `new_output` last put there."""
    recorded = _lines(_own_ledger(place))
    return bool(recorded) and recorded == [_checksum(place)]


def part_name(number: int, job: str) -> str:
    """The name of a Parquet part."""
    return f"part-{number:05}-{job}.genreconf.parquet"


def is_part(name: str) -> bool:
    """Whether a name or a path is that of one of our parts."""
    return bool(_PART.fullmatch(name))


def check_folder(folder: Location, names: Iterable[str]) -> None:
    """Refuse a folder in which these files would replace something that is not ours."""
    if folder.exists() and not folder.is_folder():
        raise UserError(f"{folder} is a file, but a folder is needed. Choose another path.")
    ledger = _ledger(folder)
    ours = {*ledger, *_part_folders(ledger), UNFINISHED}
    for name in names:
        is_ours = name in ours or _CONTENT_NAMED.fullmatch(name) or is_part(name)
        if not is_ours and (folder / name).exists() and not (folder / name / UNFINISHED).exists():
            raise UserError(
                f"{folder / name} was not written by genreconf, so it is not overwritten. "
                "Move it, or choose another folder."
            )


@contextmanager
def new_folder(
    folder: Location,
    last: str,
    keep: Iterable[str] = (),
    staged: Mapping[str, Location] | None = None,
) -> Iterator[Path]:
    """A draft folder, whose files go to `replace_files` with any `staged`, if all ends well."""
    with drafts.draft_folder(folder) as draft:
        yield draft
        paths = (path for path in draft.rglob("*") if path.is_file())
        files = {path.relative_to(draft).as_posix(): Location(str(path)) for path in paths}
        replace_files(folder, {**(staged or {}), **files}, last, keep)


def replace_files(
    folder: Location, files: Mapping[str, Location], last: str, keep: Iterable[str] = ()
) -> None:
    """Move finished files into a folder under these names, in place of our earlier ones.

    The file named `last` says that the others are there, so it is put in place after them.
    `keep` names files that are in place already and belong to the new result.
    """
    check_folder(folder, files)
    earlier, others = _ledger(folder), [name for name in files if name != last]
    for name, checksum in earlier.items():
        if checksum and (folder / name).exists() and _checksum(folder / name) != checksum:
            _set_aside(folder / name)
    for file in files.values():  # A file with a new name is as private as the result it joins.
        _copy_mode(folder / last, file)
    written = dict.fromkeys(keep, "") | {
        name: _checksum(file) if name.endswith(_EDITABLE) else "" for name, file in files.items()
    }
    left = {place.name for place, _ in folder.listing() if _CONTENT_NAMED.fullmatch(place.name)}
    with_parts = _part_folders([*earlier, *files])
    outdated = (earlier.keys() | left) - written.keys() - with_parts
    if with_parts or any(name in earlier and not _CONTENT_NAMED.fullmatch(name) for name in others):
        (folder / last).delete()  # Or it would vouch for a mixture of old and new files.
    for name in with_parts & {*earlier, *files}:  # One file gives way to parts, or the reverse.
        (folder / name).delete()
    with _unreadable([folder / name for name in with_parts - files.keys()]):
        _write_ledger(folder, dict.fromkeys([*earlier, *written], ""))
        _side_by_side(lambda name: _put(files[name], folder / name), others)
        if with_parts:
            _side_by_side(lambda name: _delete_file(folder / name), outdated)
    _put(files[last], folder / last)
    if not with_parts:  # The earlier `last` needed them until now.
        _side_by_side(lambda name: _delete_file(folder / name), outdated)
    _write_ledger(folder, written)


def _side_by_side(work: Callable[[str], None], names: Iterable[str]) -> None:
    deque(ordered_map(work, names, _MOVERS), maxlen=0)


def _delete_file(place: Location) -> None:
    if place.info().is_file:
        place.delete()


def _part_folders(names: Iterable[str]) -> set[str]:
    """The folders that hold parts. The ledger's own is the empty name."""
    return {name.rpartition("/")[0] for name in names if is_part(name)}


@contextmanager
def _unreadable(folders: list[Location]) -> Iterator[None]:
    """Readers pay no heed to `_SUCCESS`. If the block fails, the folders stay unreadable."""
    for folder in folders:
        _write_lines(folder / UNFINISHED, ["These parts are being replaced, or that was cut off."])
    yield
    for folder in folders:
        (folder / UNFINISHED).delete()


def _ledger(folder: Location) -> dict[str, str]:
    """Our files in a folder, each with its checksum or else the empty text."""
    entries = (line.partition("\t") for line in _lines(folder / LEDGER))
    inside = folder.path + "/"
    return {name: crc for name, _, crc in entries if (folder / name).path.startswith(inside)}


def _write_ledger(folder: Location, checksums: dict[str, str]) -> None:
    lines = (f"{name}\t{checksums[name]}".rstrip("\t") for name in sorted(checksums))
    _write_lines(folder / LEDGER, lines)


def _own_ledger(place: Location) -> Location:
    """A single file has its own, so that jobs that write in one folder need not take turns."""
    return place.parent / f".{place.name}{LEDGER}"


def _lines(place: Location) -> list[str]:
    return os.fsdecode(place.read()).splitlines() if place.exists() else []


def _write_lines(place: Location, lines: Iterable[str]) -> None:
    with new_file(place) as draft:
        draft.write_bytes(os.fsencode("".join(f"{line}\n" for line in lines)))


def _checksum(place: Location) -> str:
    checksum = 0
    with place.open() as file:
        while block := file.read(4 << 20):
            checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"


def _set_aside(place: Location) -> None:
    copy = place.parent / f"{place.name}.{_checksum(place)}.bak"
    if place.root:
        place.files.copy_file(place.path, copy.path)
    else:
        shutil.copy2(place.path, copy.path)
    log.warning("%s may have been edited, so it is kept as %s", place, copy.name)


def _copy_mode(source: Location, draft: Location) -> None:
    """Give a draft the permissions and the group of a local file, if there is one."""
    if not source.root and os.path.isfile(source.path):
        with suppress(OSError):
            shutil.copymode(source.path, draft.path)
            shutil.chown(draft.path, group=os.stat(source.path).st_gid)


def _put(draft: Location, place: Location) -> None:
    if draft.root == place.root:
        draft.sync()
        _copy_mode(place, draft)
        draft.move(place)
    elif place.can_rename:
        drafts.clear_stale(place.parent)
        hidden = place.parent / f"{drafts.PREFIX}{uuid.uuid4().hex}"
        try:
            _upload(draft, hidden)
            hidden.move(place)
        finally:
            hidden.delete()
    else:
        _upload(draft, place)


def _upload(draft: Location, place: Location) -> None:
    fs.copy_files(draft.path, place.path, destination_filesystem=place.files)
