"""The columns of a prediction, and the values that they take."""

import pyarrow as pa

from genreconf.arrays import Array
from genreconf.columns import Column, Declared, Numbers, equals

STATUSES = AUTO, PARTIAL, REVIEW, REJECTED = "auto", "partial", "review", "rejected"
PERSON, RULE, MODEL = "person", "rule", "model"

# Every output of `predict` starts with these.
COLUMNS = ("id", "predicted", "confidence", "status", "reason", "partial", "suggestions", "model")


class Prediction(Declared):
    """A row of output. Kept columns, explanations and facts about documents travel with it."""

    id = Column(pa.string())
    predicted = Column(pa.string())
    confidence = Numbers(pa.float64())
    status = Column(pa.string())
    reason = Column(pa.string())
    partial = Column(pa.string())
    suggestions = Column(pa.list_(pa.string()))
    model = Column(pa.string())
    title = Column(pa.string())  # Only with a code book.
    decided_by = Column(pa.string())

    @property
    def needs_a_person(self) -> Array:
        """Whether the record was readable, but has no whole code yet."""
        return equals(self.status, REVIEW) | equals(self.status, PARTIAL)
