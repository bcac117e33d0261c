"""Code a night's records, in the light of what people have decided."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.coding.model import Model
from genreconf.features.fields import Fields, content_columns
from genreconf.features.keys import combine_keys
from genreconf.nightly.decisions import identity_keys
from genreconf.workflows.coder import COLUMNS
from genreconf.workflows.prediction import Predictor

WORKING_COLUMNS = ("familiar", "text_key", "draw")


def recalling(model: Model, lessons: pa.RecordBatch, learned: Array) -> Model:
    """A model that also counts the decisions made since its training as exact matches."""
    new = lessons.filter(~np.isin(lessons["lesson"].to_numpy(), learned))
    classes = pc.index_in(new["label"], pa.array(model.classes))
    new, exact = new.filter(classes.is_valid()), model.classifier.exact
    if not len(new) or exact is None:
        return model
    exact = exact.plus(Fields(new).exact_keys(), np.asarray(classes.drop_null()))
    return replace(model, classifier=replace(model.classifier, exact=exact))


@dataclass(frozen=True)
class NightCoder:
    """The step from records to predictions, with `by_person`, content and `WORKING_COLUMNS`.

    A record with one of the rising `decided_keys` gets the code that a person gave it.
    """

    predictor: Predictor
    decided_keys: Array
    decided_codes: pa.Array
    seed: int

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Code a batch."""
        predictions, answers = self.predictor.code(batch)
        keys, fields = identity_keys(batch), Fields(batch)
        places = np.searchsorted(self.decided_keys, keys)
        by_person = (np.append(self.decided_keys, np.uint64(0))[places] == keys) & np.asarray(
            batch["reason"].is_null()
        )
        columns = dict(zip(predictions.schema.names, predictions.columns, strict=True))
        if by_person.any():
            codes = self.decided_codes.take(np.where(by_person, places, 0))
            decided = {
                "predicted": codes,
                "confidence": 1.0,
                "status": "auto",
                "reason": "",
                "partial": "",
            }
            if book := self.predictor.coder.book:
                decided["title"] = pa.array(map(book.title, codes.to_pylist()), pa.string())
            columns |= {
                name: pc.if_else(by_person, value, columns[name]) for name, value in decided.items()
            }
        working = answers.familiar, fields.equality_keys(), combine_keys([keys], self.seed)
        added = {name: batch[name] for name in content_columns(batch.schema)}
        added |= dict(zip(WORKING_COLUMNS, working, strict=True))
        public = pa.record_batch(columns | {"by_person": by_person})
        return public.append_column("_working", pa.record_batch(added).to_struct_array())


def split_coded(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, pa.RecordBatch]:
    """A `NightCoder`'s batch as it is published, and as sheets and alarms need it."""
    public = batch.drop_columns("_working")
    working = pa.RecordBatch.from_struct_array(batch["_working"])
    for name in (*COLUMNS, "by_person"):
        if name != "model":
            working = working.append_column(name, public[name])
    return public, working
