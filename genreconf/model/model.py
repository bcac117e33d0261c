"""A trained model."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from genreconf.coding.codebook import Codebook
from genreconf.coding.parts import Subclasses, Template
from genreconf.coding.rules import Rules
from genreconf.errors import UserError
from genreconf.model.encoder_member import EncoderMember
from genreconf.model.ensemble import Ensemble
from genreconf.model.ranker import Ranker
from genreconf.model.sources import TrainingSource
from genreconf.records import Record
from genreconf.reliability.reliability import Reliability
from genreconf.reliability.seen_texts import SeenTexts


@dataclass(frozen=True)
class Model:
    """The fitted state that `genreconf.prediction` applies to records.

    Attributes:
        classes: The codes, sorted. Arrays refer to them by index.
        seen_texts: How people coded each training text.
        reliability: The thresholds and the novelty screen. None under `--reliability none`.
        parts: The template of subclasses, if any.
        columns: The training table's column for each role.
        about: The settings and figures of its training, for people.
        reading: How its documents were read, so that new ones are read the same way.
        rules: The rules that it was trained with.
        encoder: The fine-tuned encoder, which revises the ranker's answers.
        hash: The hash of the attributes above, once it has been computed.
        sources: What it was trained from. The hash leaves these out, since they include paths.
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
    sources: tuple[TrainingSource, ...] = field(default=(), compare=False)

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
    def reads_documents(self) -> bool:
        """Whether it was trained on documents, and not on a table of texts."""
        return Record.evidence.name in self.columns

    @property
    def is_calibrated(self) -> bool:
        """Whether a meta-classifier gives its answers' probabilities."""
        return self.ranker.meta is not None

    def expectations(self) -> dict[str, Any]:
        """The coverage and accuracy that held-out records predict, if there were any."""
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
