"""Answers that were given while their records were held out, in a form that can be stored."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.columns import Declared, Numbers
from genreconf.reliability.answers import Answers

_PER_RECORD = (
    "confidence",
    "margin",
    "known_share",
    "stratum",
    "is_familiar",
    "score",
    "held_out_score",
)


class HeldOutAnswer(Declared):
    """The answer to the record with this key. It also has the per-record fields of `Answers`."""

    key = Numbers(pa.uint64())
    best_class = Numbers(pa.int64())

    @classmethod
    def from_answers(cls, keys: Array, answers: Answers) -> "HeldOutAnswer":
        """The answers of the records with these keys, without the runners-up."""
        rows = cls.of({cls.key: keys, cls.best_class: answers.classes[:, 0]}).batch
        for name in _PER_RECORD:
            rows = rows.append_column(name, pa.array(getattr(answers, name)))
        return cls(rows)

    def in_place_of(self, answers: Answers, keys: Array) -> Answers:
        """The answers, with the held-out ones for the keys that have one."""
        positions = pc.index_in(pa.array(keys), pa.array(self.key))
        rows, held_out = (
            np.asarray(positions.is_valid()),
            self.take(np.asarray(positions.drop_null())),
        )
        answers = Answers(*(column.copy() for column in answers))
        for name in _PER_RECORD if rows.any() else ():
            getattr(answers, name)[rows] = np.asarray(held_out.batch[name])
        answers.classes[rows], answers.probabilities[rows] = -1, 0
        answers.classes[rows, 0] = held_out.best_class
        return answers
