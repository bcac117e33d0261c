"""`evaluate`: cross-validate a grid of classifiers, or test and compare trained models."""

from collections.abc import Iterator
from contextlib import closing

from genreconf.commands import printed_results
from genreconf.commands.printed_comparison import comparisons
from genreconf.evaluation.cross_validation import cross_validate
from genreconf.evaluation.error_log import ErrorLog
from genreconf.evaluation.results import Results, describe_run, results_folder
from genreconf.evaluation.trained_model import evaluate_models
from genreconf.settings import Settings


def evaluate(settings: Settings) -> Results:
    """Score the classifiers or the trained models, and write the results."""
    settings.require("inputs", "out")
    out = results_folder(str(settings.out))
    with closing(ErrorLog()) as errors:
        if settings.model:
            results = evaluate_models(settings, errors)
        else:
            results = cross_validate(settings, errors, shard_folder=out.place)
        run = results.metrics["run"] = describe_run(settings, "evaluate")
        for model in settings.later_models:
            run["options"] += describe_run(Settings(model=model), "evaluate")["options"]
        with out.draft() as draft:
            results.write(draft, errors)
    return results


def summary(results: Results, settings: Settings) -> Iterator[str]:
    """The classifiers' results, with any comparison of models before the closing line."""
    *lines, closing_line = printed_results.summary(results, settings)
    yield from lines
    if "model_comparison" in results.metrics:
        yield from comparisons(results)
    yield closing_line
