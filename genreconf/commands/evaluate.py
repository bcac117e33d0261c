"""`evaluate`: cross-validate a grid of classifiers, or test a trained model."""

import logging
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from genreconf.analysis.confusion import confusion_tables
from genreconf.analysis.metrics import overall_metrics
from genreconf.coding.codebook import Codebook
from genreconf.commands.printed_results import summary
from genreconf.engines.base import Records
from genreconf.errors import UserError
from genreconf.evaluation.plain_chain import PlainChain
from genreconf.evaluation.results import Results, check_results_folder, stacked
from genreconf.evaluation.scorecard import Predicting, Scorecard
from genreconf.inputs.codebook import codebook_of
from genreconf.inputs.collection import columns_for, open_collection
from genreconf.inputs.predictor import predictor_for
from genreconf.locations import Location
from genreconf.model.coder import Coder
from genreconf.settings import Settings
from genreconf.storage import models
from genreconf.training.fit import fit, warn_of_labels
from genreconf.training.folds import Folds, Job
from genreconf.training.plan import Plan
from genreconf.training.statistics import DatasetStats, dataset_stats, record_keys, usable

log = logging.getLogger(__name__)

__all__ = ["evaluate", "summary"]


def evaluate(settings: Settings) -> Results:
    """The command."""
    settings.require("inputs", "out")
    out = Location.of(str(settings.out))
    check_results_folder(out)
    results = _test_model(settings) if settings.model else _cross_validate(settings, out)
    results.publish(out)
    return results


def _test_model(settings: Settings) -> Results:
    coder = predictor_for(models.load(Location.of(str(settings.model))), settings).coder
    model = coder.model
    with open_collection(settings, columns_for(settings, True, model.columns)) as collection:
        log.info("Reading the records")
        records = collection.records.cache()
        stats = dataset_stats(records, collection.numbered, settings.seed)
        if not stats.records:
            raise UserError(
                "There are no labelled records to test on. Check the input and --label."
            )
        log.info("Coding %s records", f"{stats.records:,}")
        card = records.map(usable).reduce(partial(Scorecard, coder))
    target = (
        model.reliability.thresholds.target if model.reliability.thresholds else settings.target
    )
    settings = replace(settings, parts=settings.parts or model.parts, target_accuracy=target)
    results = _results({_name(model.about): card}, stats, settings, coder.book)
    results.metrics["model"] = model.hash
    return results


def _cross_validate(settings: Settings, shard_folder: Location) -> Results:
    codebook = codebook_of(settings)
    with open_collection(settings, columns_for(settings, labelled=True)) as collection:
        log.info("Reading the records")
        records = collection.records.cache()
        stats = dataset_stats(records, collection.numbered, settings.seed)
        plans = [Plan.of(one, stats, codebook, shard_folder) for one in settings.grid()]
        warn_of_labels(plans[0], codebook)
        named = {_name(vars(plan.settings) | {"features": plan.features}): plan for plan in plans}
        samples = [
            _score_sample(records.map(usable), named, codebook, sample)
            for sample in range(settings.samples)
        ]
    accuracies = {
        name: [overall_metrics(cards[name].counts.table())["accuracy"] for cards in samples]
        for name in named
    }
    pooled = {name: reduce(Scorecard.merge, (cards[name] for cards in samples)) for name in named}
    results = _results(pooled, stats, settings, codebook)
    results.metrics["folds"] = settings.folds
    for name, metrics in results.metrics["classifiers"].items():
        metrics["features"] = named[name].features
        if settings.samples > 1:
            _drop_intervals(metrics)  # Samples overlap, so their records are not independent.
            metrics["sample_accuracies"] = own = accuracies[name]
            metrics["mean_accuracy"], metrics["accuracy_sd"] = np.mean(own), np.std(own, ddof=1)
    _compare_features(results, pooled)
    return results


