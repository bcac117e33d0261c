"""The threshold step: from a model's answers to a status and a reason for each record."""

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
from genreconf.columns import equals
from genreconf.model.model import Model
from genreconf.prediction.answer_cache import AnswerCache
from genreconf.prediction.branches import Branches
from genreconf.prediction.columns import AUTO, PARTIAL, REJECTED, REVIEW, Prediction
from genreconf.prediction.scoring import answers_of
from genreconf.records import Record
from genreconf.reliability.answers import Answers
from genreconf.reliability.strata import STRATA, strata_of
from genreconf.reliability.thresholds import NEVER

_UNSURE = "too_little_evidence", "low_confidence"  # Such an answer may be published in part.


class Coded(NamedTuple):
    """Predictions, and the model's answers and scores behind them.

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
        stratum_min_scores: A further threshold for each stratum, which new rules may call for.
    """

    model: Model
    day: str
    codebook: Codebook | None = None
    crosswalk: Crosswalk | None = None
    stratum_min_scores: tuple[float, ...] = (0,) * len(STRATA)
    _cache: AnswerCache = field(default_factory=AnswerCache, init=False, repr=False, compare=False)

    def answers(self, batch: pa.RecordBatch) -> Answers:
        """The model's answers. A text that this coder has scored before is not scored again."""
        return answers_of(self.model, batch, self._cache, self.branches)

    def code(
        self,
        batch: pa.RecordBatch,
        answers: Answers,
        min_scores: Array | None = None,
        keeps_training_bound: Array | bool = False,
    ) -> Coded:
        """A row for each record. `min_scores`, unless NaN, replace the model's thresholds.

        Where a record `keeps_training_bound`, it must pass both.
        """
        records = Record(batch)
        is_rejected = np.asarray(records.reason.is_valid())
        blocking, shortfalls = (
            self._blocking_reasons(answers),
            self._threshold_reasons(batch, answers),
        )
        reader_reason = records.reason
        if (caution := records.caution) is not None:
            reader_reason = pc.coalesce(
                reader_reason, pc.if_else(equals(caution, ""), None, caution)
            )
        is_eligible = np.asarray(reader_reason.is_null()) & ~np.any(list(blocking.values()), axis=0)
        scores = answers.score * is_eligible
        passes = is_eligible & ~shortfalls["low_confidence"]
        if min_scores is not None:
            is_audited, is_below = ~np.isnan(min_scores), (scores < min_scores) | (scores == 0)
            is_audited &= passes | np.logical_not(keeps_training_bound)
            shortfalls = {
                "held_by_audits": is_audited & is_below & passes,
                "too_little_evidence": np.where(
                    is_audited, min_scores >= NEVER, shortfalls["too_little_evidence"]
                ),
                "low_confidence": np.where(is_audited, is_below, shortfalls["low_confidence"]),
            }
        names = [*blocking, *shortfalls, ""]
        reasons = np.select([*blocking.values(), *shortfalls.values()], range(len(names) - 1), -1)
        reasons %= len(names)

        classes = (
            np.where(is_rejected[:, None], -1, answers.classes)
            if is_rejected.any()
            else answers.classes
        )
        best = np.where(classes[:, 0] < 0, len(self.model.classes), classes[:, 0])
        is_unsure = is_eligible & np.isin(names, _UNSURE)[reasons] & ~self.codes.is_changed[best]
        partial = self._partial(batch, answers, is_unsure)
        statuses = {
            REJECTED: is_rejected,
            AUTO: is_eligible & (reasons == names.index("")),
            PARTIAL: np.asarray(pc.binary_length(partial)) > 0,
        }
        status_numbers = np.select(list(statuses.values()), range(len(statuses)), len(statuses))
        reason = pa.array(names).take(reasons)
        if reader_reason.null_count < len(batch):
            reason = pc.coalesce(reader_reason, reason)
        rows = Prediction.of(
            {
                Prediction.id: records.id.fill_null(""),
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
            rows = rows.with_columns({Prediction.title: self.codes.titles.take(best)})
        return Coded(rows, answers, scores, passes)

    @property
    def book(self) -> Codebook | None:
        """The code book in force."""
        return self.codes.book

    @cached_property
    def codes(self) -> CurrentCodes:
        """The current code for each of the model's classes, on `day`."""
        model, crosswalk, book = self.model, self.crosswalk, self.codebook or self.model.codebook
        edition = NEW
        if crosswalk:
            codes = {*model.classes, *(model.rules.codes.to_pylist() if model.rules else ())}
            edition = crosswalk.edition_of("model", codes, model.about.get("crosswalk", ""))
        if crosswalk and edition != NEW:
            crosswalk.refuse_misspelled(model.classes)
            if model.codebook and not self.codebook:
                book = crosswalk.converted_codebook(model.codebook)
        unlisted = set(model.classes).difference(model.codebook.entries) if model.codebook else ()
        return CurrentCodes(
            model.classes,
            self.day,
            book,
            model.parts,
            crosswalk,
            edition,
            frozenset(unlisted),
            model.cut_level,
        )

    @cached_property
    def branches(self) -> Branches | None:
        """The classes whose probabilities are added up, if the model answers at a level."""
        return Branches.of(self.model, self.codes) if self.model.level else None

    def _blocking_reasons(self, answers: Answers) -> dict[str, Array]:
        """The reasons why answers cannot be `auto` at any threshold, in order of precedence."""
        best, reliability = answers.classes[:, 0], self.model.reliability
        blocking = {"no_text": np.isnan(answers.known_share), "unknown_words": best < 0}
        if reliability:
            blocking["unknown_words"] |= answers.known_share < reliability.novelty.least_known_share
            blocking["unknown_words"] &= ~answers.is_familiar
            blocking["unfamiliar"] = ~answers.is_familiar
        blocking["unlisted_code"] = self.codes.is_unlisted[best]
        blocking["retired_code"] = self.codes.is_retired[best]
        if reliability:
            blocking["split_code"] = np.isin(best, reliability.unjudged)
        return blocking

    def _threshold_reasons(self, batch: pa.RecordBatch, answers: Answers) -> dict[str, Array]:
        """The answers below the model's thresholds, and those in a stratum without a threshold."""
        thresholds = self.model.subgroup_thresholds
        if thresholds is None:
            return dict.fromkeys(_UNSURE, np.zeros(len(batch), bool))
        strata, subgroups = strata_of(batch), thresholds.overall.subgroups.numbers(batch)
        is_unsure = ~thresholds.is_reliable(answers, strata, subgroups)
        is_too_low = answers.score < np.take(self.stratum_min_scores, answers.stratum)
        return {
            "too_little_evidence": is_unsure & ~thresholds.has_evidence(answers, strata, subgroups),
            "low_confidence": is_unsure | is_too_low,
        }

    def _partial(self, batch: pa.RecordBatch, answers: Answers, is_unsure: Array) -> pa.Array:
        """The masked code of each unsure record whose partial answer is reliable, or nothing."""
        thresholds, subclasses = self.model.subgroup_thresholds, self.model.answer_subclasses
        if not subclasses or not thresholds:
            return pa.repeat("", len(is_unsure))
        rows = np.flatnonzero(is_unsure)
        subgroups = thresholds.overall.subgroups.numbers(batch)[rows]
        shown = thresholds.reliable_parts(answers.take(rows), subclasses.numbers, subgroups)
        shows_any = shown.any(axis=1)
        rows, shown = rows[shows_any], shown[shows_any]
        indices = np.full(len(is_unsure), len(rows))
        indices[rows] = np.arange(len(rows))
        masked = subclasses.masked(answers.classes[rows, 0], shown)
        return pa.concat_arrays([masked, pa.array([""])]).take(indices)
