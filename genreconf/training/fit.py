"""From labelled records to a model: statistics, plan, members, out-of-fold answers, reliability."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from genreconf.coding.codebook import Codebook
from genreconf.engines.base import Records
from genreconf.features.fields import with_terms
from genreconf.features.spelling import CURRENT
from genreconf.inputs.codebook import crosswalk_of
from genreconf.inputs.collection import Collection
from genreconf.inputs.rules import rules_for_training
from genreconf.locations import Location
from genreconf.model.encoder_member import NOVELTY_FEATURE
from genreconf.model.model import Model
from genreconf.model.ranker import Ranker
from genreconf.prediction.changed_rules import for_new_texts
from genreconf.reliability.reliability import Reliability
from genreconf.settings import Settings
from genreconf.training.decided import with_decided_texts
from genreconf.training.denials import fit_denials
from genreconf.training.doubted_labels import doubted_labels
from genreconf.training.doubts import Doubts
from genreconf.training.editions import fit_with_guesses, in_new_edition, index_in_new_edition
from genreconf.training.encoder import check_encoder, fit_encoder, fit_encoder_to_index, hold_out
from genreconf.training.index import read_index
from genreconf.training.labels import warn_of_labels
from genreconf.training.near_copies import find_near_copies
from genreconf.training.new_texts import HeldOut, fit_ranker, only_new
from genreconf.training.out_of_fold import AS_IT_IS, cross_fit, feature_names
from genreconf.training.plan import DecidedRecord, Plan, require_reliability_for_target
from genreconf.training.reliability import fit_reliability
from genreconf.training.seen_texts import fit_seen_texts
from genreconf.training.statistics import DatasetStats, dataset_stats, usable
from genreconf.training.text_counts import TextCounts, rows_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    """A model, and what its training found."""

    model: Model
    stats: DatasetStats
    doubts: Doubts = field(default_factory=Doubts)
    held_out: HeldOut | None = None


def fit_collection(
    collection: Collection,
    settings: Settings,
    codebook: Codebook | None,
    shard_folder: Location | None,
    decided: DecidedRecord | None = None,
) -> Trained:
    """Take a collection's statistics, make a plan, and fit a model."""
    require_reliability_for_target(settings)
    log.info("Reading the records")
    crosswalk = crosswalk_of(settings)
    index = index_in_new_edition(read_index(settings, collection), crosswalk)
    records = in_new_edition(collection.records, crosswalk).cache()
    stats = dataset_stats(records, collection.numbered, settings.seed)
    plan = Plan.of(settings, stats, codebook, shard_folder, decided, index)
    rules = rules_for_training(settings, plan.classes, codebook)
    plan = replace(plan, rules=rules, crosswalk=crosswalk)
    warn_of_labels(plan, codebook)
    log.info("Fitting %s to %s records", settings.learner, f"{stats.records + len(plan.index):,}")
    columns = collection.columns.names.items()
    needed = {
        role: name for role, name in columns if not role.startswith(("keep", "weight", "group"))
    }
    trained = fit(records.map(usable), plan, codebook, needed)
    return replace(trained, model=replace(trained.model, reading=collection.reading))


