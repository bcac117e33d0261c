"""Cross-validate a grid of classifiers, on all records or on several samples of them."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from genreconf.analysis.confusion import confusion_tables
from genreconf.analysis.metrics import overall_metrics
from genreconf.batches import whole
from genreconf.coding.codebook import Codebook
from genreconf.coding.levels import Level
from genreconf.engines.base import Records
from genreconf.errors import UserError
from genreconf.evaluation.error_log import ErrorLog
from genreconf.evaluation.plain_chain import PlainChain
from genreconf.evaluation.results import Results, stacked
from genreconf.evaluation.scorecard import Scorecard
from genreconf.evaluation.scorer import Scorer
from genreconf.evaluation.selection import Selection
from genreconf.evaluation.tabulation import classifier_name, tabulate
from genreconf.features.fields import with_cached_terms
from genreconf.inputs.codebook import codebook_of, crosswalk_of
from genreconf.inputs.collection import columns_for, open_collection
from genreconf.inputs.rules import rules_for_training
from genreconf.locations import Location
from genreconf.prediction.coder import Coder
from genreconf.settings import Settings
from genreconf.training.editions import in_new_edition, index_in_new_edition
from genreconf.training.fit import fit
from genreconf.training.folds import Folds, Job
from genreconf.training.index import read_index
from genreconf.training.labels import warn_of_labels
from genreconf.training.plan import Plan
from genreconf.training.statistics import dataset_stats, record_keys, usable

log = logging.getLogger(__name__)

_ERROR_ORDER = ("true", "predicted", "id", "confidence", "status", "text")


def cross_validate(settings: Settings, errors: ErrorLog, shard_folder: Location) -> Results:
    """The results of every classifier. Their misclassified records are added to `errors`."""
    codebook, level = codebook_of(settings), Level.of(settings.parts, settings.level)
    if level and "plain" in settings.hierarchy:
        raise UserError("--hierarchy plain has no probabilities to add up for --level. Use chain.")
    with open_collection(settings, columns_for(settings, labelled=True)) as collection:
        log.info("Reading the records")
        crosswalk = crosswalk_of(settings)
        records = in_new_edition(collection.records, crosswalk).cache()
        stats = dataset_stats(records, collection.numbered, settings.seed)
        index = index_in_new_edition(read_index(settings, collection), crosswalk)
        grid = [
            Plan.of(options, stats, codebook, shard_folder, index=index)
            for options in settings.grid()
        ]
        warn_of_labels(grid[0], codebook)
        plans = {
            classifier_name(vars(plan.settings) | {"features": plan.features}): plan
            for plan in grid
        }
        rules = rules_for_training(settings, stats.sizes, codebook)
        selection = Selection(crosswalk, rules, level)
        trials = [
            _Trial(name, plan.settings, stats.numbered, codebook, selection, shard_folder, index)
            for name, plan in plans.items()
        ]
        records = records.map(usable)
        if carried := list(
            dict.fromkeys(channel for plan in grid for channel in plan.cached_channels)
        ):
            records = records.map(
                partial(with_cached_terms, carried)
            ).cache()  # Once for the whole grid.
        rule_scores = selection.score_rules(records)
        samples = [
            _score_sample(records, grid, trials, sample, errors)
            for sample in range(settings.samples)
        ]
    accuracies = {name: [_accuracy(cards[name]) for cards in samples] for name in plans}
    pooled = {name: reduce(Scorecard.merge, (cards[name] for cards in samples)) for name in plans}
    scored = replace(settings, parts=level.parts) if level else settings
    results = tabulate(pooled, rule_scores, stats, scored, codebook)
    results.metrics["folds"] = settings.folds
    for name, metrics in results.metrics["classifiers"].items():
        metrics["features"] = plans[name].features
        if settings.samples > 1:
            _drop_intervals(metrics)  # Samples overlap, so their records are not independent.
            metrics["sample_accuracies"] = accuracies[name]
            metrics["mean_accuracy"] = np.mean(accuracies[name])
            metrics["accuracy_sd"] = np.std(accuracies[name], ddof=1)
    _compare_features(results, pooled)
    return results


@dataclass(frozen=True)
class _Trial:
    """Trains one classifier on the records outside a fold, and scores it on those inside."""

    name: str
    settings: Settings
    numbered: bool
    codebook: Codebook | None
    selection: Selection
    shard_folder: Location
    index: pa.RecordBatch | None

    def run(
        self, keep_errors: Callable[[pa.RecordBatch], None], training: Records, held_out: Records
    ) -> Scorecard:
        """All of `train` and `predict`, from the statistics on, so nothing fitted sees the test."""
        settings = self.settings
        stats = dataset_stats(training, self.numbered, settings.seed)
        if not stats.records:
            raise UserError(
                "Cross-validation needs at least two records that are in different groups, "
                "and that differ by more than a number or a typo."
            )
        plan = Plan.of(settings, stats, self.codebook, self.shard_folder, index=self.index)
        plan = replace(plan, rules=self.selection.rules, crosswalk=self.selection.crosswalk)
        examples, keep, by = (
            bool(settings.examples),
            settings.keep,
            tuple(dict.fromkeys(settings.by)),
        )
        if settings.hierarchy == "plain":
            scorer = Scorer(self.name, PlainChain.fit(training, plan), examples, {}, keep, by)
        else:
            model = fit(training, plan, self.codebook, {}).model.at_level(settings.level)
            scorer = Scorer.of(self.name, Coder(model, settings.day), examples, keep, by)
        return scorer.score(self.selection.for_model(held_out), keep_errors)

    def run_on_worker(self, training: Records, held_out: Records) -> tuple[Scorecard, pa.Table]:
        """`run`, for records that fit in memory. The errors are returned with the scores."""
        errors: list[pa.RecordBatch] = []
        card = self.run(errors.append, training, held_out)
        return card, pa.Table.from_batches(errors)


def _score_sample(
    records: Records, plans: list[Plan], trials: list[_Trial], sample: int, errors: ErrorLog
) -> dict[str, Scorecard]:
    settings, stats = plans[0].settings, plans[0].stats
    share = min((settings.sample_size or stats.records) / stats.records, 1)
    if share < 1:
        seed = settings.seed + ((sample + 1) << 32)  # Unlike any seed that a user can give.
        records = records.map(partial(_sample, share, stats.numbered, seed))
    log.info("Cross-validating in %d folds", settings.folds)
    folds = Folds.of(settings.folds, settings.seed + sample, records, stats)
    run = _run_in_parallel if all(plan.fits_a_worker(share) for plan in plans) else _run_in_sequence
    return run(records, folds, trials, errors)


def _run_in_parallel(
    records: Records, folds: Folds, trials: list[_Trial], errors: ErrorLog
) -> dict[str, Scorecard]:
    """One task for each trial and fold. Tasks get records in no set order, so errors are sorted."""
    jobs = [Job(fold, trial.run_on_worker) for trial in trials for fold in range(folds.count)]
    outcomes = iter(folds.run(records, jobs, fits_a_worker=True))
    pooled = {}
    for trial in trials:
        cards, tables = zip(*islice(outcomes, folds.count), strict=True)
        pooled[trial.name] = reduce(Scorecard.merge, cards)
        wrong = pa.concat_tables(tables)
        names = dict.fromkeys([*_ERROR_ORDER, *wrong.column_names])
        order = [(name, "ascending") for name in names if name in wrong.column_names]
        errors.append(whole(wrong.sort_by(order)))
    return pooled


def _run_in_sequence(
    records: Records, folds: Folds, trials: list[_Trial], errors: ErrorLog
) -> dict[str, Scorecard]:
    """Each fold makes its passes over the whole engine, and its errors stream into the log."""
    pooled = {}
    for trial in trials:
        jobs = [Job(fold, partial(trial.run, errors.append)) for fold in range(folds.count)]
        pooled[trial.name] = reduce(Scorecard.merge, folds.run(records, jobs, fits_a_worker=False))
    return pooled


def _sample(share: float, numbered: bool, seed: int, batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.filter(record_keys(batch, numbered, seed) < np.uint64(int(share * 2**64)))


def _accuracy(card: Scorecard) -> float:
    return overall_metrics(card.counts.table())["accuracy"]


def _compare_features(results: Results, cards: dict[str, Scorecard]) -> None:
    """The paper's Table 8: by kind of feature, each represented by its most accurate classifier."""
    best: dict[str, str] = {}
    for name, metrics in results.ranked:
        best.setdefault(metrics["features"], name)
    if len(best) > 1:
        counts = stacked({kind: cards[name].counts.table() for kind, name in best.items()})
        lowest = confusion_tables(counts)["lowest_confusion"]
        results.tables["lowest_confusion_by_features"] = lowest
        results.metrics["compared"] = [best[kind] for kind in sorted(best)]


def _drop_intervals(metrics: dict[str, Any]) -> None:
    for name, value in list(metrics.items()):
        if name.endswith("_interval"):
            del metrics[name]
        elif isinstance(value, dict):
            _drop_intervals(value)
