"""The errors that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Wrong arguments, settings or input. The message gives the cause and the fix."""


class StoreError(Exception):
    """A remote store is down, or does not know the user.

    It is no `OSError`, so that no reader takes it for a missing or damaged file.
    """


def exit_status_of(error: BaseException) -> int:
    """The status with which a command ends after this error."""
    if isinstance(error, SystemExit):
        return error.code if isinstance(error.code, int) else 1
    return 2 if isinstance(error, UserError) else 1


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known name, or nothing if none is near."""
    nearest = get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
