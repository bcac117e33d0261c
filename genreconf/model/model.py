"""A trained model."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from genreconf.coding.codebook import Codebook
from genreconf.coding.levels import Level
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
from genreconf.reliability.subgroup_thresholds import SubgroupThresholds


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
        level: The part down to which it answers, or None for whole codes.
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
    level: str | None = None
    hash: str = field(default="", compare=False)
    sources: tuple[TrainingSource, ...] = field(default=(), compare=False)

    @cached_property
    def subclasses(self) -> Subclasses | None:
        """The parts of the classes."""
        return Subclasses(Template(self.parts), self.classes) if self.parts else None

    @cached_property
    def cut_level(self) -> Level | None:
        """The level to which its answers are cut."""
        return Level.of(self.parts, self.level)

    @cached_property
    def codes(self) -> tuple[str, ...]:
        """The code under which each class is answered: the class, cut to the level."""
        return tuple(map(self.cut_level.cut, self.classes)) if self.cut_level else self.classes

    @property
    def answer_parts(self) -> str | None:
        """The template of `codes`."""
        return self.cut_level.parts if self.cut_level else self.parts

    @cached_property
    def answer_subclasses(self) -> Subclasses | None:
        """The parts of `codes`."""
        level = self.cut_level
        return Subclasses(Template(level.parts), self.codes) if level else self.subclasses

    def cut(self, codes: pa.Array) -> pa.Array:
        """Any codes, cut to the level."""
        return self.cut_level.cut_all(codes) if self.cut_level else codes

    @property
    def by(self) -> tuple[str, ...]:
        """The columns of its subgroups."""
        return tuple(self.columns[role] for role in Record.subgroups.among(self.columns))

    @cached_property
    def subgroup_thresholds(self) -> SubgroupThresholds | None:
        """The thresholds of each subgroup. None under `--reliability none`."""
        return SubgroupThresholds(self.reliability) if self.reliability else None

    @property
    def options(self) -> dict[str, Any]:
        """The options that it was trained with, as far as it records them."""
        names = "learner", "weighting", "hierarchy", "reliability", "seed"
        chosen = {"parts": self.parts, "encoder": self.about.get("encoder"), "level": self.level}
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
        """The coverage and accuracy that held-out records predict, if there were any.

        With subgroups, the shares coded are those under the thresholds of each subgroup.
        """
        return self.subgroup_thresholds.expectations() if self.subgroup_thresholds else {}

    def expectations_of(self, column: int, value: str | None) -> dict[str, Any]:
        """`expectations` for one value in a column of `by`, or for that column's pool."""
        if self.subgroup_thresholds and column < len(self.subgroup_thresholds.separate_values):
            return self.subgroup_thresholds.expectations_of(column, value)
        return self.expectations()

    def at_level(self, name: str | None) -> "Model":
        """The same model, answering and aiming at its target down to the named part."""
        if name and not self.parts:
            raise UserError(
                f"--level {name} needs a model that knows how a code divides. Train it again with "
                "--parts."
            )
        level, reliability = Level.of(self.parts, name), self.reliability
        if not name or level == self.cut_level:
            return self
        if self.cut_level and (level is None or level.depth > self.cut_level.depth):
            raise UserError(
                f"This model was trained with --level {self.level}, so it cannot code down to "
                f"{name}. Train it again with --level {name}."
            )
        assert level is not None
        if reliability and not reliability.has_evidence_at(level.depth):
            raise UserError(
                f"This model comes from an earlier version, and did not store how often it is "
                f"right down to {name}. Train it again, with or without --level {name}."
            )
        return replace(
            self, level=name, reliability=reliability and reliability.at_depth(level.depth)
        )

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
