"""`evaluate`: cross-validate a grid of classifiers, or test a trained model."""

from contextlib import closing

from genreconf.commands.printed_results import summary
from genreconf.evaluation.cross_validation import cross_validate
from genreconf.evaluation.error_log import ErrorLog
from genreconf.evaluation.results import Results, describe_run, results_folder
from genreconf.evaluation.trained_model import evaluate_model
from genreconf.settings import Settings

__all__ = ["evaluate", "summary"]


def evaluate(settings: Settings) -> Results:
    """The command."""
    settings.require("inputs", "out")
    out = results_folder(str(settings.out))
    with closing(ErrorLog()) as errors:
        if settings.model:
            results = evaluate_model(settings, errors)
        else:
            results = cross_validate(settings, errors, shard_folder=out.place)
        results.metrics["run"] = describe_run(settings, "evaluate")
        with out.draft() as draft:
            results.write(draft, errors)
    return results
