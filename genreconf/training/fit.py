"""From labelled records to a model. Read `fit_collection`, and then `fit`, from top to bottom."""

import logging
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from genreconf.coding.codebook import Codebook
from genreconf.engines.base import Records
from genreconf.features.fields import with_cached_terms
from genreconf.features.spelling import CURRENT
from genreconf.inputs.codebook import crosswalk_of
from genreconf.inputs.collection import Collection
from genreconf.inputs.rules import rules_for_training
from genreconf.locations import Location
from genreconf.model.encoder_member import NOVELTY_FEATURE, EncoderMember
from genreconf.model.model import Model
from genreconf.model.ranker import Ranker
from genreconf.prediction.changed_rules import for_new_texts
from genreconf.records import Record
from genreconf.reliability.held_out import HeldOutAnswer
from genreconf.reliability.reliability import Reliability
from genreconf.settings import Settings
from genreconf.training.audits import answer_audits
from genreconf.training.decided import JobState, with_decided_texts
from genreconf.training.denials import fit_denials
from genreconf.training.distinct import join_repeats
from genreconf.training.doubts import Doubts, doubted_labels
from genreconf.training.editions import (
    fit_with_guesses,
    gather_evidence_across_editions,
    in_new_edition,
    index_in_new_edition,
)
from genreconf.training.encoder import check_encoder, fit_encoder, fit_encoder_to_index
from genreconf.training.ensemble import fit_ensemble
from genreconf.training.forecast import error_ratio
from genreconf.training.frozen_encoder import (
    WITHHELD,
    Network,
    fit_frozen,
    fit_frozen_to_index,
    new_network,
    reusable_network,
)
from genreconf.training.index import read_index
from genreconf.training.labels import warn_of_labels
from genreconf.training.members import release_freed
from genreconf.training.out_of_fold import ORIGINAL, cross_fit, feature_names, near_copies_of
from genreconf.training.plan import Plan, require_reliability_for_target
from genreconf.training.ranking import HeldOut, fit_ranker, without_leaked_texts
from genreconf.training.reliability import fit_novelty, fit_reliability, gather_evidence
from genreconf.training.seen_texts import no_seen_texts
from genreconf.training.sources import training_sources
from genreconf.training.statistics import DatasetStats, dataset_stats, usable
from genreconf.training.text_counts import count_texts

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    """A model, with its training's statistics and doubted labels.

    Attributes:
        audit_answers: How it answers a nightly job's audits without having learned them.
        error_ratio: The share of its errors that twice the records would leave, if that was asked.
    """

    model: Model
    stats: DatasetStats
    doubts: Doubts = field(default_factory=Doubts)
    audit_answers: HeldOutAnswer | None = None
    error_ratio: float | None = None


def fit_collection(
    collection: Collection,
    settings: Settings,
    codebook: Codebook | None,
    shard_folder: Location | None,
    job: JobState | None = None,
    *,
    forecasts: bool = False,
) -> Trained:
    """Take a collection's statistics, make a plan, and fit a model."""
    require_reliability_for_target(settings)
    log.info("Reading the records")
    crosswalk = crosswalk_of(settings)
    records, index = collection.records, read_index(settings, collection)
    if crosswalk:
        records, index = in_new_edition(records, crosswalk), index_in_new_edition(index, crosswalk)
    records = records.gather()
    stats = dataset_stats(records, collection.numbered, settings.seed)
    plan = Plan.of(settings, stats, codebook, shard_folder, job.decided if job else None, index)
    rules = rules_for_training(settings, plan.classes, codebook)
    plan = replace(plan, rules=rules, crosswalk=crosswalk)
    warn_of_labels(plan, codebook)
    release_freed()
    sources = training_sources(collection, records, index, settings)
    log.info("Fitting %s to %s records", settings.learner, f"{stats.records + len(plan.index):,}")
    columns = {
        role: name
        for role, name in collection.columns.names.items()
        if role not in Record.kept and role not in (Record.weight.name, Record.group.name)
    }
    trained = fit(records.map(usable), plan, codebook, columns, job, forecasts=forecasts)
    trained = replace(trained, model=trained.model.at_level(settings.level))
    return replace(
        trained, model=replace(trained.model, reading=collection.reading, sources=sources)
    )


