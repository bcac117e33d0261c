"""Put files and folders in place whole, and never over something that is not ours.

A file is written as a local draft, and then renamed into place or uploaded, which is one step on
an object store. Runs that replace the files of one folder take turns. A new folder appears by one
rename, and an existing local one is swapped in one step. Where neither is possible, the files
change one by one, and the file that marks the result as complete comes last.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

from pyarrow import fs

from genreconf.locations import Location
from genreconf.storage import drafts, folder_swap, ledger
from genreconf.storage.ledger import LEDGER, SUCCESS, check_folder
from genreconf.storage.part_folders import replace_parts, side_by_side

__all__ = ["check_folder", "is_as_written", "new_file", "new_folder", "new_output", "replace_files"]


@contextmanager
def new_file(place: Location) -> Iterator[Path]:
    """A draft path, whose file replaces `place` if the block ends well."""
    with drafts.draft_folder(place.parent) as folder:
        yield folder / place.name
        _put(Location(str(folder / place.name)), place)


@contextmanager
def new_output(place: Location) -> Iterator[Path]:
    """Like `new_file`, for a file that a user has named, and so may have edited since.

    The file's ledger lists the earlier checksum too, so that a run that dies between writing the
    two does not leave a file that looks edited.
    """
    with new_file(place) as draft:
        yield draft
        earlier = [ledger.checksum_of(place)] if place.exists() else []
        if earlier and earlier[0] not in ledger.read_lines(_file_ledger(place)):
            ledger.back_up(place)
        _write_lines(_file_ledger(place), [ledger.checksum_of(Location(str(draft))), *earlier])


def is_as_written(place: Location) -> bool:
    """Whether a file is one that `new_output` put there, without edits."""
    checksums = ledger.read_lines(_file_ledger(place))
    return bool(checksums) and ledger.checksum_of(place) in checksums


@contextmanager
def new_folder(
    folder: Location,
    last: str,
    keep: Iterable[str] = (),
    staged: Mapping[str, Location] | None = None,
) -> Iterator[Path]:
    """A draft folder, whose files go to `replace_files` with any `staged`, if all ends well."""
    with _local_draft(folder.resolved()) as draft:
        yield draft
        paths = (path for path in draft.rglob("*") if path.is_file())
        files = {path.relative_to(draft).as_posix(): Location(str(path)) for path in paths}
        replace_files(folder, {**(staged or {}), **files}, last, keep)


def replace_files(
    folder: Location, files: Mapping[str, Location], last: str, keep: Iterable[str] = ()
) -> None:
    """Move finished files into a folder under these names, in place of our earlier ones.

    The file named `last` says that the others are there. `keep` names files that are in place
    already and belong to the new result.
    """
    folder, keep = folder.resolved(), list(keep)
    entries = dict.fromkeys(keep, "") | ledger.entries_for(files)
    with drafts.shared_folder(folder) as spare:
        is_beside = folder.can_rename and spare.parent != folder
        with drafts.turn(folder, is_beside):
            earlier = _prepare(folder, files, last)
            is_new = not folder.exists()
            if is_beside and (is_new or (not keep and _needs_swap(folder, files, last, earlier))):
                whole = spare / "whole"
                side_by_side(lambda name: _put(files[name], whole / name), files)
                files = {name: whole / name for name in files}
                if entries:
                    _write_lines(whole / LEDGER, ledger.lines_for(entries))
                if is_new:
                    whole.move(folder)
                if is_new or folder_swap.swap(folder, whole):
                    return
            with drafts.turn(folder):
                _replace_one_by_one(folder, files, last, earlier, entries, spare)


def _needs_swap(
    folder: Location, names: Iterable[str], last: str, earlier: Mapping[str, str]
) -> bool:
    """Whether to swap the folder. A model needs no swap: replacing `last` changes it at once."""
    changing = [name for name in names if name != last and not ledger.is_content_named(name)]
    is_one_step = not changing and not any(map(ledger.is_part, folder.names()))
    return not is_one_step and folder_swap.can_swap(folder, earlier)


def _prepare(folder: Location, files: Mapping[str, Location], last: str) -> dict[str, str]:
    """Refuse other people's files, back up edited ones, and return the folder's ledger."""
    check_folder(folder, {ledger.entry_for(name) for name in files} - {""})
    earlier = ledger.read(folder)
    for name in {*_part_folders(files), *earlier}:
        if (folder / name).is_folder():
            ledger.check_part_folder(folder / name)
    for name, checksum in earlier.items():
        if checksum and (folder / name).exists() and ledger.checksum_of(folder / name) != checksum:
            ledger.back_up(folder / name)
    for name, file in files.items():  # A file with a new name is as private as the result it joins.
        _copy_permissions(folder / last, file)
        _copy_permissions(folder / name, file)
    return earlier


def _replace_one_by_one(
    folder: Location,
    files: Mapping[str, Location],
    last: str,
    earlier: dict[str, str],
    entries: dict[str, str],
    spare: Location,
) -> None:
    """`earlier` and `entries` are the folder's ledger before and after."""
    kept = entries.keys() - set(map(ledger.entry_for, files))
    present = {*filter(ledger.is_ours_by_name, folder.names()), *earlier} - kept
    if entries:  # If this run dies, the next one must know all these files for ours.
        _write_lines(folder / LEDGER, ledger.lines_for(dict.fromkeys([*earlier, *entries], "")))
    if last == SUCCESS or ledger.UNFINISHED in present or any(map(ledger.is_part, present)):
        uploads = {name: spare / name for name, file in files.items() if file.root != folder.root}
        side_by_side(lambda name: _put(files[name], uploads[name]), uploads)
        (spare / "earlier").make_folder()
        leaving = [name for name in present if name not in earlier or (folder / name).exists()]
        replace_parts(folder, leaving, {**files, **uploads}, spare / "earlier")
    else:
        _replace_with_last(folder, files, last, spare)
        side_by_side(lambda name: (folder / name).delete(), present - {*entries, SUCCESS})
    if entries:
        _write_lines(folder / LEDGER, ledger.lines_for(entries))
    else:
        (folder / LEDGER).delete()