def _compare_features(results: Results, cards: dict[str, Scorecard]) -> None:
    """The paper's Table 8: by type of feature, each represented by its most accurate classifier."""
    ranked = sorted(results.metrics["classifiers"].items(), key=lambda item: -item[1]["accuracy"])
    best = {metrics["features"]: name for name, metrics in reversed(ranked)}
    if len(best) > 1:
        counts = stacked({kind: cards[name].counts.table() for kind, name in best.items()})
        lowest = confusion_tables(counts)["lowest_confusion"]
        results.tables["lowest_confusion_by_features"] = lowest
        results.metrics["compared"] = [best[kind] for kind in sorted(best)]


def _score_sample(
    records: Records, plans: dict[str, Plan], codebook: Codebook | None, sample: int
) -> dict[str, Scorecard]:
    plan = next(iter(plans.values()))
    settings, stats = plan.settings, plan.stats
    share = min((settings.sample_size or stats.records) / stats.records, 1)
    if share < 1:
        seed = settings.seed + (sample + 1 << 32)
        records = records.map(partial(_draw, share, stats.numbered, seed))
    log.info("Cross-validating %d classifiers in %d folds", len(plans), settings.folds)
    jobs = [
        Job(fold, partial(_score_fold, one.settings, stats.numbered, codebook, one.shard_folder))
        for one in plans.values()
        for fold in range(settings.folds)
    ]
    folds = Folds.of(settings.folds, settings.seed + sample, stats)
    cards = iter(folds.run(records, jobs, all(one.fits_a_worker(share) for one in plans.values())))
    return {
        name: reduce(Scorecard.merge, (next(cards) for _ in range(folds.count))) for name in plans
    }


def _draw(share: float, numbered: bool, seed: int, batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.filter(record_keys(batch, numbered, seed) < np.uint64(int(share * 2**64)))


def _score_fold(
    settings: Settings,
    numbered: bool,
    codebook: Codebook | None,
    shard_folder: Location | None,
    training: Records,
    held_out: Records,
) -> Scorecard:
    """A fold is `train` and `predict`, from the stats on, so nothing fitted sees the test."""
    stats = dataset_stats(training, numbered, settings.seed)
    if not stats.records:
        raise UserError("Cross-validation needs at least two records, in different groups.")
    plan = Plan.of(settings, stats, codebook, shard_folder)
    coder: Predicting
    if settings.hierarchy == "plain":
        coder = PlainChain.fit(training, plan)
    else:
        coder = Coder(fit(training, plan, codebook, {}).model, settings.day)
    return held_out.reduce(partial(Scorecard, coder)).detached()


def _name(about: dict[str, Any]) -> str:
    hierarchy = [] if about["hierarchy"] == "flat" else [about["hierarchy"]]
    return "/".join([about["learner"], about["features"], about["weighting"], *hierarchy])


def _results(
    cards: dict[str, Scorecard], stats: DatasetStats, settings: Settings, codebook: Codebook | None
) -> Results:
    counts = stacked({name: card.counts.table() for name, card in cards.items()})
    results = Results.of(counts, settings.parts, codebook)
    results.metrics.update(records=stats.report(), target_accuracy=settings.target)
    for name, card in cards.items():
        results.metrics["classifiers"][name] |= card.metrics(settings.target)
    curves = {
        name: stacked({kind: one.curve() for kind, one in card.curves.items()}, "reliability")
        for name, card in cards.items()
    }
    results.tables["coverage"] = stacked(curves)
    metas = {name: card.curves["meta"] for name, card in cards.items() if "meta" in card.curves}
    if metas:
        results.tables["calibration"] = stacked(
            {name: one.calibration() for name, one in metas.items()}
        )
    doubts = cards[results.metrics["best"]].doubts.table()
    if doubts is not None:
        results.tables["doubtful_labels"] = (
            doubts if settings.examples else doubts.drop_columns("text")
        )
    return results


def _drop_intervals(metrics: dict[str, Any]) -> None:
    for name, value in list(metrics.items()):
        if name.endswith("_interval"):
            del metrics[name]
        elif isinstance(value, dict):
            _drop_intervals(value)
