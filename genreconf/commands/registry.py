"""`models` and `rollback`: list a nightly job's models, and go back to an earlier one."""

from collections.abc import Iterator

from genreconf.commands.printing import aligned
from genreconf.home.registry import Registry
from genreconf.nightly.migration import open_home
from genreconf.settings import Settings


def models(settings: Settings) -> Registry:
    """The command that lists a job's models."""
    return Registry.of(open_home(settings.night))


def rollback(settings: Settings) -> Registry:
    """The command that makes an earlier model current."""
    return models(settings).roll_back(settings.to)


def summary(registry: Registry, settings: Settings) -> Iterator[str]:
    """A nightly job's models, oldest first."""
    rows = [
        ("model", "trained", "decisions", "held-out accuracy", "share coded", "audits right", "")
    ]
    for entry in registry.models:
        state = "" if entry["promoted"] else "refused"
        if entry["promoted"] and entry["hash"] == registry.current:
            state = "current"
        elif entry["promoted"] and not registry.is_stored(entry["hash"]):
            state = "deleted"
        accuracy = f"{entry['held_out']['accuracy']:.1%}" if entry["held_out"] else "-"
        checks = (
            f"{entry['right']} against {entry['current_right']}" if entry.get("checked") else "-"
        )
        shares = "-"
        if "auto_share" in entry:
            shares = f"{entry['auto_share']:.1%} against {entry['current_auto_share']:.1%}"
        rows.append(
            (
                entry["hash"],
                entry["date"],
                f"{entry['decisions']:,}",
                accuracy,
                shares,
                checks,
                state,
            )
        )
    yield from aligned(rows, align="<") if registry.models else ["There is no model yet."]
