"""From a batch of records to its rows of predictions."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.coding.codebook import Codebook
from genreconf.coding.crosswalk import NEW, Crosswalk
from genreconf.coding.current_codes import CurrentCodes
from genreconf.model.answer_cache import AnswerCache
from genreconf.model.model import Model
from genreconf.prediction.columns import AUTO, PARTIAL, REJECTED, REVIEW, Prediction
from genreconf.reliability.answers import Answers
from genreconf.reliability.strata import STRATA, strata_of
from genreconf.reliability.thresholds import NEVER

_UNSURE = "too_little_evidence", "low_confidence"  # Such an answer may be published in part.


class Coded(NamedTuple):
    """Predictions, and what lies behind the model's part in them.

    Attributes:
        scores: What a threshold applies to. It is 0 for an answer that can never be `auto`.
        passes_training_bound: Whether the answer is `auto` under the model's own thresholds.
    """

    rows: Prediction
    answers: Answers
    scores: Array
    passes_training_bound: Array


@dataclass(frozen=True)
class Coder:
    """Applies thresholds and the validity of codes to a model's answers.

    Attributes:
        codebook: A newer code book than the model's, if any.
        least_standings: A further threshold for each stratum, which new rules may call for.
    """

    model: Model
    day: str
    codebook: Codebook | None = None
    crosswalk: Crosswalk | None = None
    least_standings: tuple[float, ...] = (0,) * len(STRATA)
    _cache: AnswerCache = field(default_factory=AnswerCache, init=False, repr=False, compare=False)

    def answers(self, batch: pa.RecordBatch) -> Answers:
        """The model's answers. A text that this coder has met is not scored again."""
        return self.model.answers(batch, self._cache)

    def code(
        self, batch: pa.RecordBatch, answers: Answers, least_scores: Array | None = None
    ) -> Coded:
        """A row for each record. Any `least_scores` but NaN replace the model's thresholds."""
        is_rejected = np.asarray(batch["reason"].is_valid())
        obstacles, doubts = self._obstacles(answers), self._doubts(batch, answers)
        reader_reason = batch["reason"]
        if "caution" in batch.schema.names:  # A reader's reason why a person should look.
            caution = pc.if_else(pc.equal(batch["caution"], ""), None, batch["caution"])
            reader_reason = pc.coalesce(reader_reason, caution)
        is_free = np.asarray(reader_reason.is_null()) & ~np.any(list(obstacles.values()), axis=0)
        scores = answers.standing * is_free
        passes = is_free & ~doubts["low_confidence"]
        if least_scores is not None:
            is_audited, is_below = ~np.isnan(least_scores), (scores < least_scores) | (scores == 0)
            doubts = {
                "held_by_audits": is_audited & is_below & passes,
                "too_little_evidence": np.where(
                    is_audited, least_scores >= NEVER, doubts["too_little_evidence"]
                ),
                "low_confidence": np.where(is_audited, is_below, doubts["low_confidence"]),
            }
        names = [*obstacles, *doubts, ""]
        reasons = np.select([*obstacles.values(), *doubts.values()], range(len(names) - 1), -1)
        reasons %= len(names)

        classes = (
            np.where(is_rejected[:, None], -1, answers.classes)
            if is_rejected.any()
            else answers.classes
        )
        best = np.where(classes[:, 0] < 0, len(self.model.classes), classes[:, 0])
        is_unsure = is_free & np.isin(names, _UNSURE)[reasons] & ~self.codes.is_changed[best]
        partial = self._partial(answers, is_unsure)
        statuses = {
            REJECTED: is_rejected,
            AUTO: is_free & (reasons == names.index("")),
            PARTIAL: np.asarray(pc.binary_length(partial)) > 0,
        }
        status_numbers = np.select(list(statuses.values()), range(len(statuses)), len(statuses))
        reason = pa.array(names).take(reasons)
        if reader_reason.null_count < len(batch):
            reason = pc.coalesce(reader_reason, reason)
        rows = Prediction.of(
            {
                Prediction.id: batch["id"].fill_null(""),
                Prediction.predicted: self.codes.answers.take(best),
                Prediction.confidence: np.where(classes[:, 0] < 0, 0, answers.confidence),
                Prediction.status: pa.array([*statuses, REVIEW]).take(status_numbers),
                Prediction.reason: reason,
                Prediction.partial: partial,
                Prediction.suggestions: self.codes.suggestions(classes),
                Prediction.model: self.model.hash,
            }
        )
        if self.book:
            rows = rows.having({Prediction.title: self.codes.titles.take(best)})
        return Coded(rows, answers, scores, passes)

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

    def _obstacles(self, answers: Answers) -> dict[str, Array]:
        """The reasons why answers cannot be `auto` at any threshold, the weightiest first."""
        best, reliability = answers.classes[:, 0], self.model.reliability
        obstacles = {"no_text": np.isnan(answers.known_share), "unknown_words": best < 0}
        if reliability:
            obstacles["unknown_words"] |= (
                answers.known_share < reliability.novelty.least_known_share
            )
            obstacles["unknown_words"] &= ~answers.trusted
            obstacles["unfamiliar"] = ~answers.trusted
        obstacles["unlisted_code"] = self.codes.is_unlisted[best]
        obstacles["retired_code"] = self.codes.is_retired[best]
        if reliability:
            obstacles["split_code"] = np.isin(best, reliability.unjudged)
        return obstacles

    def _doubts(self, batch: pa.RecordBatch, answers: Answers) -> dict[str, Array]:
        """The answers that fall short of the model's own thresholds, and those that had none."""
        reliability = self.model.reliability
        if reliability is None:
            return dict.fromkeys(_UNSURE, np.zeros(len(batch), bool))
        strata = strata_of(batch)
        is_unsure = ~reliability.is_reliable(answers, strata)
        is_too_low = answers.standing < np.take(self.least_standings, answers.stratum)
        return {
            "too_little_evidence": is_unsure & ~reliability.has_evidence(answers, strata),
            "low_confidence": is_unsure | is_too_low,
        }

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
