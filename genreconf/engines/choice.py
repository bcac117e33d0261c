"""Which engine a command runs on. PySpark is slow to import, so that waits until it is needed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext

from genreconf.engines.base import Engine
from genreconf.engines.local import LocalEngine
from genreconf.engines.shipping import needing_shipped_libraries
from genreconf.errors import UserError
from genreconf.locations import Location, table_named
from genreconf.settings import Settings


@contextmanager
def open_engine(settings: Settings) -> Iterator[Engine]:
    """The engine that the settings ask for. A Spark table among them implies Spark."""
    with_tables = _has_tables(settings, [*settings.inputs, settings.out])
    if with_tables or _asks_for_spark(settings):
        from genreconf.engines.session import session
        from genreconf.engines.spark import SparkEngine

        with session(settings.master, with_tables) as spark, closing(SparkEngine(spark)) as engine:
            yield engine
    else:
        yield LocalEngine()


@contextmanager
def one_session(command: str, settings: Settings, status_file: str | None) -> Iterator[None]:
    """Start any Spark first, and keep it to the end: YARN waits 100 s for it, and allows one."""
    read = [*settings.inputs, *settings.index]
    written = [settings.out, settings.sort_into]
    if command == "train":
        written = [settings.model, settings.doubts]
    elif command == "nightly":
        read += [settings.night.inbox, *settings.night.training]
        written = [settings.out or settings.night.out, settings.night.home]
    elif command == "export" and settings.nightly:
        read.append(settings.night.inbox)  # It looks for inboxes that no night has read.
    with_tables = _has_tables(settings, [*read, *written])
    if with_tables or _asks_for_spark(settings):
        from genreconf.engines.session import has_remote_driver, session

        with session(settings.master, with_tables) as spark:
            if has_remote_driver(spark):
                _refuse_working_folder([*written, status_file])
            with needing_shipped_libraries() if has_remote_driver(spark) else nullcontext():
                yield
    else:
        yield


def _asks_for_spark(settings: Settings) -> bool:
    return settings.engine == "spark" or bool(settings.master)


def _has_tables(settings: Settings, places: Iterable[str | None]) -> bool:
    has_tables = any(map(table_named, places))
    if has_tables and settings.engine == "local":
        raise UserError("Only Spark can reach a Spark table. Leave out --engine local.")
    return has_tables


def _refuse_working_folder(written: Iterable[str | None]) -> None:
    for name in written:
        place = Location.of(name) if name and not table_named(name) else None
        if place and not place.root and (place.path + "/").startswith(os.getcwd() + "/"):
            raise UserError(
                f"In cluster deploy mode, {name} would be deleted with the driver's working "
                "folder. Give a URI, or the full path of a shared mount."
            )
