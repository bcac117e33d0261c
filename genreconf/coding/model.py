"""A trained model."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from genreconf.coding.classifier import Classifier
from genreconf.coding.codebook import Codebook
from genreconf.coding.parts import Subclasses, Template
from genreconf.coding.reliability import Answers, Judge
from genreconf.features.fields import Fields

_CLUED_AT_ONCE = 2048  # Records. Their clues take some kilobytes each.


@dataclass(frozen=True)
class Model:
    """All that `predict` needs.

    Attributes:
        classes: The codes, sorted. Arrays refer to them by place.
        parts: The template of subclasses, if any.
        columns: The training table's column for each role.
        about: The settings and figures of its training, for people.
        hash: The hash of all the rest, once it is known.
    """

    classes: tuple[str, ...]
    classifier: Classifier
    judge: Judge
    parts: str | None
    codebook: Codebook | None
    columns: dict[str, str]
    about: dict[str, Any]
    hash: str = field(default="", compare=False)

    @cached_property
    def subclasses(self) -> Subclasses | None:
        """The parts of the classes."""
        return Subclasses(Template(self.parts), self.classes) if self.parts else None

    @property
    def options(self) -> dict[str, Any]:
        """The options that it was trained with, as far as it records them."""
        names = "learner", "weighting", "hierarchy", "reliability", "seed"
        return {name: self.about[name] for name in names} | {"parts": self.parts}

    def answers(self, batch: pa.RecordBatch) -> Answers:
        """Answer a batch of records. Equal ones are scored once."""
        _, first, equal = np.unique(Fields(batch).content_keys(), True, True)
        distinct = batch if len(first) == len(batch) else batch.take(first)
        step = _CLUED_AT_ONCE if self.judge.meta else len(distinct) + 1
        pieces = (distinct[at : at + step] for at in range(0, len(distinct) or 1, step))
        answers = Answers(*map(np.concatenate, zip(*map(self._answers, pieces), strict=True)))
        return answers if distinct is batch else Answers(*(column[equal] for column in answers))

    def _answers(self, batch: pa.RecordBatch) -> Answers:
        with_clues = self.judge.meta is not None
        return self.judge.answers(self.classifier.candidates(Fields(batch), with_clues))
