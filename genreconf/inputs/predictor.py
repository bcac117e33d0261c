"""Put a model to work under a run's settings, reading the files that these name."""

from dataclasses import replace

from genreconf.inputs.codebook import codebook_of, crosswalk_of
from genreconf.inputs.rules import rules_of
from genreconf.model.changed_rules import least_standings
from genreconf.model.coder import Coder
from genreconf.model.model import Model
from genreconf.model.predictor import Predictor
from genreconf.settings import Settings


def predictor_for(model: Model, settings: Settings) -> Predictor:
    """A model under the settings' target accuracy, code book, crosswalk, rules and day."""
    if settings.target_accuracy is not None:
        model = model.aiming_at(settings.target_accuracy)
    coder = Coder(model, settings.day, codebook_of(settings), crosswalk=crosswalk_of(settings))
    rules = rules_of(settings, coder.codes, model.rules)
    if rules and settings.rules:
        coder = replace(coder, least_standings=least_standings(model, rules, coder.codes))
    return Predictor(coder, settings.keep, settings.explain, rules=rules)
