"""From labelled records to a model: statistics, plan, members, out-of-fold answers, reliability."""

import logging
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array
from genreconf.coding.codebook import UNCODABLE, Codebook
from genreconf.engines.base import Records
from genreconf.features.fields import with_terms
from genreconf.features.keys import combine_keys
from genreconf.features.spelling import CURRENT
from genreconf.inputs.codebook import crosswalk_of
from genreconf.inputs.collection import Collection
from genreconf.inputs.rules import rules_for_training
from genreconf.locations import Location
from genreconf.model.changed_rules import for_new_texts
from genreconf.model.encoder_member import NOVELTY_FEATURE
from genreconf.model.model import Model
from genreconf.model.ranker import Ranker
from genreconf.reliability.novelty import Novelty
from genreconf.reliability.reliability import Reliability
from genreconf.settings import Settings
from genreconf.training.doubts import Doubts
from genreconf.training.editions import fit_with_guesses, in_new_edition, index_in_new_edition
from genreconf.training.encoder import check_encoder, fit_encoder, fit_encoder_to_index, hold_out
from genreconf.training.index import read_index
from genreconf.training.new_texts import HeldOut, fit_ranker, only_new
from genreconf.training.out_of_fold import cross_fit, feature_names
from genreconf.training.plan import Plan
from genreconf.training.seen_texts import fit_seen_texts
from genreconf.training.split_evidence import SplitEvidence
from genreconf.training.statistics import KNOWN, DatasetStats, dataset_stats, usable
from genreconf.training.text_counts import TextCounts, rows_of

log = logging.getLogger(__name__)

_NAMED_LABELS = 10
_MOST_DOUBTED = 2  # A code that more records of one text have is no slip.


@dataclass(frozen=True)
class Trained:
    """A model, and what its training found."""

    model: Model
    stats: DatasetStats
    doubts: Doubts = field(default_factory=Doubts)


def fit_collection(
    collection: Collection,
    settings: Settings,
    codebook: Codebook | None,
    shard_folder: Location | None,
    decided: pa.RecordBatch | None = None,
) -> Trained:
    """Take a collection's statistics, make a plan, and fit a model."""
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
    settings, stats, about = plan.settings, plan.stats, _about(plan)
    aims = settings.reliability != "none"
    model = partial(
        Model,
        plan.classes,
        parts=settings.parts,
        codebook=codebook,
        columns=columns,
        about=about,
        rules=plan.rules,
    )

    if plan.encoder:
        check_encoder(records, plan.encoder)

    # Terms are made once, for all passes, folds and members.
    records = records.map(partial(with_terms, plan.carried))
    if plan.carried:
        records = records.cache()
    if not aims and not plan.keep_exact_matches:
        return Trained(model(fit_with_guesses(records, plan).ensemble, Ranker(), None, None), stats)

    text_counts = records.map(partial(rows_of, plan)).reduce(TextCounts)
    texts = text_counts.rows()
    if not len(texts):  # There is only an index or a code book, so nothing can be held out.
        seen_texts, _ = fit_seen_texts(texts, np.zeros(0), plan, texts)
        unproven = Reliability.without_evidence(
            settings.target, parts=plan.part_numbers.shape[1], features=1 if plan.encoder else 0
        )
        ensemble = fit_with_guesses(records, plan).ensemble
        if plan.encoder:
            model = partial(model, encoder=fit_encoder_to_index(records, plan))
        return Trained(model(ensemble, Ranker(), seen_texts, unproven if aims else None), stats)

    # The members, and their answers to texts that they had not seen.
    rules = for_new_texts(plan.rules, texts["text"].to_numpy(), CURRENT)
    (ensemble, _, tuning_limit), out_of_fold = cross_fit(
        records, replace(plan, rules=rules), different=len(texts) << text_counts.halvings
    )
    names = feature_names(ensemble, plan)
    ranker, held_out = fit_ranker(only_new(out_of_fold, texts), names, plan)
    is_fresh = held_out.rows["tuning_key"].to_numpy() > np.uint64(tuning_limit)
    rows, new = held_out
    may_judge = is_fresh & np.asarray(rows["is_left"])

    # With an encoder, only the records that it never saw can show how the whole model fares.
    if plan.encoder:
        unseen = hold_out(held_out, may_judge, texts=len(texts) << text_counts.halvings)
        encoder, new = fit_encoder(records, plan, ensemble, unseen)
        model, names = partial(model, encoder=encoder), (*names, NOVELTY_FEATURE)
        rows, may_judge = unseen.rows, np.ones(len(new.truth), bool)

    # How far answers can be trusted: to new texts, and to seen ones.
    novelty = Novelty.fit(new.answers, names, plan.required)
    new = new._replace(answers=new.answers.trusting(novelty.is_familiar(new.answers)))
    splits = SplitEvidence.of(texts, plan)
    texts, only_guessed = splits.seen_counts(texts)
    seen_texts, seen = fit_seen_texts(texts, _priors(texts, held_out), plan, only_guessed)
    reliability = None
    if aims:
        reliability = Reliability.fit(
            splits.fair(new.take(may_judge), rows["split"].to_numpy()[may_judge]),
            novelty,
            seen=splits.fair(seen),
            numbers=plan.part_numbers,
            codable=_codable(plan, codebook),
            is_judged=splits.is_judged,
            target=settings.target,
            by_margin=not ranker.gives_probabilities,
        )
    unknown = np.nansum(1 - new.answers.known_share) / max(len(new.truth), 1)
    about["unknown_terms"] = round(float(unknown), 4)
    return Trained(model(ensemble, ranker, seen_texts, reliability), stats, _doubts(held_out, plan))


