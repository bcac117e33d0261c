"""From a batch of records to its rows of predictions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.coding.codebook import Codebook
from genreconf.model.model import Model
from genreconf.model.reliability import Answers
from genreconf.reliability.calibration import choose_rungs
from genreconf.reliability.thresholds import NEVER

COLUMNS = ("id", "predicted", "confidence", "status", "reason", "partial", "suggestions", "model")
STATUSES = ("auto", "partial", "review", "rejected")
SUGGESTIONS = 5

# In order of precedence. Readers add the reasons for `rejected`.
_REASONS = (
    *("no_text", "unknown_words", "retired_code", "too_little_evidence", "low_confidence"),
    *("held_by_audits", ""),
)


@dataclass(frozen=True)
class Coder:
    """A model at work on one day. `codebook` is a newer one than the model's, if any.

    Below `least_confidence` nothing is `auto`: a nightly job raises it when audits miss the target.
    """

    model: Model
    day: str
    codebook: Codebook | None = None
    least_confidence: float = 0

    def code(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Answers]:
        """One row of `COLUMNS` for each record, and a title if there is a code book."""
        answers = self.model.answers(batch)
        rejected = np.asarray(batch["reason"].is_valid())
        classes = np.where(rejected[:, None], -1, answers.classes)
        best, thresholds = classes[:, 0], self.model.reliability.thresholds
        unsure = np.zeros(len(batch), bool)
        if thresholds:
            unsure = answers.confidence < thresholds.whole
        faults = [
            np.isnan(answers.known_share),
            (best < 0) | (~answers.trusted & bool(thresholds)),
            self._retired[best],
            unsure & bool(thresholds and thresholds.whole == NEVER),
            unsure,
            answers.confidence < self.least_confidence,
            np.ones(len(batch), bool),
        ]
        reasons = np.argmax(faults, axis=0)
        partial = self._partial(answers, unsure & ~np.any(faults[:3], axis=0))
        is_auto, reason = reasons == len(faults) - 1, pa.array(_REASONS).take(reasons)
        if "caution" in batch.schema.names:  # A reader's reason why a person should look.
            doubted = np.asarray(pc.not_equal(batch["caution"].fill_null(""), ""))
            is_auto, reason = is_auto & ~doubted, pc.if_else(doubted, batch["caution"], reason)
            partial[doubted] = ""
        statuses = np.select([rejected, is_auto, partial != ""], [3, 0, 1], 2)
        columns = {
            "id": batch["id"].fill_null(""),
            "predicted": self._codes.take(best % len(self._codes)),
            "confidence": np.where(best < 0, 0, answers.confidence),
            "status": pa.array(STATUSES).take(statuses),
            "reason": pc.coalesce(batch["reason"], reason),
            "partial": pa.array(partial, pa.string()),
            "suggestions": self._suggestions(classes),
            "model": pa.repeat(self.model.hash, len(batch)),
        }
        if self.book:
            columns["title"] = self._titles.take(best % len(self._codes))
        return pa.record_batch(columns), answers

    @property
    def book(self) -> Codebook | None:
        """The code book in force."""
        return self.codebook or self.model.codebook

    def _partial(self, answers: Answers, open_to_it: Array) -> Array:
        """The masked code of each record whose partial answer is reliable, or else nothing."""
        judge, subclasses = self.model.reliability, self.model.subclasses
        masked = np.full(len(open_to_it), "", object)
        if not subclasses or not judge.thresholds or judge.thresholds.partial == NEVER:
            return masked
        rows = np.flatnonzero(open_to_it)
        ladder = judge.ladder(Answers(*(column[rows] for column in answers)), subclasses.numbers)
        rungs = choose_rungs(ladder.confidence, judge.thresholds.target)
        reliable = ladder.confidence[np.arange(len(rows)), rungs] >= judge.thresholds.partial
        shown = ((np.arange(ladder.parts.shape[1]) <= rungs[:, None]) << ladder.parts).sum(axis=1)
        parts = subclasses.numbers.shape[1]
        forms = (answers.classes[rows, 0] << parts | shown)[reliable]
        distinct, form = np.unique(forms, return_inverse=True)
        texts = [
            subclasses.masked(one >> parts, [bool(one >> part & 1) for part in range(parts)])
            for one in distinct.tolist()
        ]
        masked[rows[reliable]] = np.array(texts, object)[form]
        return masked

    def _suggestions(self, classes: Array) -> pa.Array:
        """The best codes, with each retired one giving way to its successor."""
        codes, successors = self._successors
        numbers = successors[classes]
        for place in range(1, numbers.shape[1] if self._retired.any() else 0):
            numbers[(numbers[:, :place] == numbers[:, place, None]).any(axis=1), place] = -1
        listed = (numbers >= 0) & ((numbers >= 0).cumsum(axis=1) <= SUGGESTIONS)
        offsets = np.concatenate([[0], listed.sum(axis=1).cumsum()]).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, codes.take(numbers[listed]))

    # Each of these has one entry more than there are classes, for "no answer", which is -1.

    @cached_property
    def _codes(self) -> pa.Array:
        return pa.array([*self.model.classes, ""])

    @cached_property
    def _titles(self) -> pa.Array:
        assert self.book is not None
        return pa.array([*map(self.book.title, self.model.classes), ""])

    @cached_property
    def _retired(self) -> Array:
        """Codes that are out of date, or that the newer code book has dropped."""
        book, earlier = self.book, self.model.codebook
        if book is None:
            return np.zeros(len(self._codes), bool)
        dropped = (
            earlier.entries if earlier else dict.fromkeys(self.model.classes)
        ).keys() - book.entries.keys()
        retired = (
            code in dropped or book.is_retired(code, self.day) for code in self.model.classes
        )
        return np.array([*retired, False])

    @cached_property
    def _successors(self) -> tuple[pa.Array, Array]:
        places = {code: place for place, code in enumerate(self.model.classes)}
        successors = np.append(np.arange(len(places)), -1)
        for place in np.flatnonzero(self._retired):
            code = self.model.classes[place]
            successor, *_ = *(self.book.successors(code, self.day) if self.book else ()), ""
            successors[place] = (
                -1 if successor in ("", code) else places.setdefault(successor, len(places))
            )
        return pa.array(list(places)), successors
