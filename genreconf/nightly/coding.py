"""Code a night's records, in the light of what people have decided."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.coding.decision import PERSON, identity_keys
from genreconf.features.fields import Fields, content_columns
from genreconf.features.keys import combine_keys
from genreconf.model.coder import COLUMNS
from genreconf.model.model import Model
from genreconf.model.predictor import Predictor

WORKING_COLUMNS = ("known_share", "text_key", "draw")


def recalling(model: Model, lessons: pa.RecordBatch, learned: Array) -> Model:
    """A model that also counts the decisions made since its training as exact matches."""
    return model.recalling(lessons.filter(~np.isin(lessons["lesson"].to_numpy(), learned)))


@dataclass(frozen=True)
class NightCoder:
    """The step from records to predictions, with `by_person`, content and `WORKING_COLUMNS`."""

    predictor: Predictor
    seed: int

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Code a batch."""
        predictions, answers = self.predictor.code(batch)
        keys, fields = identity_keys(batch), Fields(batch)
        working = answers.known_share, fields.equality_keys(), combine_keys([keys], self.seed)
        added = {name: batch[name] for name in content_columns(batch.schema)}
        added |= dict(zip(WORKING_COLUMNS, working, strict=True))
        public = predictions.append_column("by_person", pc.equal(predictions["decided_by"], PERSON))
        return public.append_column("_working", pa.record_batch(added).to_struct_array())


def split_coded(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, pa.RecordBatch]:
    """A `NightCoder`'s batch as it is published, and as sheets and alarms need it."""
    public = batch.drop_columns("_working")
    working = pa.RecordBatch.from_struct_array(batch["_working"])
    for name in (*COLUMNS, "by_person"):
        if name != "model":
            working = working.append_column(name, public[name])
    return public, working
