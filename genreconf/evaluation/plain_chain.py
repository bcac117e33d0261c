"""The thesis's chain taken literally, for comparison.

Each step is a flat model of one subclass, with the earlier values as categorical attributes. It
takes the best value at each step, and merges them whether or not they make a real code.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.coding.parts import Subclasses, Template
from genreconf.engines.base import Records
from genreconf.model.model import Model
from genreconf.prediction.coder import Coded
from genreconf.prediction.columns import AUTO, REVIEW, Prediction
from genreconf.prediction.scoring import answers_of
from genreconf.records import Record
from genreconf.training.fit import fit
from genreconf.training.plan import Plan
from genreconf.training.statistics import dataset_stats

_MARK = "="  # Before every value, because a part can be empty and a label cannot.
_FIRST_CATEGORY = 1000  # Earlier parts become category columns, numbered past any of the user's.


@dataclass(frozen=True)
class PlainChain:
    """A model for each part, in the order in which they are predicted."""

    template: Template
    valid: frozenset[str]
    steps: dict[int, Model]

    @classmethod
    def fit(cls, records: Records, plan: Plan) -> "PlainChain":
        """Take the order from the real chain, then fit the steps on the true earlier values."""
        assert plan.subclasses is not None
        template, stats = plan.subclasses.template, plan.stats
        quick = replace(plan.settings, reliability="none", hierarchy="chain")
        learned = fit(records, replace(plan, settings=quick), None, {}).model.ensemble.steps
        order = [next(iter(step)) for step in learned]
        flat = replace(quick, hierarchy="flat", parts=None, order=None)
        steps = {}
        for position, part in enumerate(order):
            step_records = records.map(partial(_as_step, template, order[:position], part))
            step_plan = Plan.of(
                flat,
                dataset_stats(step_records, stats.numbered, stats.seed),
                None,
                plan.shard_folder,
            )
            steps[part] = fit(step_records, step_plan, None, {}).model
        return cls(template, frozenset(plan.classes), steps)

    @property
    def model(self) -> Model:
        """The last step's model."""
        return list(self.steps.values())[-1]

    def code(self, batch: pa.RecordBatch) -> Coded:
        """The merged codes. Their margin is the lowest of their steps'."""
        values, margin = {}, np.ones(len(batch))
        for part, model in self.steps.items():
            answers = answers_of(model, batch)
            values[part] = np.array([*model.classes, _MARK], object)[answers.classes[:, 0]]
            margin = np.minimum(margin, answers.margin)
            batch = _with_value(batch, part, pa.array(values[part], pa.string()))
        by_record = zip(*(values[part] for part in sorted(values)), strict=True)
        codes = [self._merge([value.removeprefix(_MARK) for value in parts]) for parts in by_record]
        is_valid = np.array([code in self.valid for code in codes], bool)
        rows = {
            Prediction.predicted: codes,
            Prediction.status: [AUTO if valid else REVIEW for valid in is_valid],
            Prediction.reason: [
                "" if code in self.valid or not code else "invalid_code" for code in codes
            ],
            Prediction.partial: "",
            Prediction.suggestions: [[code] for code in codes],
        }
        answers = answers._replace(margin=margin, probabilities=0 * answers.probabilities)
        return Coded(Prediction.of(rows), answers, margin, is_valid)

    def _merge(self, values: list[str]) -> str:
        special = (
            len(set(values)) == 1 and values[0] in self.valid and not self.template.split(values[0])
        )
        return values[0] if special else self.template.merge(values)


def _as_step(
    template: Template, earlier: list[int], part: int, batch: pa.RecordBatch
) -> pa.RecordBatch:
    records = Record(batch)
    labels = pc.unique(records.label)
    values = Subclasses(template, labels.to_pylist()).values
    indices = pc.index_in(records.label, labels)

    def column(number: int) -> pa.Array:
        return pa.array([_MARK + parts[number] for parts in values], pa.string()).take(indices)

    batch = records.with_columns({Record.label: column(part)}).batch
    for number in earlier:
        batch = _with_value(batch, number, column(number))
    return batch


def _with_value(batch: pa.RecordBatch, part: int, values: pa.Array) -> pa.RecordBatch:
    return Record(batch).with_columns({Record.categories[_FIRST_CATEGORY + part]: values}).batch
