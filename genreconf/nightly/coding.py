"""Code a night's records, in the light of what people have decided."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.coding.codebook import UNCODABLE
from genreconf.features.keys import combine_keys
from genreconf.inputs.documents.folder import PREVIEWS
from genreconf.nightly.decisions import Decisions
from genreconf.nightly.layout import Layout, identity_keys
from genreconf.prediction.columns import MODEL, PERSON
from genreconf.prediction.overrides import Overrides
from genreconf.prediction.predictor import Predictor

HELD = "held_by_audits"
KEY = "record_key"  # By this column `export` finds the decisions that are made later.
ADDED_COLUMNS = ("by_person", KEY)

_ANSWER = ("predicted", "confidence", "status", "reason", "partial", "suggestions", "decided_by")


@dataclass(frozen=True)
class NightDecided:
    """Also finds records that have no ids, and non-answers that a reviewer has seen before."""

    keys: Array
    codes: pa.Array
    layout: Layout
    numbered: bool
    non_answers: pa.Array

    @classmethod
    def of(cls, decisions: Decisions, layout: Layout, numbered: bool) -> "NightDecided":
        """A look is a non-answer if a reviewer said so, and nobody gave it a code."""
        standing = decisions.standing
        is_uncodable = np.asarray(pc.equal(standing["label"], UNCODABLE))
        non_answers = np.zeros(0, np.uint64)
        if is_uncodable.any():
            looks = layout.looks(standing)
            is_reviewed = np.asarray(pc.match_substring(standing["ref"], "/R"))
            others = np.append(looks[~is_uncodable], layout.looks(decisions.reopened))
            non_answers = np.setdiff1d(looks[is_uncodable & is_reviewed], others)
        keys = standing["key"].to_numpy()
        return cls(keys, standing["label"], layout, numbered, pa.array(non_answers))

    def look_up(self, batch: pa.RecordBatch) -> pa.Array:
        """Each record's code, or null."""
        codes = self.codes.take(pc.index_in(pa.array(identity_keys(batch)), pa.array(self.keys)))
        stored = self.layout.stored(batch)
        if self.numbered:
            places = pc.index_in(self.layout.keys_without_ids(stored), pa.array(self.keys))
            codes = pc.coalesce(self.codes.take(places), codes)
        if len(self.non_answers):
            is_known = pc.is_in(self.layout.looks(stored), self.non_answers)
            codes = pc.coalesce(codes, pc.if_else(is_known, UNCODABLE, None))
        return codes


@dataclass(frozen=True)
class NightCoder:
    """The step from records to predictions, with what sheets and alarms need in a last column.

    `reopened` has the `key` and `reason` of the records that go to review whatever the model says.
    """

    predictor: Predictor
    layout: Layout
    numbered: bool
    decided: NightDecided
    least_score: float
    reopened: pa.RecordBatch
    seed: int

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Code a batch."""
        stored, own_keys = self.layout.stored(batch), identity_keys(batch)
        keys = self.layout.keys_without_ids(stored) if self.numbered else own_keys
        reasons = self.reopened["reason"].take(pc.index_in(keys, self.reopened["key"]))
        overrides = {
            Overrides.review_reason: reasons,
            Overrides.person_code: self.decided.look_up(batch),
            Overrides.least_score: self.least_score,
        }
        coded = self.predictor.code(batch, Overrides.of(overrides))
        rows, answers = coded.rows.batch, coded.answers

        is_sure = pc.or_(pc.equal(rows["status"], "auto"), pc.equal(rows["reason"], HELD))
        working = dict(zip(stored.schema.names, stored.columns, strict=True))
        working |= {name: batch[name] for name in PREVIEWS if name in batch.schema.names}
        working |= {name: rows[name] for name in _ANSWER}
        working |= {
            "key": keys,
            "look": self.layout.looks(stored),
            "draw": combine_keys([own_keys], self.seed),
            "known_share": answers.known_share,
            "is_sure": pc.and_(is_sure, pc.equal(rows["decided_by"], MODEL)),
            "is_reopened": reasons.is_valid(),
        }
        rows = rows.append_column("by_person", pc.equal(rows["decided_by"], PERSON))
        rows = rows.append_column(KEY, pa.array(keys.view(np.int64)))  # Spark has no unsigned type.
        return rows.append_column("_working", pa.record_batch(working).to_struct_array())


def published_columns(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A batch without its last column, `_working`."""
    return batch.drop_columns("_working")


def working_columns(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The columns inside `_working`."""
    return pa.RecordBatch.from_struct_array(batch["_working"])
