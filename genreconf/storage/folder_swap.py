"""Replace a local folder by another in one step, so that no reader or kill can come between."""

import ctypes
import os
from collections.abc import Collection
from pathlib import Path

from genreconf.locations import Location
from genreconf.storage import drafts, ledger

_WORKING_FOLDER = -100  # Linux's AT_FDCWD.
_EXCHANGE = 2  # Linux's RENAME_EXCHANGE, and RENAME_SWAP on macOS.


def can_swap(folder: Location, listed: Collection[str]) -> bool:
    """Whether a local folder holds only our result, and hidden files and backups to carry over.

    A folder that people keep other things in, or that we are running in, is never swapped.
    """
    if folder.root or os.name != "posix" or Path.cwd().is_relative_to(Path(folder.path).resolve()):
        return False
    for parent, folders, files in os.walk(folder.path):
        below = parent.removeprefix(folder.path + "/") + "/" if parent != folder.path else ""
        for name in folders:
            if not any(f"{entry}/".startswith(f"{below}{name}/") for entry in listed):
                return False
        for name in files:
            is_ours = below + name in listed or ledger.is_ours_by_name(name)
            is_carried = not below and _is_carried(name)
            if not (is_ours or is_carried or name == ledger.LEDGER):
                return False
    return True


def swap(folder: Location, replacement: Location) -> bool:
    """Let two folders trade places. Returns false, with `folder` unchanged, if they cannot."""
    try:
        for name in filter(_is_carried, folder.names()):
            os.link((folder / name).path, (replacement / name).path, follow_symlinks=False)
    except OSError:
        return False
    drafts.copy_permissions(folder, replacement)
    library = ctypes.CDLL(None)  # Python has no call for this.
    first, second = os.fsencode(folder.path), os.fsencode(replacement.path)
    if hasattr(library, "renameat2"):
        return not library.renameat2(_WORKING_FOLDER, first, _WORKING_FOLDER, second, _EXCHANGE)
    return hasattr(library, "renamex_np") and not library.renamex_np(first, second, _EXCHANGE)


def _is_carried(name: str) -> bool:
    is_hidden = name.startswith(".") and not name.startswith(drafts.PREFIX)
    return name != ledger.LEDGER and (is_hidden or name.endswith(".bak"))
