"""A trained model."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.coding.codebook import Codebook
from genreconf.coding.parts import Subclasses, Template
from genreconf.coding.rules import Rules
from genreconf.errors import UserError
from genreconf.features.fields import Fields
from genreconf.model.answer_cache import AnswerCache, scored_once
from genreconf.model.encoder_member import EncoderMember
from genreconf.model.ensemble import Ensemble
from genreconf.model.ranker import Ranker
from genreconf.model.shortlisting import DESCRIBED_AT_ONCE
from genreconf.reliability.answers import Answers
from genreconf.reliability.reliability import Reliability
from genreconf.reliability.seen_texts import SeenTexts
from genreconf.reliability.strata import strata_of


@dataclass(frozen=True)
class Model:
    """All that `predict` needs.

    Attributes:
        classes: The codes, sorted. Arrays refer to them by place.
        seen_texts: How people coded the texts that it was trained on.
        reliability: None under `--reliability none`.
        parts: The template of subclasses, if any.
        columns: The training table's column for each role.
        about: The settings and figures of its training, for people.
        reading: How its documents were read, so that new ones are read the same way.
        rules: Those that it was trained with.
        encoder: The fine-tuned encoder, which revises the ranker's answers.
        hash: The hash of all the rest, once it is known.
    """

    classes: tuple[str, ...]
    ensemble: Ensemble
    ranker: Ranker
    seen_texts: SeenTexts | None
    reliability: Reliability | None
    parts: str | None
    codebook: Codebook | None
    columns: dict[str, str]
    about: dict[str, Any]
    reading: dict[str, str] = field(default_factory=dict)
    rules: Rules | None = None
    encoder: EncoderMember | None = None
    hash: str = field(default="", compare=False)

    @cached_property
    def subclasses(self) -> Subclasses | None:
        """The parts of the classes."""
        return Subclasses(Template(self.parts), self.classes) if self.parts else None

    @property
    def options(self) -> dict[str, Any]:
        """The options that it was trained with, as far as it records them."""
        names = "learner", "weighting", "hierarchy", "reliability", "seed"
        chosen = {"parts": self.parts, "encoder": self.about.get("encoder")}
        return {name: self.about[name] for name in names} | chosen

    @property
    def target(self) -> float | None:
        """The accuracy that it aims at. None under `--reliability none`."""
        return self.reliability.target if self.reliability else None

    @property
    def is_calibrated(self) -> bool:
        """Whether a meta-classifier gives its answers' probabilities."""
        return self.ranker.meta is not None

    def expectations(self) -> dict[str, Any]:
        """What the held-out answers promise, if there are any."""
        return self.reliability.expectations() if self.reliability else {}

    def aiming_at(self, target: float) -> "Model":
        """The same model with the thresholds for another target accuracy."""
        if self.reliability is None:
            raise UserError(
                "This model was trained with --reliability none, so it cannot aim at a "
                "--target-accuracy. Train it again without that option."
            )
        if target == self.target:
            return self
        return replace(self, reliability=replace(self.reliability, target=target))

    def recalling(self, decided: pa.RecordBatch) -> "Model":
        """The same model, with more labelled records as evidence about their very texts."""
        numbers = pc.index_in(decided["label"], pa.array(self.classes))
        decided, classes = decided.filter(numbers.is_valid()), np.asarray(numbers.drop_null())
        fields, exact = self.ensemble.fields(decided), self.ensemble.exact
        if len(decided) and self.seen_texts:
            priors = self.answers(decided).belief_in(classes)
            seen_texts = self.seen_texts.plus(
                fields.equality_keys(), classes, np.ones(len(classes)), priors
            )
            return replace(self, seen_texts=seen_texts)
        if len(decided) and exact:
            exact = exact.plus(fields.exact_keys(), classes)
            return replace(self, ensemble=replace(self.ensemble, exact=exact))
        return self

    def answers(self, batch: pa.RecordBatch, cache: AnswerCache | None = None) -> Answers:
        """Answer a batch of records. Equal ones are scored once, and those in a cache not again."""
        keys = Fields(batch).content_keys()
        if "evidence" in batch.schema.names:
            keys += strata_of(batch).astype(np.uint64)
        return (cache.answers if cache else scored_once)(self._answers_in_pieces, batch, keys)

    def _answers_in_pieces(self, batch: pa.RecordBatch) -> Answers:
        step = DESCRIBED_AT_ONCE if self.ranker.meta else len(batch) + 1
        pieces = (batch[at : at + step] for at in range(0, len(batch) or 1, step))
        return Answers.concatenate([self._answers(piece) for piece in pieces])

    def _answers(self, batch: pa.RecordBatch) -> Answers:
        fields = self.ensemble.fields(batch)
        candidates = self.ensemble.candidates(fields, self.ranker.features, order="F")
        answers = self.ranker.answers(candidates)
        if self.encoder and self.seen_texts:
            firsts, ends = self.seen_texts.entries(fields.equality_keys())
            answers = self.encoder.revise(answers, fields, self.ensemble, seen=ends > firsts)
        if self.reliability:
            answers = self.reliability.novelty.screen(answers, fields, strata_of(batch))
        if self.seen_texts:
            answers = self.seen_texts.revise(answers, fields.equality_keys())
        return answers._replace(features=answers.features[:, :0])
