"""`train`: fit a classifier, judge its out-of-fold answers, and save the model."""

import logging
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from genreconf.coding.codebook import Codebook
from genreconf.coding.model import Model
from genreconf.coding.reliability import Judge
from genreconf.engines.base import Records
from genreconf.errors import UserError
from genreconf.inputs.codebook import codebook_of
from genreconf.places import Place
from genreconf.settings import Settings
from genreconf.storage import models, tables
from genreconf.storage.publish import check_folder
from genreconf.workflows.census import Census, take_census, usable
from genreconf.workflows.collection import Collection, columns_for, open_collection
from genreconf.workflows.doubts import Doubts
from genreconf.workflows.learning import fit_classifier
from genreconf.workflows.lessons import cross_fit
from genreconf.workflows.plan import Plan

log = logging.getLogger(__name__)

_DOUBT_COLUMNS = ("id", "label", "predicted", "confidence", "doubt")


@dataclass(frozen=True)
class Trained:
    """A model, and what its training found."""

    model: Model
    census: Census
    doubts: Doubts = field(default_factory=Doubts)


def train(settings: Settings) -> Trained:
    """The command."""
    settings.require("inputs", "model")
    folder = Place.of(str(settings.model))
    check_folder(folder, [models.MANIFEST])
    if settings.doubts:
        if settings.reliability == "none":
            raise UserError("--doubts needs held-out answers. Leave out --reliability none.")
        tables.check_file(Place.of(settings.doubts), _DOUBT_COLUMNS)
    settings.require_one_model()
    codebook = codebook_of(settings)
    with open_collection(settings, columns_for(settings, labelled=True)) as collection:
        trained = fit_collection(collection, settings, codebook, folder)
    model = models.save(trained.model, folder)
    if settings.doubts and (doubts := trained.doubts.table()) is not None:
        shown = doubts if settings.examples else doubts.drop_columns("text")
        tables.write_file(Place.of(settings.doubts), [tables.for_people(shown, codebook)])
    return Trained(model, trained.census)


def fit_collection(
    collection: Collection,
    settings: Settings,
    codebook: Codebook | None,
    shelf: Place | None,
    decided: pa.RecordBatch | None = None,
) -> Trained:
    """Fit a model to a collection, reporting progress and doubts about its labels."""
    log.info("Reading the records")
    records = collection.records.kept()
    census = take_census(records, collection.numbered, settings.seed)
    plan = Plan.of(settings, census, codebook, shelf, decided)
    warn_of_labels(plan, codebook)
    log.info("Fitting %s to %s records", settings.learner, f"{census.records:,}")
    remembered = collection.columns.names.items()
    columns = {
        role: name for role, name in remembered if not role.startswith(("keep", "weight", "group"))
    }
    return fit(records.map(usable), plan, codebook, columns)


def warn_of_labels(plan: Plan, codebook: Codebook | None) -> None:
    """Point out labels that look damaged, do not fit the template, or are not in the code book."""
    unlisted = sorted(plan.census.sizes.keys() - codebook.entries.keys()) if codebook else []
    for labels, fault in (
        (plan.census.damaged_labels(), "look damaged by a spreadsheet; save codes as text"),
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
    settings, census, doubts = plan.settings, plan.census, Doubts()
    about = {
        name: getattr(settings, name)
        for name in ("learner", "weighting", "hierarchy", "reliability", "seed")
    }
    about |= {"features": plan.features, "records": census.records}
    picks = settings.learner == "auto"
    if settings.reliability == "none" and not picks:
        classifier, judge = fit_classifier(records, plan).classifier, Judge()
    else:
        classifier, lessons, rows = cross_fit(records, plan)
        options = settings.reliability, picks, settings.target, settings.seed
        judge, answers = Judge.fit(lessons, plan.part_numbers, *options)
        doubts.add(rows, answers, pa.array(plan.classes))
        about["unknown_terms"] = round(
            float(np.nansum(1 - answers.familiar)) / max(len(rows), 1), 4
        )
    model = Model(plan.classes, classifier, judge, settings.parts, codebook, columns, about)
    return Trained(model, census, doubts)
