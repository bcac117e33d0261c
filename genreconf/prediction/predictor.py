"""The prediction pipeline: from a batch of records to its output rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.coding.rules import REVIEW, Rules
from genreconf.errors import UserError
from genreconf.model.model import Model
from genreconf.prediction.coder import Coded, Coder
from genreconf.prediction.columns import COLUMNS, MODEL, Prediction
from genreconf.prediction.documents import with_cautions, with_document_columns
from genreconf.prediction.explanations import most_influential_words, nearest_records
from genreconf.prediction.overrides import Overrides, with_overrides, with_rules
from genreconf.records import Record
from genreconf.reliability.answers import Answers


@dataclass(frozen=True)
class Predictor:
    """Codes records with a model and any rules, and adds explanations and the kept columns."""

    coder: Coder
    keep: tuple[str, ...] = ()
    explain: bool = False
    rules: Rules | None = None

    def __post_init__(self) -> None:
        taken = {*COLUMNS, Prediction.decided_by.name} - {Prediction.id.name}
        if self.explain:
            taken |= {"nearest", "words"}
        if self.coder.book:
            taken.add(Prediction.title.name)
        if clashes := sorted(taken.intersection(self.keep)):
            raise UserError(f"--keep {clashes[0]} clashes with an output column. Rename it first.")

    @property
    def model(self) -> Model:
        """The model to whose classes the answers refer."""
        return self.coder.model

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The output rows."""
        return self.code(batch).rows.batch

    def with_model(self, model: Model) -> Self:
        """The same pipeline around another model with the same classes."""
        return replace(self, coder=replace(self.coder, model=model))

    def without_model(self) -> Callable[[Model], "Predictor"]:
        """A function that builds this pipeline around its model, and is pickled without that."""
        coder, target, level = self.coder, self.model.target, self.model.level
        options = coder.day, coder.codebook, coder.crosswalk, coder.stratum_min_scores
        build = partial(Predictor, keep=self.keep, explain=self.explain, rules=self.rules)

        def around(model: Model) -> "Predictor":
            model = model.at_level(level)
            return build(Coder(model.aiming_at(target) if target else model, *options))

        return around

    def candidates(self, batch: pa.RecordBatch) -> tuple[Array, Array]:
        """Classes and probabilities, each of shape (records, candidates).

        A rule's code is a record's only candidate. If the model lacks that class, it has none.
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
        min_scores = None if overrides is None else overrides.min_score
        keeps_training_bound = False if overrides is None else overrides.keeps_training_bound
        cautioned = with_cautions(self.coder, batch, answers, min_scores)
        coded = self.coder.code(cautioned, answers, min_scores, keeps_training_bound)
        rows = self._with_details(coded.rows, batch, answers).with_columns(
            {Prediction.decided_by: MODEL}
        )
        if self.rules:
            rows = with_rules(rows, batch, self.rules, self.coder.book)
        if overrides is not None:
            rows = with_overrides(rows, overrides, self.coder.book)
        return coded._replace(rows=with_document_columns(rows, cautioned))

    def _with_details(
        self, rows: Prediction, batch: pa.RecordBatch, answers: Answers
    ) -> Prediction:
        """The rows with any explanations, and the kept columns."""
        output = rows.batch
        if self.explain:
            words = most_influential_words(
                self.model, batch, answers.classes[:, 0], self.coder.branches
            )
            output = output.append_column("nearest", nearest_records(self.model, batch))
            output = output.append_column("words", words)
        for role, name in Record.kept.numbered(self.keep).items():
            if name not in output.schema.names:  # The id, or a column that is kept twice.
                output = output.append_column(name, batch[role])
        return Prediction(output)
