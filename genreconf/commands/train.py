"""`train`: fit a model, save it, and say what to expect of it."""

from collections.abc import Iterator

from genreconf.commands.printing import describe_reading, with_interval
from genreconf.errors import UserError
from genreconf.inputs.codebook import codebook_of
from genreconf.inputs.collection import columns_for, open_collection
from genreconf.locations import Location
from genreconf.model.model import Model
from genreconf.reliability.thresholds import fewest_records
from genreconf.settings import Settings
from genreconf.storage import models, tables
from genreconf.storage.publish import check_folder
from genreconf.training.fit import Trained, fit_collection

_DOUBT_COLUMNS = ("id", "label", "predicted", "confidence", "doubt")


def train(settings: Settings) -> Trained:
    """The command."""
    settings.require("inputs", "model")
    folder = Location.of(str(settings.model))
    check_folder(folder, [models.MANIFEST])
    if settings.doubts:
        if settings.reliability == "none":
            raise UserError("--doubts needs held-out answers. Leave out --reliability none.")
        tables.check_file(Location.of(settings.doubts), _DOUBT_COLUMNS)
    settings.require_one_model()
    codebook = codebook_of(settings)
    with open_collection(settings, columns_for(settings, labelled=True)) as collection:
        trained = fit_collection(collection, settings, codebook, folder)
    model = models.save(trained.model, folder)
    if settings.doubts and (doubts := trained.doubts.table()) is not None:
        shown = doubts if settings.examples else doubts.drop_columns("text")
        tables.write_file(Location.of(settings.doubts), [tables.for_people(shown, codebook)])
    return Trained(model, trained.stats)


def summary(result: Trained, settings: Settings) -> Iterator[str]:
    """The model, and what to expect of it."""
    model = result.model
    about = model.about
    yield from describe_reading(result.stats.report())
    yield (
        f"Trained {about['learner']} on {about['features']}: {about['records']:,} records, "
        f"{len(model.classes):,} classes."
    )
    yield from _order(model)
    if expected := model.reliability.expectations():
        target = expected["target_accuracy"]
        yield f"Held-out accuracy: {with_interval(expected)} on {expected['records']:,} records."
        if expected["auto_share"]:
            yield (
                f"At a target accuracy of {target:.1%}, expect {expected['auto_share']:.1%} to be "
                f"coded automatically. Held out, {expected['auto_accuracy']:.1%} of those were "
                "right."
            )
        else:
            yield (
                "Nothing will be coded automatically: there is too little evidence that any "
                f"answers reach {target:.1%}. That takes at least {fewest_records(target):,} "
                "confident held-out answers, nearly all right. Add training records or lower "
                "--target-accuracy."
            )
        if expected["partial_share"]:
            yield f"Expect a reliable partial code for another {expected['partial_share']:.1%}."
    yield f"Saved model {model.hash} in {settings.model}"


def _order(model: Model) -> Iterator[str]:
    if model.subclasses and model.ensemble.steps:
        names = model.subclasses.template.names
        yield "Order of the subclasses, with held-out accuracy given the earlier ones:"
        for number, step in enumerate(model.ensemble.steps, start=1):
            first, *others = (f"{names[part]} {accuracy:.1%}" for part, accuracy in step.items())
            yield f"  {number}. {first}" + (f"  (then {', '.join(others)})" if others else "")