def fit(
    records: Records, plan: Plan, codebook: Codebook | None, columns: dict[str, str]
) -> Trained:
    """Fit a model to usable records."""
    settings = plan.settings
    model = partial(
        Model,
        classes=plan.classes,
        parts=settings.parts,
        codebook=codebook,
        columns=columns,
        about=_about(plan),
        rules=plan.rules,
    )
    if plan.encoder:
        check_encoder(records, plan.encoder)

    records = records.map(partial(with_terms, plan.carried))
    if settings.reliability == "none" and not plan.keep_exact_matches:
        ensemble = fit_with_guesses(records, plan).ensemble
        bare = model(ensemble=ensemble, ranker=Ranker(), seen_texts=None, reliability=None)
        return Trained(bare, plan.stats)

    # Terms are made once, for all folds and members. One fit alone would not repay keeping them.
    if plan.carried:
        records = records.cache()
    text_counts = records.map(partial(rows_of, plan)).reduce(TextCounts)
    texts = text_counts.rows()
    if not len(texts):
        return Trained(_without_records(records, plan, texts, model), plan.stats)

    # The members, and their answers to texts that they had not seen.
    plan = replace(plan, near_copies=find_near_copies(records, plan.stats.records))
    different = len(texts) << text_counts.halvings
    rules = for_new_texts(plan.rules, texts["text"].to_numpy(), CURRENT)
    fitted, out_of_fold = cross_fit(records, replace(plan, rules=rules), different)

    # The meta-classifier. Answers that tuned the members, or that rules decide, set no threshold.
    features = feature_names(fitted.ensemble, plan)
    ranker, ranked = fit_ranker(only_new(out_of_fold, texts, plan), features, plan)
    is_decided = ranked.rows["variant"].to_numpy() != AS_IT_IS
    held_out, decided = (ranked.take(np.flatnonzero(rows)) for rows in (~is_decided, is_decided))
    is_fresh = held_out.rows["tuning_key"].to_numpy() > np.uint64(fitted.tuning_limit)
    judges = held_out.take(np.flatnonzero(is_fresh & np.asarray(held_out.rows["is_left"])))

    # With an encoder, only the records that it never saw can show how the whole model fares.
    encoder = None
    if plan.encoder:
        encoder, judges = fit_encoder(records, plan, fitted.ensemble, hold_out(judges, different))
        features = *features, NOVELTY_FEATURE

    seen_texts, reliability = fit_reliability(
        plan,
        codebook,
        texts=texts,
        held_out=held_out,
        judges=judges,
        features=features,
        denials=fit_denials(records, plan, different),
    )
    whole = model(
        ensemble=fitted.ensemble,
        ranker=ranker,
        encoder=encoder,
        seen_texts=with_decided_texts(seen_texts, plan, decided),
        reliability=None if settings.reliability == "none" else reliability,
        about=_about(plan) | {"unknown_terms": _unknown_share(held_out)},
    )
    if not settings.doubts:
        return Trained(whole, plan.stats, held_out=ranked)
    doubts = doubted_labels(
        records, plan, texts=texts, held_out=held_out, ranker=ranker, tunings=fitted.tunings
    )
    return Trained(whole, plan.stats, doubts)


def _without_records(
    records: Records, plan: Plan, texts: pa.RecordBatch, model: Callable[..., Model]
) -> Model:
    """There is only an index or a code book, so nothing can be held out, or promised."""
    unproven = Reliability.without_evidence(
        plan.settings.target, parts=plan.part_numbers.shape[1], features=1 if plan.encoder else 0
    )
    return model(
        ensemble=fit_with_guesses(records, plan).ensemble,
        ranker=Ranker(),
        encoder=fit_encoder_to_index(records, plan) if plan.encoder else None,
        seen_texts=with_decided_texts(
            fit_seen_texts(texts, np.zeros(0), plan, texts)[0], plan, None
        ),
        reliability=None if plan.settings.reliability == "none" else unproven,
    )


def _about(plan: Plan) -> dict[str, Any]:
    names = "learner", "weighting", "hierarchy", "reliability", "seed"
    about = {name: getattr(plan.settings, name) for name in names}
    if plan.encoder:
        about["encoder"] = plan.encoder
    if plan.crosswalk:
        about["crosswalk"] = plan.crosswalk.version
    return about | {
        "features": plan.features,
        "records": plan.stats.records,
        "index": len(plan.index),
    }


def _unknown_share(held_out: HeldOut) -> float:
    unknown = 1 - held_out.outcomes.answers.known_share
    return round(float(np.nansum(unknown)) / max(len(unknown), 1), 4)
