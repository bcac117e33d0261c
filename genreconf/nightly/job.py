"""A nightly job's settings and home, under one of its models."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.coding.levels import Level
from genreconf.columns import Numbers, equals
from genreconf.errors import UserError
from genreconf.features.fields import Fields
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.home.folder import Home
from genreconf.home.layout import KEPT, Layout, StoredRecord
from genreconf.home.registry import JobModel
from genreconf.inputs.collection import columns_for, with_optional
from genreconf.locations import Location
from genreconf.prediction.factory import predictor_for
from genreconf.prediction.predictor import Predictor
from genreconf.prediction.scoring import with_seen_records
from genreconf.records import Record, content_columns
from genreconf.review.codes import Codes
from genreconf.review.decisions import Decision, Decisions
from genreconf.review.intake import take_in
from genreconf.review.returned_sheet import ReturnedSheet
from genreconf.settings import Settings

BY_PERSON, RECORD_KEY = "by_person", "record_key"  # Columns that a night adds to its predictions.


class Example(Decision):
    """A decision that models can learn from."""

    example_key = Numbers(pa.uint64())  # It covers the code too, so a changed decision is new.


@dataclass(frozen=True)
class Job:
    """How the inbox is read, stored and coded, and which codes people may give."""

    settings: Settings
    home: Home
    current: JobModel

    def __post_init__(self) -> None:
        if clashes := {BY_PERSON, RECORD_KEY}.intersection(self.settings.keep):
            raise UserError(
                f"--keep {min(clashes)} clashes with an output column. Rename it first."
            )

    @cached_property
    def kept(self) -> tuple[str, ...]:
        """The columns that go into the outputs. Survey weights do, if the inbox has them."""
        settings = self.settings
        return tuple(dict.fromkeys(filter(None, [*settings.keep, *settings.by, settings.weight])))

    @cached_property
    def layout(self) -> Layout:
        """The inbox's columns. Without `rules` in the settings, the model's own rules apply."""
        settings, trained = self.settings, self.current.model.columns
        required = tuple(dict.fromkeys([*settings.keep, *settings.by]))
        columns = columns_for(replace(settings, keep=required), labelled=False)
        added = Record.kept.numbered(self.kept)
        added = {role: name for role, name in added.items() if role not in columns.names}
        columns = with_optional(columns, added)
        if not settings.rules:
            conditions = Record.conditions.among(trained)
            columns = replace(
                columns, names=columns.names | {role: trained[role] for role in conditions}
            )
        domains = (name for name in settings.by if name not in settings.keep)
        return Layout(columns, unseen=tuple(filter(None, [*domains, settings.weight])))

    @cached_property
    def predictor(self) -> Predictor:
        """The model under the job's level, target, code book, crosswalk and rules."""
        model = self.current.model
        with suppress(UserError):  # A model that cannot answer at a new level is being replaced.
            model = model.at_level(self.settings.level)
        target = self.settings.target if model.target else None
        settings = replace(self.settings, target_accuracy=target, keep=self.kept, level=None)
        return predictor_for(model, settings)

    @cached_property
    def codes(self) -> Codes:
        """The codes that people may give."""
        settings, model, coder = self.settings, self.current.model, self.predictor.coder
        has_no_list = not (settings.night.training or settings.index or settings.codebook)
        # Decisions at a model's level are among its classes, but are no classes at a lower level.
        longer = {cut for code, cut in zip(model.classes, model.codes, strict=True) if cut != code}
        classes = [code for code in model.classes if code not in longer]
        level = Level.of(settings.parts or model.parts, settings.level)
        return Codes(
            classes,
            settings.day,
            coder.book,
            model.parts,
            coder.crosswalk,
            has_no_list,
            level=level,
        )

    @property
    def by(self) -> tuple[str, ...]:
        """The columns of its subgroups: the model's, and then any that the job has gained."""
        return tuple(dict.fromkeys([*self.current.model.by, *self.settings.by]))

    @cached_property
    def model_content(self) -> list[str]:
        """The columns that the model reads. After a rollback they may not be the job's."""
        return content_columns(self.current.model.columns)

    def take_in(self, sheets: dict[str, str]) -> Decisions:
        """Log what is new in the returned files with these checksums, and return all decisions."""
        return Decisions.of(take_in(self.home, sheets, self._returned_sheet), self.codes)

    def examples(self, decisions: Decisions) -> Example:
        """The standing decisions that name a class, with the columns that the job learns from."""
        rows = decisions.standing
        rows = rows.with_columns({Decision.label: rows.whole_label})
        classes = filter(decisions.codes.is_class, pc.unique(rows.label).to_pylist())
        rows = rows.take(np.asarray(pc.is_in(rows.label, pa.array(classes, pa.string()))))
        content = Fields(self.layout.restored(rows, self.layout.content)).exact_keys()
        names = pc.if_else(equals(rows.ref, ""), rows.id, rows.ref)
        keys = combine_keys(
            [combine_keys([verbatim_keys(names), content]), verbatim_keys(rows.label)]
        )
        return Example(rows.batch).with_columns({Example.example_key: keys})

    def predictor_with_reviews(self, examples: Example) -> Predictor:
        """The predictor, with reviews that its model has not learned as evidence on their texts.

        Audits are left out, since they judge it. So is everything, if the model's codes are older.
        """
        is_new = ~np.isin(examples.example_key, self.current.learned) & ~examples.samples_all
        coder = self.predictor.coder
        if coder.codes.are_old or not is_new.any():
            return self.predictor
        model = with_seen_records(coder.model, self.as_input(examples.take(is_new)), coder.branches)
        return self.predictor.with_model(model)

    @cached_property
    def as_input(self) -> partial[pa.RecordBatch]:
        """The step from `StoredRecord` rows to the records that the model takes."""
        return partial(_as_input, self.layout, self.model_content, self.by)

    def title_of(self, code: str) -> str:
        """A code's title, if there is a code book."""
        return self.codes.book.title(code) if self.codes.book else ""

    def _returned_sheet(self, name: str) -> ReturnedSheet:
        settings, folder = self.settings, Location.of(self.settings.night.corrections)
        place, label = folder / name if folder.is_folder() else folder, settings.label or "label"
        return ReturnedSheet(
            self.home, self.layout, place, name, label, settings.encoding, self.codes.edition
        )


def with_subgroups(records: pa.RecordBatch, by: Sequence[str]) -> pa.RecordBatch:
    """Stored records, with the kept columns of these names in the role of subgroups too."""
    names = records.schema.names
    return (
        Record(records)
        .with_columns(
            {
                Record.subgroups[number]: records[KEPT + name] if KEPT + name in names else None
                for number, name in enumerate(by)
            }
        )
        .batch
    )


def _as_input(
    layout: Layout, content: list[str], by: Sequence[str], records: StoredRecord
) -> pa.RecordBatch:
    restored = layout.restored(records, content)
    return with_subgroups(restored, by) if by else restored
