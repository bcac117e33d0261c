"""The step from records to output rows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.coding.decision import Decided, decide
from genreconf.coding.rules import REVIEW, Rules
from genreconf.errors import UserError
from genreconf.model.coder import COLUMNS, Coder
from genreconf.model.covers import with_cover_cautions
from genreconf.model.document_columns import with_document_columns
from genreconf.model.evidence import nearest_records, weightiest_words
from genreconf.model.model import Model
from genreconf.reliability.answers import Answers


@dataclass(frozen=True)
class Predictor:
    """Adds decisions, evidence and the kept columns to a model's predictions."""

    coder: Coder
    keep: tuple[str, ...] = ()
    explain: bool = False
    decided: Decided | None = None
    rules: Rules | None = None

    def __post_init__(self) -> None:
        taken = {*COLUMNS, "decided_by"} - {"id"}
        if self.explain:
            taken |= {"nearest", "words"}
        if self.coder.book:
            taken.add("title")
        if clashes := sorted(taken.intersection(self.keep)):
            raise UserError(f"--keep {clashes[0]} clashes with an output column. Rename it first.")

    @property
    def model(self) -> Model:
        """The model to whose classes the answers refer."""
        return self.coder.model

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The output rows."""
        return self.code(batch)[0]

    def candidates(self, batch: pa.RecordBatch) -> tuple[Array, Array]:
        """Records x candidates classes and probabilities, where a rule's code is the only one.

        If that code is none of the model's classes, the record has no candidate.
        """
        answers = self.coder.answers(batch)
        classes, probabilities = answers.classes.copy(), answers.probabilities.copy()
        if self.rules:
            chosen = self.rules.deciding(batch)
            codes = self.rules.codes.take(pa.array(chosen, mask=chosen < 0))
            is_coded = np.asarray(pc.not_equal(codes, REVIEW).fill_null(False))
            given = pc.index_in(codes.filter(is_coded), self.coder.codes.answers).fill_null(-1)
            classes[is_coded], probabilities[is_coded] = -1, 0
            classes[is_coded, 0], probabilities[is_coded, 0] = given, pc.greater_equal(given, 0)
        return classes, probabilities

    def code(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Answers]:
        """The output rows, and the model's answers behind them."""
        rows, answers = self.coder.code(with_cover_cautions(self.coder, batch))
        if self.explain:
            model, best = self.model, answers.classes[:, 0]
            rows = rows.append_column("nearest", nearest_records(model, batch))
            rows = rows.append_column("words", weightiest_words(model, batch, best))
        for place, name in enumerate(self.keep):
            if name not in rows.schema.names:
                rows = rows.append_column(name, batch[f"keep{place}"])
        rows = decide(rows, batch, self.decided, self.rules, self.coder.book)
        return with_document_columns(rows, batch), answers
