"""What became of the records that were coded."""

from collections import Counter
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.analysis.counting import value_counts
from genreconf.inputs.read_stats import ReadStats


class Outcome:
    """What became of the records that were coded."""

    def __init__(self, numbered: bool) -> None:
        self.read_stats = ReadStats(numbered)
        self.statuses: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()

    def counted(self, predictions: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Pass predictions on, counting them."""
        for batch in predictions:
            self.read_stats.add(batch, pc.equal(batch["status"], "rejected"))
            self.statuses += value_counts(batch["status"])
            self.reasons += value_counts(batch["reason"])
            yield batch
