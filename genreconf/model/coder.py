"""From a batch of records to its rows of predictions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.coding.codebook import Codebook
from genreconf.coding.crosswalk import Crosswalk
from genreconf.coding.current_codes import CurrentCodes
from genreconf.coding.parts import MAX_PARTS
from genreconf.model.model import Model
from genreconf.reliability.answers import Answers
from genreconf.reliability.strata import STRATA, strata_of

COLUMNS = ("id", "predicted", "confidence", "status", "reason", "partial", "suggestions", "model")
STATUSES = ("auto", "partial", "review", "rejected")

AUTO, PARTIAL, REVIEW, REJECTED = range(len(STATUSES))


@dataclass(frozen=True)
class Coder:
    """Applies thresholds and the validity of codes to a model's answers.

    `codebook` is a newer one than the model's, if any.
    Below `least_confidence` nothing is `auto`: a nightly job raises it when audits miss the target.
    Nor is anything below its stratum's `least_standings`, which new rules may raise.
    """

    model: Model
    day: str
    codebook: Codebook | None = None
    least_confidence: float = 0
    crosswalk: Crosswalk | None = None
    least_standings: tuple[float, ...] = (0,) * len(STRATA)

    def code(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Answers]:
        """The `rows`, and the answers behind them."""
        answers = self.model.answers(batch)
        return self.rows(batch, answers), answers

    def rows(self, batch: pa.RecordBatch, answers: Answers) -> pa.RecordBatch:
        """One row of `COLUMNS` for each record, and a title if there is a code book."""
        rejected = np.asarray(batch["reason"].is_valid())
        classes = np.where(rejected[:, None], -1, answers.classes)
        best, reason = classes[:, 0], self._reasons(batch, answers)
        is_unsure = np.asarray(
            pc.is_in(reason, pa.array(["too_little_evidence", "low_confidence"]))
        )
        partial = self._partial(answers, is_unsure & ~self.codes.is_changed[best])
        is_auto = np.asarray(pc.equal(reason, ""))
        statuses = np.select([rejected, is_auto, partial != ""], [REJECTED, AUTO, PARTIAL], REVIEW)
        columns = {
            "id": batch["id"].fill_null(""),
            "predicted": self.codes.answers.take(best % len(self.codes.answers)),
            "confidence": np.where(best < 0, 0, answers.confidence),
            "status": pa.array(STATUSES).take(statuses),
            "reason": reason,
            "partial": pa.array(partial, pa.string()),
            "suggestions": self.codes.suggestions(classes),
            "model": pa.repeat(self.model.hash, len(batch)),
        }
        if self.book:
            columns["title"] = self.codes.titles.take(best % len(self.codes.titles))
        return pa.record_batch(columns)

    @property
    def book(self) -> Codebook | None:
        """The code book in force."""
        return self.codes.book

    @cached_property
    def codes(self) -> CurrentCodes:
        """What the model's classes stand for on that day."""
        model, crosswalk, book = self.model, self.crosswalk, self.codebook or self.model.codebook
        trained_with = model.about.get("crosswalk", "")
        are_old = crosswalk is not None and crosswalk.applies_to(model.classes, trained_with)
        if crosswalk and are_old and model.codebook and not self.codebook:
            book = crosswalk.carry_book(model.codebook)
        unlisted = set(model.classes).difference(model.codebook.entries) if model.codebook else ()
        return CurrentCodes(
            model.classes, self.day, book, model.parts, crosswalk, are_old, frozenset(unlisted)
        )

    def _reasons(self, batch: pa.RecordBatch, answers: Answers) -> pa.Array:
        """Why each record is not `auto`: the first reason that applies, or else nothing."""
        best, reliability = answers.classes[:, 0], self.model.reliability
        applies = {"no_text": np.isnan(answers.known_share), "unknown_words": best < 0}
        if reliability:
            applies["unknown_words"] |= answers.known_share < reliability.novelty.least_known_share
            applies["unknown_words"] &= ~answers.trusted
            applies["unfamiliar"] = ~answers.trusted
        applies["unlisted_code"] = self.codes.is_unlisted[best]
        applies["retired_code"] = self.codes.is_retired[best]
        if reliability:
            applies["split_code"] = np.isin(best, reliability.unjudged)
            strata = strata_of(batch)
            is_unsure = ~reliability.is_reliable(answers, strata)
            applies["too_little_evidence"] = is_unsure & ~reliability.has_evidence(answers, strata)
            is_too_low = answers.standing < np.take(self.least_standings, answers.stratum)
            applies["low_confidence"] = is_unsure | is_too_low
        applies["held_by_audits"] = answers.confidence < self.least_confidence
        first = np.select(list(applies.values()), range(len(applies)), len(applies))
        reasons = pa.array([*applies, ""]).take(first)
        if "caution" in batch.schema.names:  # A reader's reason why a person should look.
            is_doubted = pc.not_equal(batch["caution"].fill_null(""), "")
            reasons = pc.if_else(is_doubted, batch["caution"], reasons)
        return pc.coalesce(batch["reason"], reasons)

    def _partial(self, answers: Answers, is_unsure: Array) -> Array:
        """The masked code of each unsure record whose partial answer is reliable, or nothing."""
        reliability, subclasses = self.model.reliability, self.model.subclasses
        masked = np.full(len(is_unsure), "", object)
        if not subclasses or not reliability:
            return masked
        rows = np.flatnonzero(is_unsure)
        shown = reliability.reliable_parts(answers.take(rows), subclasses.numbers)
        rows, shown = rows[shown.any(axis=1)], shown[shown.any(axis=1)]
        # Each form is written out once: its class, and a bit for each part that it shows.
        forms = answers.classes[rows, 0] << MAX_PARTS | shown @ (1 << np.arange(shown.shape[1]))
        _, first, form = np.unique(forms, return_index=True, return_inverse=True)
        texts = [subclasses.masked(answers.classes[rows[at], 0], shown[at]) for at in first]
        masked[rows] = np.array(texts, object)[form]
        return masked
