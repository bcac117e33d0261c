"""`train`: fit a classifier, judge its out-of-fold answers, and save the model."""

import logging
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from genreconf.coding.codebook import Codebook
from genreconf.engines.base import Records
from genreconf.inputs.collection import Collection
from genreconf.locations import Location
from genreconf.model.model import Model
from genreconf.model.reliability import Reliability
from genreconf.settings import Settings
from genreconf.training.doubts import Doubts
from genreconf.training.ensemble import fit_classifier
from genreconf.training.out_of_fold import cross_fit
from genreconf.training.plan import Plan
from genreconf.training.statistics import DatasetStats, dataset_stats, usable

log = logging.getLogger(__name__)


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
    """Fit a model to a collection, reporting progress and doubts about its labels."""
    log.info("Reading the records")
    records = collection.records.cache()
    stats = dataset_stats(records, collection.numbered, settings.seed)
    plan = Plan.of(settings, stats, codebook, shard_folder, decided)
    warn_of_labels(plan, codebook)
    log.info("Fitting %s to %s records", settings.learner, f"{stats.records:,}")
    remembered = collection.columns.names.items()
    columns = {
        role: name for role, name in remembered if not role.startswith(("keep", "weight", "group"))
    }
    trained = fit(records.map(usable), plan, codebook, columns)
    return replace(trained, model=replace(trained.model, reading=collection.reading))


def warn_of_labels(plan: Plan, codebook: Codebook | None) -> None:
    """Point out labels that look damaged, do not fit the template, or are not in the code book."""
    unlisted = sorted(plan.stats.sizes.keys() - codebook.entries.keys()) if codebook else []
    for labels, fault in (
        (plan.stats.damaged_labels(), "look damaged by a spreadsheet; save codes as text"),
        (plan.subclasses.special if plan.subclasses else [], "do not fit --parts and stay whole"),
        (unlisted, "are not in the code book"),
    ):
        if labels:
            some = ", ".join(labels[:10]) + (", ..." if labels[10:] else "")
            log.warning("Labels that %s (%d): %s", fault, len(labels), some)


def fit(
    records: Records, plan: Plan, codebook: Codebook | None, columns: dict[str, str]
) -> Trained:
    """Fit a model to usable records."""
    settings, stats, doubts = plan.settings, plan.stats, Doubts()
    about = {
        name: getattr(settings, name)
        for name in ("learner", "weighting", "hierarchy", "reliability", "seed")
    }
    about |= {"features": plan.features, "records": stats.records}
    picks = settings.learner == "auto"
    if settings.reliability == "none" and not picks:
        classifier, judge = fit_classifier(records, plan).ensemble, Reliability()
    else:
        classifier, lessons, rows = cross_fit(records, plan)
        options = settings.reliability, picks, settings.target, settings.seed
        judge, answers = Reliability.fit(lessons, plan.part_numbers, *options)
        doubts.add(rows, answers, pa.array(plan.classes))
        about["unknown_terms"] = round(
            float(np.nansum(1 - answers.known_share)) / max(len(rows), 1), 4
        )
    model = Model(plan.classes, classifier, judge, settings.parts, codebook, columns, about)
    return Trained(model, stats, doubts)