def warn_of_labels(plan: Plan, codebook: Codebook | None) -> None:
    """Point out labels that look damaged, do not fit the template, or are not in the code book."""
    special = plan.subclasses.special if plan.subclasses else []
    for labels, fault in (
        (plan.stats.damaged_labels(), "look damaged by a spreadsheet; save codes as text"),
        ([code for code in special if code != UNCODABLE], "do not fit --parts and stay whole"),
        (
            _unlisted(plan, codebook),
            "are never coded automatically, as they are not in the code book",
        ),
    ):
        if labels:
            some = ", ".join(labels[:_NAMED_LABELS]) + (", ..." if labels[_NAMED_LABELS:] else "")
            log.warning("Labels that %s (%d): %s", fault, len(labels), some)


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


def _unlisted(plan: Plan, codebook: Codebook | None) -> list[str]:
    return sorted(set(plan.classes) - codebook.entries.keys() - {UNCODABLE}) if codebook else []


def _codable(plan: Plan, codebook: Codebook | None) -> Array:
    """The classes that can be `auto`. A lone class is right for any text, so it shows nothing."""
    return ~np.isin(plan.classes, _unlisted(plan, codebook)) & (len(plan.classes) > 1)


def _priors(texts: pa.RecordBatch, held_out: HeldOut) -> Array:
    """For each row of the text counts: its standing when held out, if its class was the answer."""
    answers, truth = held_out.outcomes[:2]
    answered = combine_keys([held_out.rows["text_key"].to_numpy(), truth.view(np.uint64)])
    wanted = combine_keys([texts["text"].to_numpy(), texts["class"].to_numpy().view(np.uint64)])
    places = pc.index_in(pa.array(wanted), pa.array(answered))
    return pa.array(answers.belief_in(truth)).take(places).fill_null(0).to_numpy()


def _doubts(held_out: HeldOut, plan: Plan) -> Doubts:
    is_rare = held_out.rows["copies"].to_numpy() <= _MOST_DOUBTED * plan.stats.copies
    rare = np.flatnonzero(is_rare & (held_out.rows["split"].to_numpy() == KNOWN))
    doubts, rows = Doubts(), held_out.rows.take(rare).select(["id", "text", "label"])
    doubts.add(rows, held_out.outcomes.answers.take(rare), pa.array(plan.classes))
    return doubts
