"""Test one or more trained models on the same labelled records."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from genreconf.coding.rules import Rules
from genreconf.engines.base import Records
from genreconf.errors import UserError
from genreconf.evaluation.error_log import ErrorLog
from genreconf.evaluation.model_comparison import TestedModel, add_comparisons
from genreconf.evaluation.results import Results
from genreconf.evaluation.rule_scores import RuleScores
from genreconf.evaluation.scorecard import Scorecard
from genreconf.evaluation.scorer import Scorer
from genreconf.evaluation.selection import Selection
from genreconf.evaluation.shared_columns import Projection, shared_columns
from genreconf.evaluation.tabulation import classifier_name, tabulate
from genreconf.evaluation.trained_on import ADVICE, overlap_warning, shared_sources
from genreconf.inputs.collection import Collection, columns_for, open_collection, subgroup_columns
from genreconf.inputs.documents.reading import Reading
from genreconf.inputs.records import ColumnMapping
from genreconf.locations import Location
from genreconf.model.model import Model
from genreconf.prediction.factory import predictor_for
from genreconf.settings import Settings
from genreconf.storage import models
from genreconf.training.sources import input_sources
from genreconf.training.statistics import DatasetStats, dataset_stats, usable

log = logging.getLogger(__name__)


def evaluate_models(settings: Settings, errors: ErrorLog) -> Results:
    """The results of the settings' models. Their misclassified records are added to `errors`."""
    tested, columns = _load(settings)
    loaded = [model.predictor.model for model in tested]
    crosswalk, level = tested[0].predictor.coder.crosswalk, loaded[0].cut_level
    with open_collection(settings, columns, loaded[-1].reading) as collection:
        _require_same_reading(loaded, collection)
        log.info("Reading the records")
        records = collection.records.cache()
        stats = dataset_stats(records, collection.numbered, settings.seed)
        if not stats.records:
            raise UserError(
                "There are no labelled records to test on. Check the input and --label."
            )
        has_sources = any(model.sources for model in loaded)
        tests = list(input_sources(collection, records, settings)) if has_sources else []

        log.info("Coding %s records", f"{stats.records:,}")
        records = records.map(usable)
        rule_scores = [
            Selection(crosswalk, model.predictor.rules, level).score_rules(
                records.map(model.projection)
            )
            for model in tested
        ]
        records = Selection(crosswalk, None, level).for_model(records)
        cards = _score(tested, records, settings, errors)
        results = _tabulate(tested, cards, rule_scores, stats, settings)
        if tested[1:]:
            add_comparisons(results, tested, records)

    warnings = []
    for (name, card), model in zip(cards.items(), loaded, strict=True):
        shared = shared_sources(model, tests)
        if shared:
            results.metrics["classifiers"][name]["trained_on"] = shared
        subject = f"The model {name}" if tested[1:] else "The model"
        warnings.append(overlap_warning(subject, model, shared, card, stats.records))
    if any(warnings):
        results.metrics["warning"] = " ".join([*filter(None, warnings), ADVICE])
    return results


def _load(settings: Settings) -> tuple[list[TestedModel], ColumnMapping]:
    """The models in the order given, and the columns to read for all of them."""
    paths = [str(settings.model), *settings.later_models]
    folders = [Location.of(path) for path in paths]
    if repeated := [folder for folder in folders if folders.count(folder) > 1]:
        raise UserError(f"--model {repeated[0]} is given twice. Give each model once.")
    predictors = [
        predictor_for(models.load(folder), replace(settings, model=path))
        for folder, path in zip(folders, paths, strict=True)
    ]
    _require_same_level([predictor.model for predictor in predictors])
    by = [column for predictor in predictors for column in predictor.model.by]
    settings = replace(settings, by=(*by, *settings.by))  # Every model is shown in every subgroup.
    mappings = [columns_for(settings, True, predictor.model.columns) for predictor in predictors]
    columns, projections = shared_columns(mappings)
    names = _short_names(folders) if paths[1:] else [classifier_name(predictors[0].model.about)]
    versions = {predictor.model.about.get("crosswalk") for predictor in predictors}
    if len(versions) > 1 and not settings.crosswalk:
        raise UserError(
            "The models were not trained with the same crosswalk, so their codes may be of "
            "different editions. Give the --crosswalk that leads to the test records' edition."
        )
    by_model = map(subgroup_columns, mappings)
    return list(map(TestedModel, names, predictors, projections, by_model)), columns


def _short_names(folders: list[Location]) -> list[str]:
    """The shortest endings of the folders' paths that tell them apart."""
    paths = [str(folder).split("/") for folder in folders]
    for length in range(1, max(map(len, paths)) + 1):
        names = ["/".join(parts[-length:]) for parts in paths]
        if len(set(names)) == len(names):
            break
    return names


def _require_same_level(loaded: list[Model]) -> None:
    levels = [model.cut_level for model in loaded]
    if len({level.depth if level else None for level in levels}) > 1:
        coarsest = min(filter(None, levels), key=lambda level: level.depth)
        raise UserError(
            f"The models answer at different levels. Compare them with --level {coarsest.name}."
        )


def _require_same_reading(loaded: list[Model], collection: Collection) -> None:
    if collection.columns.are_documents and len({Reading.of(m.reading) for m in loaded}) > 1:
        raise UserError(
            "The models read documents in different ways: one has --no-ocr, or is of an earlier "
            "release. Evaluate each by itself, or train the older one again."
        )


def _score(
    tested: list[TestedModel], records: Records, settings: Settings, errors: ErrorLog
) -> dict[str, Scorecard]:
    """Each model's scores, on the records that the rules of no model decide."""
    rules = [(model.projection, model.predictor.rules) for model in tested if model.predictor.rules]
    if rules:
        records = records.map(partial(_left_by_rules, rules))
    cards = {}
    for model in tested:
        scorer = Scorer.of(
            model.name,
            model.predictor.coder,
            bool(settings.examples),
            keep=settings.keep,
            by=model.by,
        )
        cards[model.name] = scorer.score(records.map(model.projection), errors.append)
    return cards


def _left_by_rules(
    rule_sets: list[tuple[Projection, Rules]], batch: pa.RecordBatch
) -> pa.RecordBatch:
    undecided = [rules.undecided(projection(batch)) for projection, rules in rule_sets]
    return batch.filter(np.all(undecided, axis=0))


def _tabulate(
    tested: list[TestedModel],
    cards: dict[str, Scorecard],
    rule_scores: list[RuleScores | None],
    stats: DatasetStats,
    settings: Settings,
) -> Results:
    """Subclasses and titles are those of the last model that has any."""
    coders = [model.predictor.coder for model in reversed(tested)]
    parts = next(filter(None, (coder.model.answer_parts for coder in coders)), None)
    parts = parts if coders[0].model.level else settings.parts or parts
    book = next(filter(None, (coder.book for coder in coders)), None)
    settings = replace(
        settings, parts=parts, level=None, target_accuracy=coders[0].model.target or settings.target
    )
    tables = [scores.table() if scores else None for scores in rule_scores]
    have_same_rules = all(table == tables[0] for table in tables)
    results = tabulate(cards, rule_scores[0] if have_same_rules else None, stats, settings, book)
    if len(tested) == 1:
        results.metrics["model"] = coders[0].model.hash
        return results
    for model, scores in zip(tested, rule_scores, strict=True):
        target = model.predictor.model.target or settings.target
        metrics = results.metrics["classifiers"][model.name]
        metrics |= cards[model.name].metrics(target)
        metrics |= {"model": model.predictor.model.hash, "target_accuracy": target}
        if scores:
            metrics["rules"] = scores.metrics()
    return results
