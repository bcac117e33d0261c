"""From a batch of records to its rows of predictions."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.coding.codebook import Codebook
from genreconf.coding.crosswalk import NEW, Crosswalk
from genreconf.coding.current_codes import CurrentCodes
from genreconf.model.answer_cache import AnswerCache
from genreconf.model.model import Model
from genreconf.reliability.answers import Answers
from genreconf.reliability.strata import STRATA, strata_of

COLUMNS = ("id", "predicted", "confidence", "status", "reason", "partial", "suggestions", "model")
STATUSES = ("auto", "partial", "review", "rejected")

AUTO, PARTIAL, REVIEW, REJECTED = range(len(STATUSES))

_UNSURE = "too_little_evidence", "low_confidence"  # Such an answer may be published in part.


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
    _cache: AnswerCache = field(default_factory=AnswerCache, init=False, repr=False, compare=False)

    def answers(self, batch: pa.RecordBatch) -> Answers:
        """The model's answers. A text that this coder has met is not scored again."""
        return self.model.answers(batch, self._cache)

    def code(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Answers]:
        """The `rows`, and the answers behind them."""
        answers = self.answers(batch)
        return self.rows(batch, answers), answers

    def rows(self, batch: pa.RecordBatch, answers: Answers) -> pa.RecordBatch:
        """One row of `COLUMNS` for each record, and a title if there is a code book."""
        rejected = np.asarray(batch["reason"].is_valid())
        classes = (
            np.where(rejected[:, None], -1, answers.classes) if rejected.any() else answers.classes
        )
        names, reasons = self._reasons(batch, answers)
        reason, is_free = pa.array(names).take(reasons), ~rejected
        if "caution" in batch.schema.names:  # A reader's reason why a person should look.
            is_doubted = pc.not_equal(batch["caution"].fill_null(""), "")
            reason = pc.if_else(is_doubted, batch["caution"], reason)
            is_free &= ~np.asarray(is_doubted)
        best = np.where(classes[:, 0] < 0, len(self.model.classes), classes[:, 0])
        is_unsure = is_free & np.isin(names, _UNSURE)[reasons] & ~self.codes.is_changed[best]
        partial = self._partial(answers, is_unsure)
        is_auto = is_free & (reasons == names.index(""))
        is_partial = np.asarray(pc.binary_length(partial)) > 0
        statuses = np.select([rejected, is_auto, is_partial], [REJECTED, AUTO, PARTIAL], REVIEW)
        columns = {
            "id": batch["id"].fill_null(""),
            "predicted": self.codes.answers.take(best),
            "confidence": np.where(classes[:, 0] < 0, 0, answers.confidence),
            "status": pa.array(STATUSES).take(statuses),
            "reason": pc.coalesce(batch["reason"], reason) if rejected.any() else reason,
            "partial": partial,
            "suggestions": self.codes.suggestions(classes),
            "model": pa.repeat(self.model.hash, len(batch)),
        }
        if self.book:
            columns["title"] = self.codes.titles.take(best)
        return pa.record_batch(columns)

    @property
    def book(self) -> Codebook | None:
        """The code book in force."""
        return self.codes.book

    @cached_property
    def codes(self) -> CurrentCodes:
        """What the model's classes stand for on that day."""
        model, crosswalk, book = self.model, self.crosswalk, self.codebook or self.model.codebook
        edition = NEW
        if crosswalk:
            codes = {*model.classes, *(model.rules.codes.to_pylist() if model.rules else ())}
            edition = crosswalk.edition_of("model", codes, model.about.get("crosswalk", ""))
        if crosswalk and edition != NEW:
            crosswalk.refuse_misspelled(model.classes)
            if model.codebook and not self.codebook:
                book = crosswalk.carry_book(model.codebook)
        unlisted = set(model.classes).difference(model.codebook.entries) if model.codebook else ()
        return CurrentCodes(
            model.classes, self.day, book, model.parts, crosswalk, edition, frozenset(unlisted)
        )

    def _reasons(self, batch: pa.RecordBatch, answers: Answers) -> tuple[list[str], Array]:
        """The reasons not to be `auto`, and then "", and the first that applies to each record."""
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
        return [*applies, ""], np.select(list(applies.values()), range(len(applies)), len(applies))

    def _partial(self, answers: Answers, is_unsure: Array) -> pa.Array:
        """The masked code of each unsure record whose partial answer is reliable, or nothing."""
        reliability, subclasses = self.model.reliability, self.model.subclasses
        if not subclasses or not reliability:
            return pa.repeat("", len(is_unsure))
        rows = np.flatnonzero(is_unsure)
        shown = reliability.reliable_parts(answers.take(rows), subclasses.numbers)
        shows_any = shown.any(axis=1)
        rows, shown = rows[shows_any], shown[shows_any]
        places = np.full(len(is_unsure), len(rows))
        places[rows] = np.arange(len(rows))
        masked = subclasses.masked(answers.classes[rows, 0], shown)
        return pa.concat_arrays([masked, pa.array([""])]).take(places)
