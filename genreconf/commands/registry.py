"""`models` and `rollback`: list a nightly job's models, and go back to one."""

from collections.abc import Iterator

from genreconf.commands.printing import aligned
from genreconf.nightly.migration import open_home
from genreconf.nightly.registry import Registry
from genreconf.settings import Settings


def models(settings: Settings) -> Registry:
    """The command that lists a job's models."""
    return Registry.of(open_home(settings.night))


def rollback(settings: Settings) -> Registry:
    """The command that makes an earlier model current."""
    return models(settings).roll_back(settings.to)


def summary(registry: Registry, settings: Settings) -> Iterator[str]:
    """A nightly job's models, oldest first."""
    rows = [("model", "trained", "decisions", "held-out accuracy", "checks right", "")]
    for one in registry.models:
        state = "" if one["promoted"] else "refused"
        if one["promoted"] and one["hash"] == registry.current:
            state = "current"
        accuracy = f"{one['held_out']['accuracy']:.1%}" if one["held_out"] else "-"
        checks = f"{one['right']} against {one['current_right']}" if "checked" in one else "-"
        rows.append((one["hash"], one["date"], f"{one['decisions']:,}", accuracy, checks, state))
    yield from aligned(rows, align="<") if registry.models else ["There is no model yet."]
