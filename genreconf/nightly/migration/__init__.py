"""Open a home, first bringing one of an earlier version up to date.

Nothing outside this folder knows those versions. Each step writes files whose names follow from
their content, and `models.json` is replaced last. So a migration may be killed, or run twice.
"""

from genreconf.home.folder import VERSION, Home, read_json
from genreconf.home.registry import SUMMARY, Registry
from genreconf.locations import Location
from genreconf.nightly.migration import from_version_1, from_version_2
from genreconf.settings import Night


def open_home(night: Night) -> Home:
    """A job's home, in the current format."""
    home = Home(Location.of(night.home))
    summary = home.place / SUMMARY
    if summary.exists() and (listed := read_json(summary))["version"] < VERSION:
        if listed["version"] == 1:
            from_version_1.migrate(home, night, listed)
        from_version_2.migrate(home)
        Registry.of(home).write_summary()
    return home
