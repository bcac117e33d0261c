"""A trained model."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.coding.codebook import Codebook
from genreconf.coding.parts import Subclasses, Template
from genreconf.errors import UserError
from genreconf.features.fields import Fields
from genreconf.model.ensemble import Ensemble
from genreconf.model.reliability import Answers, Reliability

_CLUED_AT_ONCE = 2048  # Records. Their clues take some kilobytes each.


@dataclass(frozen=True)
class Model:
    """All that `predict` needs.

    Attributes:
        classes: The codes, sorted. Arrays refer to them by place.
        parts: The template of subclasses, if any.
        columns: The training table's column for each role.
        about: The settings and figures of its training, for people.
        reading: How its documents were read, so that new ones are read the same way.
        hash: The hash of all the rest, once it is known.
    """

    classes: tuple[str, ...]
    ensemble: Ensemble
    reliability: Reliability
    parts: str | None
    codebook: Codebook | None
    columns: dict[str, str]
    about: dict[str, Any]
    reading: dict[str, str] = field(default_factory=dict)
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

    @property
    def target(self) -> float | None:
        """The accuracy that it aims at. None under `--reliability none`."""
        return self.reliability.thresholds.target if self.reliability.thresholds else None

    @property
    def is_calibrated(self) -> bool:
        """Whether a meta-classifier gives its answers' probabilities."""
        return self.reliability.meta is not None

    def expectations(self) -> dict[str, Any]:
        """What the held-out answers promise, if there are any."""
        return self.reliability.expectations()

    def recalling(self, decided: pa.RecordBatch) -> "Model":
        """The same model, with more labelled records as evidence about their very texts."""
        classes = pc.index_in(decided["label"], pa.array(self.classes))
        decided, exact = decided.filter(classes.is_valid()), self.ensemble.exact
        if not len(decided) or exact is None:
            return self
        exact = exact.plus(Fields(decided).exact_keys(), np.asarray(classes.drop_null()))
        return replace(self, ensemble=replace(self.ensemble, exact=exact))

    def aiming_at(self, target: float) -> "Model":
        """The same model with the thresholds for another target accuracy."""
        if self.reliability.held_out is None:
            raise UserError(
                "This model was trained with --reliability none, so it cannot aim at a "
                "--target-accuracy. Train it again without that option."
            )
        return replace(self, reliability=self.reliability.aiming_at(target))

    def answers(self, batch: pa.RecordBatch) -> Answers:
        """Answer a batch of records. Equal ones are scored once."""
        _, first, equal = np.unique(Fields(batch).content_keys(), True, True)
        distinct = batch if len(first) == len(batch) else batch.take(first)
        step = _CLUED_AT_ONCE if self.reliability.meta else len(distinct) + 1
        pieces = (distinct[at : at + step] for at in range(0, len(distinct) or 1, step))
        answers = Answers(*map(np.concatenate, zip(*map(self._answers, pieces), strict=True)))
        return answers if distinct is batch else Answers(*(column[equal] for column in answers))

    def _answers(self, batch: pa.RecordBatch) -> Answers:
        with_clues = self.reliability.meta is not None
        return self.reliability.answers(self.ensemble.candidates(Fields(batch), with_clues))
