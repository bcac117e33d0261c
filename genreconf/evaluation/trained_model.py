"""Test a trained model on labelled records."""

import logging
from dataclasses import replace

from genreconf.errors import UserError
from genreconf.evaluation.error_log import ErrorLog
from genreconf.evaluation.results import Results
from genreconf.evaluation.scorer import Scorer
from genreconf.evaluation.selection import Selection
from genreconf.evaluation.tabulation import classifier_name, tabulate
from genreconf.inputs.collection import columns_for, open_collection
from genreconf.inputs.predictor import predictor_for
from genreconf.locations import Location
from genreconf.model.predictor import Predictor
from genreconf.settings import Settings
from genreconf.storage import models
from genreconf.training.statistics import dataset_stats, usable

log = logging.getLogger(__name__)


def evaluate_model(settings: Settings, errors: ErrorLog) -> Results:
    """The results of `settings.model`. Its misclassified records are added to `errors`."""
    predictor = predictor_for(models.load(Location.of(str(settings.model))), settings)
    coder, model = predictor.coder, predictor.coder.model
    scorer = Scorer(classifier_name(model.about), Predictor(coder), bool(settings.examples))
    columns = columns_for(settings, True, model.columns)
    with open_collection(settings, columns, model.reading) as collection:
        log.info("Reading the records")
        records = collection.records.cache()
        stats = dataset_stats(records, collection.numbered, settings.seed)
        if not stats.records:
            raise UserError(
                "There are no labelled records to test on. Check the input and --label."
            )
        log.info("Coding %s records", f"{stats.records:,}")
        records, selection = records.map(usable), Selection.of(settings, stats, predictor.rules)
        rule_scores = selection.score_rules(records)
        card = scorer.score(selection.for_model(records), errors.append)
    target = model.target or settings.target
    settings = replace(settings, parts=settings.parts or model.parts, target_accuracy=target)
    results = tabulate({scorer.name: card}, rule_scores, stats, settings, coder.book)
    results.metrics["model"] = model.hash
    return results