def _replace_with_last(
    folder: Location, files: Mapping[str, Location], last: str, spare: Location
) -> None:
    """Replace the files. `last` is absent meanwhile, or it would mark a mixture as complete."""
    others = [name for name in files if name != last]
    if not all(map(ledger.is_content_named, others)) and (folder / last).exists():
        (folder / last).move(spare / "last")
    for name in _part_folders(files):
        if not (folder / name).is_folder():
            (folder / name).delete()
        inside = [other for other in others if ledger.entry_for(other) == name]
        parts = {other.removeprefix(f"{name}/"): files[other] for other in inside}
        replace_files(folder / name, parts, SUCCESS)
    single_files = [name for name in others if ledger.entry_for(name) == name]
    for name in single_files:
        if (folder / name).is_folder():  # It held parts.
            (folder / name).delete()
    side_by_side(lambda name: _put(files[name], folder / name), single_files)
    _put(files[last], folder / last)


def _part_folders(names: Iterable[str]) -> set[str]:
    """The folders that hold parts among these files. The empty name is the top folder."""
    return {ledger.entry_for(name) for name in names if ledger.entry_for(name) != name}


@contextmanager
def _local_draft(folder: Location) -> Iterator[Path]:
    if folder.root:
        with drafts.draft_folder(folder) as path:
            yield path
    else:
        with drafts.shared_folder(folder) as draft:
            yield Path(draft.path)


def _file_ledger(place: Location) -> Location:
    return place.parent / f".{place.name}{LEDGER}"


def _write_lines(place: Location, lines: Iterable[str]) -> None:
    with new_file(place) as draft:
        draft.write_bytes(os.fsencode("".join(f"{line}\n" for line in lines)))


def _copy_permissions(source: Location, draft: Location) -> None:
    if not source.root and os.path.isfile(source.path):
        drafts.copy_permissions(source, draft)


def _put(draft: Location, place: Location) -> None:
    if draft.root == place.root:
        draft.sync()
        _copy_permissions(place, draft)
        draft.move(place)
    else:  # HDFS shows a file while it is written, and an object store only once it is whole.
        with drafts.reserved(place.parent) if place.can_rename else nullcontext(place) as upload:
            fs.copy_files(draft.path, upload.path, destination_filesystem=place.files)
            if upload != place:
                upload.move(place)
