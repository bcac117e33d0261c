"""Who decides a record's code: a person if one has, and otherwise the model."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.coding.codebook import Codebook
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
    codebook: Codebook | None,
) -> pa.RecordBatch:
    """The model's predictions, overruled where a person has decided, with `decided_by`."""
    columns = dict(zip(predictions.schema.names, predictions.columns, strict=True))
    by_person = np.zeros(len(batch), bool)
    if decided is not None:
        codes = decided.look_up(batch)
        by_person = np.asarray(pc.and_(codes.is_valid(), batch["reason"].is_null()))
    if by_person.any():
        given = {"predicted": codes, "confidence": 1.0, "status": "auto", "reason": ""}
        given["partial"] = ""
        if codebook:
            given["title"] = pa.array(map(codebook.title, codes.fill_null("").to_pylist()))
        columns |= {name: pc.if_else(by_person, one, columns[name]) for name, one in given.items()}
    return pa.record_batch(columns | {"decided_by": pc.if_else(by_person, PERSON, MODEL)})
