"""The prediction pipeline: from a batch of records to its output rows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.coding.rules import REVIEW, Rules
from genreconf.errors import UserError
from genreconf.model.document_columns import with_document_columns
from genreconf.model.model import Model
from genreconf.prediction.coder import Coded, Coder
from genreconf.prediction.columns import COLUMNS, MODEL, Prediction
from genreconf.prediction.covers import with_cover_cautions
from genreconf.prediction.explanations import nearest_records, weightiest_words
from genreconf.prediction.overrides import Overrides, with_overrides, with_rules
from genreconf.reliability.answers import Answers


@dataclass(frozen=True)
class Predictor:
    """Codes records with a model and any rules, and adds explanations and the kept columns."""

    coder: Coder
    keep: tuple[str, ...] = ()
    explain: bool = False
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
        return self.code(batch).rows.batch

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

    def code(
        self,
        batch: pa.RecordBatch,
        overrides: Overrides | None = None,
        answers: Answers | None = None,
    ) -> Coded:
        """Run the pipeline. Give `answers` to use these in place of the model's."""
        answers = answers or self.coder.answers(batch)
        least_scores = None if overrides is None else overrides.least_score
        coded = self.coder.code(
            with_cover_cautions(self.coder, batch, least_scores), answers, least_scores
        )
        rows = self._with_details(coded.rows, batch, answers).having({Prediction.decided_by: MODEL})
        if self.rules:
            rows = with_rules(rows, batch, self.rules, self.coder.book)
        if overrides is not None:
            rows = with_overrides(rows, overrides, self.coder.book)
        return coded._replace(rows=Prediction(with_document_columns(rows.batch, batch)))

    def _with_details(
        self, rows: Prediction, batch: pa.RecordBatch, answers: Answers
    ) -> Prediction:
        """The rows with any explanations, and the kept columns."""
        output = rows.batch
        if self.explain:
            words = weightiest_words(self.model, batch, answers.classes[:, 0])
            output = output.append_column("nearest", nearest_records(self.model, batch))
            output = output.append_column("words", words)
        for place, name in enumerate(self.keep):
            if name not in output.schema.names:
                output = output.append_column(name, batch[f"keep{place}"])
        return Prediction(output)
