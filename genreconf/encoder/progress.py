"""How far a long job has come, and how long it will still take."""

import logging
import time

_SECONDS_TO_FIRST_REPORT = 10
_SECONDS_BETWEEN_REPORTS = 30

log = logging.getLogger(__name__)


def log_from(level: int) -> None:
    """Log as much as the driver does. A Spark worker would otherwise show no progress."""
    if log.getEffectiveLevel() > level:
        package = logging.getLogger("genreconf")
        package.addHandler(logging.StreamHandler())
        package.setLevel(level)


class Progress:
    """Logs the share of some work that is done, now and then."""

    def __init__(self, title: str, total: int) -> None:
        self._title, self._total, self._done = title, total, 0
        self._start = time.monotonic()
        self._next_report = self._start + _SECONDS_TO_FIRST_REPORT

    def advance(self, work: int) -> None:
        """Count more work as done."""
        self._done += work
        now = time.monotonic()
        if now >= self._next_report and 0 < self._done < self._total:
            self._next_report = now + _SECONDS_BETWEEN_REPORTS
            left = (now - self._start) * (self._total - self._done) / self._done
            about = f"{left:.0f} s" if left < 100 else f"{left / 60:.0f} min"
            log.info("%s: %d%%, about %s left", self._title, 100 * self._done // self._total, about)
