"""The step that codes open records, for a night and for an export alike."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.columns import Column, Numbers, equals
from genreconf.monitoring.thresholds import Threshold
from genreconf.nightly.assessment import Assessment
from genreconf.nightly.open_records import OpenRecord
from genreconf.prediction.columns import MODEL, Prediction
from genreconf.prediction.overrides import Overrides
from genreconf.prediction.predictor import Predictor
from genreconf.records import Record


class CodedRecord(OpenRecord):
    """An open record with its row of predictions."""

    packed_prediction = Column(pa.null())  # A struct, whose fields depend on the job.
    score = Numbers(pa.float64())
    lead = Numbers(pa.float64())
    known_share = Numbers(pa.float64())
    passes_training_bound = Numbers(pa.bool_())

    @property
    def prediction(self) -> Prediction:
        """Its row of predictions."""
        return Prediction(pa.RecordBatch.from_struct_array(self.packed_prediction))


@dataclass(frozen=True)
class OpenRecordCoder:
    """Gives the prediction pipeline what the job knows of each record.

    Attributes:
        thresholds: The threshold of each open day.
        refuted_days: The days whose exported answers no longer stand.
    """

    predictor: Predictor
    as_input: partial[pa.RecordBatch]
    thresholds: dict[int, Threshold]
    refuted_days: Collection[int]

    @classmethod
    def of(cls, assessment: Assessment) -> "OpenRecordCoder":
        """The coder with the thresholds that an assessment has set."""
        refuted = list(assessment.refuted_exports)
        return cls(assessment.predictor, assessment.job.as_input, assessment.thresholds, refuted)

    def released_codes(self, records: OpenRecord) -> pa.Array:
        """The codes that an export has released and that still stand, or null."""
        is_refuted = np.isin(records.day, list(self.refuted_days)) & equals(records.machine, MODEL)
        return pc.if_else(is_refuted, None, records.machine_code)

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Code a batch of open records."""
        records = OpenRecord(batch)
        as_input = Record(self.as_input(records))
        min_scores, is_trained = np.zeros(len(records)), np.zeros(len(records), bool)
        subgroups = as_input.only([Record.id.name, *as_input.subgroups])
        for day in np.unique(records.day).tolist():
            rows = records.day == day
            min_scores[rows], is_trained[rows] = self.thresholds[day].demands(subgroups.take(rows))
        overrides = Overrides.of(
            {
                Overrides.min_score: min_scores,
                Overrides.keeps_training_bound: is_trained,
                Overrides.released_code: self.released_codes(records),
                Overrides.released_by: records.machine,
                Overrides.released_confidence: records.machine_confidence,
                Overrides.released_model: records.machine_model,
                Overrides.review_reason: records.reopened_as,
                Overrides.person_code: records.person_code,
            }
        )
        coded = self.predictor.code(as_input.batch, overrides)
        added = {
            CodedRecord.score: coded.scores,
            CodedRecord.lead: coded.answers.lead,
            CodedRecord.known_share: coded.answers.known_share,
            CodedRecord.passes_training_bound: coded.passes_training_bound,
        }
        packed = coded.rows.batch.to_struct_array()
        return records.with_columns(added).batch.append_column(
            CodedRecord.packed_prediction.name, packed
        )
