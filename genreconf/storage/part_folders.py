"""Replace Parquet parts one by one, in a folder that cannot be swapped, as on S3, HDFS or NFS.

Readers take whatever parts they find, and pay no heed to `_SUCCESS`. So while the parts change, a
file among them makes every reader fail, and the earlier parts leave before any new part arrives.
"""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from genreconf.locations import Location
from genreconf.storage import drafts
from genreconf.storage.ledger import SUCCESS, UNFINISHED, is_part
from genreconf.threads import ordered_map

_MOVERS = 16  # Threads. An object store moves a file by copying it.


def replace_parts(
    folder: Location, earlier: list[str], files: Mapping[str, Location], spare: Location
) -> None:
    """Move `files` into a folder, in place of the files named `earlier`.

    `files` and the empty folder `spare` are on the folder's file system. After an error, the
    earlier files are put back if the store still allows that.
    """
    with drafts.turn(folder) as lease:

        def move(source: Location, target: Location) -> None:
            if not lease.exists():
                raise OSError(f"This run stalled, and another has taken over {folder}.")
            source.move(target)

        old, new = (sorted(set(names) - {SUCCESS, UNFINISHED}) for names in (earlier, files))
        was_whole = UNFINISHED not in earlier
        if was_whole and len(new) == 1 and len(old) <= 1 and all(map(is_part, old + new)):
            move(files[new[0]], folder / (old or new)[0])  # One file changes in one step.
            move(files[SUCCESS], folder / SUCCESS)
            return
        leaving = [SUCCESS, *old] if SUCCESS in earlier else old
        with (spare / UNFINISHED).create() as file:
            file.write(b"These parts are being replaced, or that was cut off. Run the job again.\n")
        move(spare / UNFINISHED, folder / UNFINISHED)
        try:
            side_by_side(lambda name: move(folder / name, spare / name), leaving)
            side_by_side(lambda name: move(files[name], folder / name), new)
        except BaseException:
            with suppress(OSError):
                side_by_side(lambda name: (folder / name).delete(), set(new) - set(old))
                moved = [name for name in leaving if (spare / name).exists()]
                side_by_side(lambda name: move(spare / name, folder / name), moved)
                if was_whole and lease.exists():
                    (folder / UNFINISHED).delete()
            raise
        (folder / UNFINISHED).delete()
        if SUCCESS in files:
            move(files[SUCCESS], folder / SUCCESS)


def side_by_side(work: Callable[[str], None], names: Iterable[str]) -> None:
    """Do the work for each name, in threads."""
    deque(ordered_map(work, names, _MOVERS), maxlen=0)
