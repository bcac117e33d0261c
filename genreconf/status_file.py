"""The file from which a scheduler learns how a job ended, where spark-submit hides that."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

from genreconf.errors import UserError, exit_status_of
from genreconf.locations import Location
from genreconf.storage import publish

_OPENING = b'{\n  "exit_status":'


@dataclass
class Status:
    """How a job ended. `exit_status` is None while it runs, and stays so if it is killed."""

    exit_status: int | None = None
    message: str = ""
    started: str = ""
    ended: str = ""


@contextmanager
def recording(name: str) -> Iterator[Status]:
    """Write a status now, and again when the block ends, however it ends."""
    place, status = Location.of(name), Status(started=_now())
    if place.exists() and not _is_status_file(place):
        raise UserError(f"{place} is no earlier --status-file. Move it, or choose another path.")
    _write(place, status)
    try:
        yield status
    except BaseException as error:
        status.exit_status, status.message = exit_status_of(error), str(error) or repr(error)
        raise
    finally:
        status.ended = _now()
        _write(place, status)


def _is_status_file(place: Location) -> bool:
    """An empty file counts too, as `mktemp` makes it."""
    if not place.info().is_file:
        return False
    with place.open() as file:
        return file.read(len(_OPENING)) in (_OPENING, b"")


def _write(place: Location, status: Status) -> None:
    with publish.new_file(place) as draft:
        draft.write_bytes(f"{json.dumps(asdict(status), indent=2)}\n".encode())


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
