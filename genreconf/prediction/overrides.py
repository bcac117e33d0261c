"""What overrules a model's answer: a rule, then an earlier export, and a person last of all."""

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.coding.codebook import Codebook
from genreconf.coding.rules import CONFLICT, NO_RULE, Rules
from genreconf.columns import Column, Declared, Numbers, equals
from genreconf.prediction.columns import AUTO, PERSON, REJECTED, REVIEW, RULE, Prediction


class Overrides(Declared):
    """What a nightly job knows of each record in a batch. Null means that nothing is known."""

    min_score = Numbers(pa.float64(), np.nan)  # A threshold from audits, in place of the model's.
    keeps_training_bound = Numbers(pa.bool_())  # Then `min_score` applies besides the model's.
    released_code = Column(pa.string())  # The code of the model or a rule in an earlier export.
    released_by = Column(pa.string())
    released_confidence = Numbers(pa.float64())
    released_model = Column(pa.string())
    review_reason = Column(pa.string())  # Why the record waits for a ruling.
    person_code = Column(pa.string())


def with_rules(
    rows: Prediction, records: pa.RecordBatch, rules: Rules, codebook: Codebook | None
) -> Prediction:
    """The predictions, with the records that rules match coded or sent to review by these."""
    chosen = rules.deciding(records)
    codes = rules.codes.take(pa.array(chosen, mask=chosen < 0))
    is_sent, is_conflict = equals(codes, REVIEW), chosen == CONFLICT
    rows = _coded(rows, (chosen != NO_RULE) & ~is_sent & ~is_conflict, codes, RULE, codebook)
    rows = _for_review(_for_review(rows, is_sent, "sent_by_rule"), is_conflict, "conflicting_rules")
    return rows.overwritten(is_sent | is_conflict, {Prediction.decided_by: RULE})


def with_overrides(rows: Prediction, overrides: Overrides, codebook: Codebook | None) -> Prediction:
    """The predictions, overruled by exports and then by people. Rejected rows stay rejected."""

    def where_given(values: pa.Array) -> Array:
        return np.asarray(values.is_valid()) & ~equals(rows.status, REJECTED)

    is_released = where_given(overrides.released_code)
    rows = _coded(rows, is_released, overrides.released_code, overrides.released_by, codebook)
    as_released = {
        Prediction.confidence: overrides.released_confidence,
        Prediction.model: overrides.released_model,
    }
    rows = rows.overwritten(is_released, as_released)
    rows = _for_review(rows, where_given(overrides.review_reason), overrides.review_reason)
    return _coded(rows, where_given(overrides.person_code), overrides.person_code, PERSON, codebook)


def _coded(
    rows: Prediction, where: Array, codes: pa.Array, by: str | pa.Array, codebook: Codebook | None
) -> Prediction:
    if codebook and where.any():
        encoded = codes.dictionary_encode()
        titles = pa.array(map(codebook.title, encoded.dictionary.to_pylist()), pa.string())
        rows = rows.overwritten(where, {Prediction.title: titles.take(encoded.indices)})
    values = {
        Prediction.predicted: codes,
        Prediction.decided_by: by,
        Prediction.confidence: 1.0,
        Prediction.status: AUTO,
        Prediction.reason: "",
        Prediction.partial: "",
    }
    return rows.overwritten(where, values)


def _for_review(rows: Prediction, where: Array, reason: str | pa.Array) -> Prediction:
    values = {Prediction.status: REVIEW, Prediction.reason: reason, Prediction.partial: ""}
    return rows.overwritten(where, values)