def fit(
    records: Records,
    plan: Plan,
    codebook: Codebook | None,
    columns: dict[str, str],
    job: JobState | None = None,
    *,
    forecasts: bool = False,
) -> Trained:
    """Fit a model to usable records. `columns` has the user's name for each role."""
    settings = plan.settings
    has_reliability = settings.reliability != "none"
    make_model = partial(
        Model,
        classes=plan.classes,
        ranker=Ranker(),
        parts=settings.parts,
        codebook=codebook,
        columns=columns,
        about=_about(plan),
        rules=plan.rules,
    )
    # A crosswalk wraps two of the steps, so that they allow for codes that have been split.
    fit_members = fit_with_guesses if plan.crosswalk else fit_ensemble
    evidence_of = gather_evidence_across_editions if plan.crosswalk else gather_evidence
    encoder: EncoderMember | None = None
    network = reusable_network(job.earlier, plan) if job else None
    if plan.encoder and not network:
        check_encoder(records, plan.encoder)

    # 1. Join repeats, and tokenise. Caching the terms pays only if several folds will read them.
    repeated, (records, plan) = records, join_repeats(records, plan)
    records = records.map(partial(with_cached_terms, plan.cached_channels))
    if not has_reliability and not plan.keep_exact_matches:
        ensemble = fit_members(records, plan, ()).ensemble
        return Trained(make_model(ensemble=ensemble, seen_texts=None, reliability=None), plan.stats)
    if plan.cached_channels:
        records = records.cache()

    # 2. Count each text's codes. With only an index or a code book, nothing can be held out.
    text_counts, distinct_count, all_denials = count_texts(
        records if plan.learned is plan.stats else repeated, plan
    )
    release_freed()
    if not distinct_count:
        unproven = Reliability.without_evidence(
            settings.target, parts=plan.part_numbers.shape[1], features=1 if plan.encoder else 0
        )
        if plan.encoder and job:
            network = network or new_network(records, plan, distinct_count)
            encoder = fit_frozen_to_index(records, plan, network)
        elif plan.encoder:
            encoder = fit_encoder_to_index(records, plan)
        model = make_model(
            ensemble=fit_members(records, plan, ()).ensemble,
            encoder=encoder,
            about=_about(plan, network),
            seen_texts=with_decided_texts(no_seen_texts(plan), plan, None),
            reliability=unproven if has_reliability else None,
        )
        return Trained(model, plan.stats)

    # 3. Fit the members to all records, and again without each fold, to answer that fold.
    plan = replace(plan, near_copies=near_copies_of(records, plan, distinct_count))
    release_freed()
    rules = for_new_texts(plan.rules, text_counts.text_key, CURRENT)
    fold_plan = replace(plan, rules=rules)
    fitted, out_of_fold = cross_fit(records, fold_plan, distinct_count, fit_members)

    # 4. Fit the meta-classifier to the out-of-fold answers.
    features = feature_names(fitted.ensemble, plan)
    out_of_fold = without_leaked_texts(out_of_fold, text_counts, plan)
    ranker, ranked = fit_ranker(out_of_fold, features, plan)

    # 5. Choose the calibration rows: those that no rule decides, and that tuned no member.
    is_original = ranked.rows.variant == ORIGINAL
    held_out = ranked.take(is_original)
    was_tuned_on = ranked.rows.tuning_key <= np.uint64(fitted.tuning_limit)
    calibrates = is_original & ranked.rows.is_left_to_model & ~was_tuned_on
    calibration_rows = ranked.take(calibrates)

    # 6. Add the encoder. Only the rows that fine-tuning never saw remain calibration rows.
    audit_encoders: list[EncoderMember] = []
    if plan.encoder and job:
        network = network or new_network(records, plan, distinct_count)
        encoder, is_answered, answers, audit_encoders = fit_frozen(
            records, plan, network, fitted.ensemble, ranked
        )
        calibration_rows = ranked.take(is_answered).answered(answers).take(calibrates[is_answered])
    elif plan.encoder:
        encoder, calibration_rows = fit_encoder(
            records, plan, fitted.ensemble, calibration_rows, distinct_count
        )
    if encoder:
        features = *features, NOVELTY_FEATURE

    # 7. Learn which records are unfamiliar, and how often answers to new and seen texts are right.
    denials = fit_denials(all_denials, plan, distinct_count)
    novelty, calibration_rows = fit_novelty(calibration_rows, features, denials, plan)
    evidence = evidence_of(text_counts, held_out, calibration_rows, plan)
    reliability = fit_reliability(evidence, novelty, plan, codebook)

    # 8. Add a nightly job's decisions to the seen texts.
    seen_texts = evidence.seen_texts
    if len(plan.decided):
        seen_texts = with_decided_texts(seen_texts, plan, ranked.take(~is_original))

    model = make_model(
        ensemble=fitted.ensemble,
        ranker=ranker,
        encoder=encoder,
        seen_texts=seen_texts,
        reliability=reliability if has_reliability else None,
        about=_about(plan, network) | {"unknown_terms": _unknown_share(held_out)},
    )
    doubts, refit = Doubts(), partial(fit_members, plan=plan, tunings=fitted.tunings)
    if settings.doubts:
        doubts = doubted_labels(
            records, plan, text_counts=text_counts, held_out=held_out, ranker=ranker, refit=refit
        )

    # 9. Answer a nightly job's audits as if they had not been learned, or make a forecast.
    audit_answers = None
    if job and len(job.audits):
        audit_answers = answer_audits(
            job.audits, records, plan, model=model, refit=refit, encoders=audit_encoders
        )
    ratio = None
    if forecasts and has_reliability:
        ratio = error_ratio(
            records, plan, held_out, ranker=ranker, refit=refit, distinct_count=distinct_count
        )
    return Trained(model, plan.stats, doubts, audit_answers, ratio)


def _about(plan: Plan, network: Network | None = None) -> dict[str, Any]:
    names = "learner", "weighting", "hierarchy", "reliability", "seed"
    about = {name: getattr(plan.settings, name) for name in names}
    if plan.encoder:
        about["encoder"] = plan.encoder
    if network:
        about[WITHHELD] = network.withheld
    if plan.crosswalk:
        about["crosswalk"] = plan.crosswalk.version
    counts = {"records": plan.stats.records, "index": len(plan.index)}
    return about | {"features": plan.features} | counts


def _unknown_share(held_out: HeldOut) -> float:
    """The mean share of a held-out record's terms that its fold's training records lacked."""
    unknown = 1 - held_out.outcomes.answers.known_share
    return round(float(np.nansum(unknown)) / max(len(unknown), 1), 4)
