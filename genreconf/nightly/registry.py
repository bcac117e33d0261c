"""`models` and `rollback`: list a nightly job's models, and go back to one."""

from genreconf.nightly.home import Home, Json
from genreconf.places import Place
from genreconf.settings import Settings


def models(settings: Settings) -> Json:
    """The command that lists a job's models."""
    return Home(Place.of(settings.night.home)).registry()


def rollback(settings: Settings) -> Json:
    """The command that makes an earlier model current."""
    Home(Place.of(settings.night.home)).roll_back(settings.to)
    return models(settings)
