"""Who decides a record's code: a person if one has, or else a rule, or else the model."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.batches import with_columns
from genreconf.coding.codebook import Codebook
from genreconf.coding.rules import CONFLICT, NO_RULE, REVIEW, Rules
from genreconf.features.fields import Fields
from genreconf.features.keys import combine_keys, verbatim_keys

PERSON, RULE, MODEL = "person", "rule", "model"


def identity_keys(batch: pa.RecordBatch) -> Array:
    """A record is the same one if its id and its content are."""
    return combine_keys([verbatim_keys(batch["id"]), Fields(batch).exact_keys()])


@dataclass(frozen=True)
class Decided:
    """The codes that people gave to the records with these rising `identity_keys`."""

    keys: Array
    codes: pa.Array

    def look_up(self, batch: pa.RecordBatch) -> pa.Array:
        """Each record's code, or null."""
        return self.codes.take(pc.index_in(pa.array(identity_keys(batch)), pa.array(self.keys)))


def decide(
    predictions: pa.RecordBatch,
    batch: pa.RecordBatch,
    decided: Decided | None,
    rules: Rules | None,
    codebook: Codebook | None,
) -> pa.RecordBatch:
    """The model's predictions, overruled by rules and these by people, with `decided_by`.

    A rejected record stays rejected.
    """
    rows = predictions.append_column("decided_by", pa.repeat(MODEL, len(batch)))
    if rules:
        chosen = rules.deciding(batch)
        codes = rules.codes.take(pa.array(chosen, mask=chosen < 0))
        is_sent = np.asarray(pc.equal(codes, REVIEW).fill_null(False))
        is_conflict = chosen == CONFLICT
        rows = _coded(rows, (chosen != NO_RULE) & ~is_sent & ~is_conflict, codes, RULE, codebook)
        for reason, where in ("sent_by_rule", is_sent), ("conflicting_rules", is_conflict):
            rows = _overwrite(
                rows, where, status=REVIEW, reason=reason, partial="", decided_by=RULE
            )
    if decided:
        codes = decided.look_up(batch)
        by_person = np.asarray(pc.and_(codes.is_valid(), batch["reason"].is_null()))
        rows = _coded(rows, by_person, codes, PERSON, codebook)
    return rows


def _coded(
    rows: pa.RecordBatch, where: Array, codes: pa.Array, by: str, codebook: Codebook | None
) -> pa.RecordBatch:
    if codebook and where.any():
        encoded = codes.dictionary_encode()
        titles = pa.array(map(codebook.title, encoded.dictionary.to_pylist()), pa.string())
        rows = _overwrite(rows, where, title=titles.take(encoded.indices))
    given = {"confidence": 1.0, "status": "auto", "reason": "", "partial": ""}
    return _overwrite(rows, where, predicted=codes, decided_by=by, **given)


def _overwrite(rows: pa.RecordBatch, where: Array, **values: object) -> pa.RecordBatch:
    if not where.any():
        return rows
    mask = pa.array(where)
    changed = {
        name: pc.if_else(mask, value, rows[name]).cast(rows[name].type)
        for name, value in values.items()
    }
    return with_columns(rows, **changed)
