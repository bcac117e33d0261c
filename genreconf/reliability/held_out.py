"""Answers that were given while their records were held out, in a form that can be stored."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.columns import Declared, Numbers
from genreconf.reliability.answers import Answers


class HeldOutAnswer(Declared):
    """The answer to the record with this key. `Answers` explains the other columns."""

    key = Numbers(pa.uint64())
    best_class = Numbers(pa.int64())
    lead = Numbers(pa.float64())
    confidence = Numbers(pa.float64())
    margin = Numbers(pa.float64())
    known_share = Numbers(pa.float64())
    stratum = Numbers(pa.int64())
    is_familiar = Numbers(pa.bool_())
    score = Numbers(pa.float64())
    held_out_score = Numbers(pa.float64())

    @classmethod
    def from_answers(cls, keys: Array, answers: Answers) -> "HeldOutAnswer":
        """The answers of the records with these keys, without the runners-up."""
        rows = cls.of(
            {cls.key: keys, cls.best_class: answers.classes[:, 0], cls.lead: answers.lead}
        )
        return rows.with_columns(cls._columns_of(answers))

    @classmethod
    def _columns_of(cls, answers: Answers) -> dict[Numbers, Array]:
        return {
            cls.confidence: answers.confidence,
            cls.margin: answers.margin,
            cls.known_share: answers.known_share,
            cls.stratum: answers.stratum,
            cls.is_familiar: answers.is_familiar,
            cls.score: answers.score,
            cls.held_out_score: answers.held_out_score,
        }

    def in_place_of(self, answers: Answers, keys: Array) -> Answers:
        """Replace the answers to those records whose `keys` have a held-out answer here."""
        positions = pc.index_in(pa.array(keys), pa.array(self.key))
        rows = np.asarray(positions.is_valid())
        held_out = self.take(np.asarray(positions.drop_null()))
        answers = Answers(*(column.copy() for column in answers))
        for column, values in self._columns_of(answers).items():
            values[rows] = np.asarray(held_out.batch[column.name])
        answers.classes[rows], answers.probabilities[rows] = -1, 0
        # Without a runner-up, this probability gives the answer the lead that it had.
        answers.classes[rows, 0], answers.probabilities[rows, 0] = (
            held_out.best_class,
            held_out.lead,
        )
        return answers
