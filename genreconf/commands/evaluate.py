"""`evaluate`: cross-validate a grid of classifiers, or test a trained model."""

from contextlib import closing

from genreconf.commands.printed_results import summary
from genreconf.evaluation.cross_validation import cross_validate
from genreconf.evaluation.error_log import ErrorLog
from genreconf.evaluation.results import Results, check_results_folder, describe_run
from genreconf.evaluation.trained_model import evaluate_model
from genreconf.locations import Location
from genreconf.settings import Settings

__all__ = ["evaluate", "summary"]


def evaluate(settings: Settings) -> Results:
    """The command."""
    settings.require("inputs", "out")
    out = Location.of(str(settings.out))
    check_results_folder(out)
    with closing(ErrorLog()) as errors:
        if settings.model:
            results = evaluate_model(settings, errors)
        else:
            results = cross_validate(settings, errors, shard_folder=out)
        results.metrics["run"] = describe_run(settings, "evaluate")
        results.publish(out, errors)
    return results
