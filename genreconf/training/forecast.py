"""What twice the coded records would buy, from a learning curve of two points.

The members are fitted once more, to a small sample, and answer some held-out records. Errors are
taken to fall as a power of the number of records, and faster among the surer answers. The held-out
answers then show the share that would be coded with so many fewer errors, and twice the evidence.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array
from genreconf.batches import whole
from genreconf.engines.base import Records, Task
from genreconf.features.fields import Fields
from genreconf.model.model import Model
from genreconf.model.ranker import Ranker
from genreconf.reliability.strata import NEW, STRATA
from genreconf.training.audits import clusters_of
from genreconf.training.encoder import with_contents
from genreconf.training.ensemble import Fitted
from genreconf.training.folds import in_memory
from genreconf.training.out_of_fold import held_out_share, inner_folds
from genreconf.training.plan import Plan
from genreconf.training.ranking import HeldOut

_FEWEST_TEXTS = 300  # With fewer, the curve is mostly noise.
_SAMPLE_SIZE, _LARGEST_SHARE = 1000, 0.2  # Of the distinct texts.
# A doubling cuts the errors of `auto` rows this many times as much as all errors, on a log scale.
_AUTO_ROWS_GAIN = 1.7


class Forecast(NamedTuple):
    """The share of new texts that is `auto` now, and with twice the training records."""

    auto_share: float
    doubled_auto_share: float

    def sentence(self) -> str:
        """The forecast, for people."""
        if self.doubled_auto_share < self.auto_share + 0.02:
            return "Twice as many coded records would probably code few more new texts."
        return (
            f"Twice as many coded records would probably code about {self.doubled_auto_share:.0%} "
            f"of new texts automatically, in place of {self.auto_share:.0%}."
        )


def error_ratio(
    records: Records,
    plan: Plan,
    held_out: HeldOut,
    *,
    ranker: Ranker,
    refit: Callable[..., Fitted],
    distinct_count: int,
) -> float | None:
    """The share of their errors that the surer answers would still have with twice the records."""
    if plan.settings.learner != "auto" or distinct_count < _FEWEST_TEXTS:
        return None
    if len(plan.index) > distinct_count:
        return 1.0  # Another fit would be slow, and the records mainly serve as evidence.
    share = min(_SAMPLE_SIZE / distinct_count, _LARGEST_SHARE)
    clusters = held_out.outcomes.clusters
    others = np.flatnonzero(clusters / 2.0**64 > share)
    tested = held_out.take(others[np.argsort(clusters[others], kind="stable")[:_SAMPLE_SIZE]])
    contents = tested.rows.content_key
    work = partial(_answers_of_sample, plan, share, contents, ranker, refit)
    (answers,) = records.run_tasks([Task(work, partial(_select, plan, share, contents))])
    if answers is None:
        return None
    errors, sample_errors = (
        np.count_nonzero(classes != tested.outcomes.truth) + 1
        for classes in (tested.outcomes.answers.classes[:, 0], answers)
    )
    folds = inner_folds(plan, held_out_share(distinct_count))
    doublings = math.log2((1 - folds.share / folds.count) / share)
    return float(min(errors / sample_errors, 1) ** (_AUTO_ROWS_GAIN / doublings))


def forecast(model: Model, ratio: float) -> Forecast | None:
    """The forecast for a model whose errors would shrink to this `ratio`."""
    reliability = model.reliability
    if not reliability or reliability.by_margin or STRATA[NEW] not in reliability.calibration:
        return None
    held_out, bound = reliability.calibration[STRATA[NEW]], reliability.stratum_bound
    scores = held_out.score * (held_out.score >= bound.floor)
    # Answers meet the target with fewer errors if they meet this lower one with the present ones.
    lower_target = max(1 - (1 - reliability.target) / ratio, bound.floor)
    scores, right, weights = (np.tile(x, 2) for x in (scores, held_out.right, held_out.weights))
    clusters = np.append(held_out.clusters, -1 - held_out.clusters)
    threshold = bound.lowest_threshold(
        scores, right, weights, clusters, lower_target, is_probability=True
    )
    now, doubled = (
        float(np.average(held_out.score >= lowest, weights=held_out.weights))
        for lowest in (reliability.thresholds[NEW].whole, threshold)
    )
    return Forecast(now, max(now, doubled))


def _is_sampled(plan: Plan, share: float, batch: pa.RecordBatch) -> Array:
    return clusters_of(batch, plan) / 2.0**64 <= share


def _select(plan: Plan, share: float, contents: Array, batch: pa.RecordBatch) -> pa.RecordBatch:
    """The sample, and one record for each of the `contents`."""
    keys, firsts = np.unique(Fields(batch).content_keys(), return_index=True)
    sample = plan.sample(batch.filter(_is_sampled(plan, share, batch)))
    return pa.concat_batches([sample, batch.take(firsts[np.isin(keys, contents)])])


def _answers_of_sample(
    plan: Plan,
    share: float,
    contents: Array,
    ranker: Ranker,
    refit: Callable[..., Fitted],
    table: pa.Table,
) -> Array | None:
    """The classes that members of the sample give to the records with these `contents`."""
    batch = whole(table)
    sample = batch.filter(_is_sampled(plan, share, batch))
    if not len(sample) or not len(contents):
        return None  # A few large groups can leave either side empty.
    ensemble = refit(in_memory(sample), plan=plan).ensemble
    candidates = ensemble.candidates(Fields(with_contents(batch, contents)), ranker.features)
    return ranker.answers(candidates).classes[:, 0]
