"""`train`: fit a model, save it, and say what to expect of it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from genreconf.commands.printing import aligned, describe_reading, with_interval
from genreconf.errors import UserError
from genreconf.inputs.codebook import codebook_of
from genreconf.inputs.collection import Collection, columns_for, open_collection
from genreconf.locations import Location
from genreconf.model.model import Model
from genreconf.outputs.destination import File
from genreconf.reliability.strata import DESCRIPTIONS
from genreconf.reliability.thresholds import NEVER, Bound
from genreconf.settings import Settings
from genreconf.storage import models, tables
from genreconf.storage.publish import check_folder
from genreconf.training.doubts import Doubt
from genreconf.training.fit import Trained, fit_collection
from genreconf.training.folds import in_memory
from genreconf.training.forecast import forecast

_DOUBT_COLUMNS = tuple(name for name in Doubt.schema().names if name != Doubt.text.name)
_SAMPLE_PER_NEEDED = 20  # Only some answers are confident, and a few of those are wrong.


def train(settings: Settings) -> Trained:
    """The command."""
    settings.require("model")
    folder = Location.of(str(settings.model))
    check_folder(folder, [models.MANIFEST])
    doubts_file = File(Location.of(settings.doubts), _DOUBT_COLUMNS) if settings.doubts else None
    if doubts_file:
        if settings.reliability == "none":
            raise UserError("--doubts needs held-out answers. Leave out --reliability none.")
        doubts_file.check()
    settings.require_one_model()
    codebook = codebook_of(settings)
    with _open(settings) as collection:
        trained = fit_collection(collection, settings, codebook, folder, forecasts=True)
    model = models.save(trained.model, folder)
    if doubts_file and (doubts := trained.doubts.table()) is not None:
        shown = doubts.drop_columns(Doubt.text.name) if settings.examples is False else doubts
        doubts_file.write_table(tables.with_titles(shown, codebook))
    return Trained(model, trained.stats, error_ratio=trained.error_ratio)


def _open(settings: Settings) -> AbstractContextManager[Collection]:
    """INPUT, which may be left out if there is an index or a code book to learn from."""
    columns = columns_for(settings, labelled=True)
    if not settings.inputs and (settings.index or settings.codebook):
        return nullcontext(Collection(in_memory(columns.empty()), columns, numbered=False))
    return open_collection(settings, columns, with_leaves=False)


def summary(result: Trained, settings: Settings) -> Iterator[str]:
    """The model, and what to expect of it."""
    model, about = result.model, result.model.about
    if settings.inputs:
        yield from describe_reading(result.stats.report())
    if (copies := result.stats.repeats.copies) > 1:
        yield f"The ids show that the records were given {copies} times over. Copies count once."
    index = f" and {about['index']:,} index entries or titles" if about["index"] else ""
    yield (
        f"Trained {about['learner']} on {about['features']}: {about['records']:,} records{index}, "
        f"{len(model.classes):,} classes."
    )
    yield from _order(model)
    if model.level:
        yield f"It answers down to {model.level}, with {len(set(model.codes)):,} codes."
    if model.target:
        yield from _promise(model, model.target, is_weighted=bool(settings.weight))
    if result.error_ratio and (doubled := forecast(model, result.error_ratio)):
        yield doubled.sentence()
    yield f"Saved model {model.hash} in {settings.model}"


def _promise(model: Model, target: float, is_weighted: bool) -> Iterator[str]:
    expected = model.expectations()
    strata = expected.get("strata", {})
    if strata:
        yield f"Held-out accuracy: {with_interval(expected)} on {expected['records']:,} records."
        yield f"At a target accuracy of {target:.1%}{' by weight' * is_weighted}, expect:"
        header = "", "held out", "threshold", "auto", "right, of those", "partial"
        rows = (_row(DESCRIPTIONS[name], stratum) for name, stratum in strata.items())
        yield from aligned([header, *rows, *_subgroup_rows(model)])
    needed = Bound().fewest_records(target)
    if len(model.classes) == 1:
        yield (
            "Nothing will be coded automatically: there is only one class, so nothing shows what "
            "does not belong to it. Check --label, or add records of other classes."
        )
    elif not model.about["records"]:
        yield (
            "Every record will get suggestions, but nothing will be coded automatically: that "
            f"needs coded answers like those that you will code. To show {target:.1%} takes at "
            f"least {needed:,} confident ones, nearly all right. Code a random sample of about "
            f"{_SAMPLE_PER_NEEDED * needed:,} answers, and give it as INPUT."
        )
    elif not any(stratum["auto_share"] for stratum in strata.values()):
        yield (
            "Nothing will be coded automatically: there is too little evidence that any answers "
            f"reach {target:.1%}. That takes at least {needed:,} confident held-out answers, "
            "nearly all right. Add training records or lower --target-accuracy."
        )
    elif not model.by and not strata.get("seen", {}).get("auto_share"):
        yield (
            "Texts seen in training have no separate threshold. Such a text is coded automatically "
            "only if it reached the threshold for new texts while it was held out."
        )


def _subgroup_rows(model: Model) -> Iterator[tuple[str, ...]]:
    """A row for each stratum of each subgroup that has separate thresholds, and of each pool."""
    assert model.subgroup_thresholds is not None
    for group in model.subgroup_thresholds.groups:
        subgroup = "others" if group.value is None else group.value or "(empty)"
        for name, stratum in model.subgroup_thresholds.results_in(group):
            yield _row(f"{model.by[group.column]} {subgroup}: {DESCRIPTIONS[name]}", stratum)


def _row(heading: str, expected: dict[str, Any]) -> tuple[str, ...]:
    codes_some = expected["threshold"] != NEVER
    return (
        heading,
        f"{expected['records']:,}",
        f"{expected['threshold']:.3f}" if codes_some else "none",
        f"{expected['auto_share']:.1%}",
        f"{expected['auto_accuracy']:.1%}" if codes_some else "-",
        f"{expected['partial_share']:.1%}",
    )


def _order(model: Model) -> Iterator[str]:
    if model.subclasses and model.ensemble.steps:
        names = model.subclasses.template.names
        yield "Order of the subclasses, with held-out accuracy given the earlier ones:"
        for number, step in enumerate(model.ensemble.steps, start=1):
            first, *others = (f"{names[part]} {accuracy:.1%}" for part, accuracy in step.items())
            yield f"  {number}. {first}" + (f"  (then {', '.join(others)})" if others else "")
