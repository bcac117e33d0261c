"""Test a trained model on labelled records."""

import logging
from dataclasses import replace

from genreconf.errors import UserError
from genreconf.evaluation.error_log import ErrorLog
from genreconf.evaluation.results import Results
from genreconf.evaluation.scorecard import Scorecard
from genreconf.evaluation.scorer import Scorer
from genreconf.evaluation.selection import Selection
from genreconf.evaluation.tabulation import classifier_name, tabulate
from genreconf.inputs.collection import columns_for, open_collection
from genreconf.locations import Location
from genreconf.model.model import Model
from genreconf.prediction.factory import predictor_for
from genreconf.reliability.strata import SEEN, STRATA
from genreconf.settings import Settings
from genreconf.storage import models
from genreconf.training.statistics import DatasetStats, dataset_stats, usable

log = logging.getLogger(__name__)

_NEARLY_ALL = 0.98  # Blank texts are never counted as seen.


def evaluate_model(settings: Settings, errors: ErrorLog) -> Results:
    """The results of `settings.model`. Its misclassified records are added to `errors`."""
    predictor = predictor_for(models.load(Location.of(str(settings.model))), settings)
    coder, model = predictor.coder, predictor.coder.model
    scorer = Scorer.of(classifier_name(model.about), coder, bool(settings.examples))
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
        records, selection = records.map(usable), Selection(coder.crosswalk, predictor.rules)
        rule_scores = selection.score_rules(records)
        card = scorer.score(selection.for_model(records), errors.append)
    target = model.target or settings.target
    settings = replace(settings, parts=settings.parts or model.parts, target_accuracy=target)
    results = tabulate({scorer.name: card}, rule_scores, stats, settings, coder.book)
    results.metrics["model"] = model.hash
    if warning := _seen_warning(model, card, stats):
        results.metrics["warning"] = warning
    return results


def _seen_warning(model: Model, card: Scorecard, stats: DatasetStats) -> str | None:
    """Says so if the test is of the training records. Not every model remembers its texts."""
    seen, tested = card.records_in(STRATA[SEEN]), card.totals["records"]
    if seen >= _NEARLY_ALL * tested:
        finding = (
            f"The model has seen these records: it was trained on the texts of {seen:,} of the "
            f"{tested:,}. So"
        )
    elif model.seen_texts is None and stats.records == model.about["records"]:
        finding = (
            f"The model may have seen these records: it learned from {stats.records:,} too. If so,"
        )
    else:
        return None
    return (
        f"{finding} these figures say nothing of new texts. Test it on other records, or leave out "
        "--model to cross-validate."
    )
