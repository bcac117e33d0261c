"""A model under a nightly job's settings."""

from dataclasses import dataclass, replace

import pyarrow as pa

from genreconf.errors import UserError
from genreconf.inputs.collection import columns_for
from genreconf.locations import Location
from genreconf.model.model import Model
from genreconf.nightly.codes import Codes
from genreconf.nightly.coding import ADDED_COLUMNS
from genreconf.nightly.decisions import Decisions
from genreconf.nightly.home import Home
from genreconf.nightly.intake import Intake
from genreconf.nightly.layout import Layout
from genreconf.prediction.factory import predictor_for
from genreconf.prediction.predictor import Predictor
from genreconf.settings import Settings


@dataclass(frozen=True)
class Setup:
    """How the inbox is read and coded, and which codes people may give."""

    settings: Settings
    predictor: Predictor
    layout: Layout
    codes: Codes
    least_confidence: float

    @classmethod
    def of(cls, model: Model, settings: Settings, least_confidence: float = 0) -> "Setup":
        """The inbox's survey weights are kept for `export`, if it has that column."""
        if clashes := set(ADDED_COLUMNS).intersection(settings.keep):
            raise UserError(
                f"--keep {min(clashes)} clashes with an output column. Rename it first."
            )
        optional: tuple[str, ...] = ()
        if settings.weight and settings.weight not in settings.keep:
            optional = (f"keep{len(settings.keep)}",)
            settings = replace(settings, keep=(*settings.keep, settings.weight))
        columns = columns_for(settings, False, model.columns)
        columns = replace(columns, optional=columns.optional + optional)

        target = settings.target if model.target else None
        predictor = predictor_for(model, replace(settings, target_accuracy=target))
        coder = predictor.coder
        codes = Codes(model.classes, settings.day, coder.book, model.parts, coder.crosswalk)
        layout = Layout.of(columns, settings.weight)
        return cls(settings, predictor, layout, codes, least_confidence)

    def recalling(self, lessons: pa.RecordBatch) -> "Setup":
        """With decisions as evidence about their texts, unless the model's codes are older."""
        coder = self.predictor.coder
        if coder.codes.are_old:
            return self
        coder = replace(coder, model=coder.model.recalling(lessons))
        return replace(self, predictor=replace(self.predictor, coder=coder))

    def take_in(self, home: Home, sheets: dict[str, str]) -> Decisions:
        """Log what is new in the returned sheets, and return all decisions."""
        settings, folder = self.settings, Location.of(self.settings.night.corrections)
        label = settings.label or self.predictor.model.columns["label"]
        intake = Intake(home, folder, self.layout, label, settings.encoding, self.codes.edition)
        return Decisions.of(intake.take_in(sheets), self.codes)

    def title_of(self, code: str) -> str:
        """A code's title, if there is a code book."""
        return self.codes.book.title(code) if self.codes.book else ""
