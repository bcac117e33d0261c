"""Build a `Predictor` from a model and a run's settings, reading the files that these name."""

from dataclasses import replace

from genreconf.coding.crosswalk import NEW
from genreconf.errors import UserError
from genreconf.inputs.codebook import codebook_of, crosswalk_of
from genreconf.inputs.editions import Statements
from genreconf.inputs.rules import rules_of
from genreconf.model.model import Model
from genreconf.prediction.changed_rules import stratum_min_scores
from genreconf.prediction.coder import Coder
from genreconf.prediction.predictor import Predictor
from genreconf.settings import Settings


def predictor_for(model: Model, settings: Settings) -> Predictor:
    """A model under the settings' level, target accuracy, code book, crosswalk, rules and day."""
    model = model.at_level(settings.level)
    if settings.target_accuracy is not None:
        model = model.aiming_at(settings.target_accuracy)
    coder = Coder(model, settings.day, codebook_of(settings), crosswalk=crosswalk_of(settings))
    if not coder.crosswalk and Statements(settings).by_name().get("model") != NEW:
        _refuse_reissued_codes(coder)
    rules = rules_of(settings, coder.codes, model.rules)
    if rules and settings.rules:
        coder = replace(coder, stratum_min_scores=stratum_min_scores(model, rules, coder.codes))
    return Predictor(coder, settings.keep, settings.explain, rules=rules)


def _refuse_reissued_codes(coder: Coder) -> None:
    """A newer code book may have given a class's code a new meaning."""
    book, trained_with = coder.codebook, coder.model.codebook
    for code in coder.model.classes:
        is_reissued = book and book.is_reissued(code, coder.day)
        if is_reissued and not (trained_with and trained_with.is_reissued(code, coder.day)):
            raise UserError(
                f"The code book replaces the model's code {code}, and then uses it again. If the "
                "model has its present meaning, add --new-edition model. If not, give a "
                "--crosswalk, and --old-edition model."
            )
