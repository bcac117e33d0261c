"""`models` and `rollback`: list a nightly job's models, and go back to one."""

from collections.abc import Iterator
from typing import Any

from genreconf.commands.printing import aligned
from genreconf.locations import Location
from genreconf.nightly.home import Home, Json
from genreconf.settings import Settings


def models(settings: Settings) -> Json:
    """The command that lists a job's models."""
    return Home(Location.of(settings.night.home)).registry()


def rollback(settings: Settings) -> Json:
    """The command that makes an earlier model current."""
    Home(Location.of(settings.night.home)).roll_back(settings.to)
    return models(settings)


def summary(registry: dict[str, Any], settings: Settings) -> Iterator[str]:
    """A nightly job's models, oldest first."""
    rows = [("model", "trained", "decisions", "held-out accuracy", "checks right", "")]
    for one in registry["models"]:
        state = (
            "current"
            if one["hash"] == registry["current"]
            else ""
            if one["promoted"]
            else "refused"
        )
        accuracy = f"{one['held_out']['accuracy']:.1%}" if one["held_out"] else "-"
        checks = f"{one['right']} against {one['current_right']}" if "checked" in one else "-"
        rows.append((one["hash"], one["date"], f"{one['decisions']:,}", accuracy, checks, state))
    yield from aligned(rows, align="<") if rows[1:] else ["There is no model yet."]
