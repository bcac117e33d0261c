"""The labelled records on which classifiers are scored."""

from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from genreconf.coding.crosswalk import Crosswalk
from genreconf.coding.levels import Level
from genreconf.coding.rules import Rules
from genreconf.engines.base import Records
from genreconf.errors import UserError
from genreconf.evaluation.rule_scores import RuleScores, describe_rules
from genreconf.records import Record


@dataclass(frozen=True)
class Selection:
    """Leaves out old labels that the new edition splits, and the records that rules decide.

    The target accuracy is a promise about the model's own answers, so rules are scored apart.
    """

    crosswalk: Crosswalk | None
    rules: Rules | None
    level: Level | None = None

    def for_model(self, records: Records) -> Records:
        """The usable records that are left to the model, with labels of the new edition."""
        records = self._relabelled(records)
        return records.map(self.rules.leave) if self.rules else records

    def score_rules(self, records: Records) -> RuleScores | None:
        """How the rules do on usable records. They learn nothing, so they need no folds."""
        if not self.rules:
            return None
        scores = self._relabelled(records).reduce(partial(RuleScores, self.rules))
        metrics = scores.metrics()
        decided = metrics["coded"] + metrics["sent_to_review"] + metrics["conflicts"]
        if decided and decided == metrics["records"]:
            raise UserError(
                f"The rules leave no record to test a model on. {next(describe_rules(metrics))} "
                "Add records that no rule decides."
            )
        return scores

    def _relabelled(self, records: Records) -> Records:
        records = records.map(self.crosswalk.known) if self.crosswalk else records
        return records.map(partial(_cut_labels, self.level)) if self.level else records


def _cut_labels(level: Level, batch: pa.RecordBatch) -> pa.RecordBatch:
    records = Record(batch)
    return records.with_columns({Record.label: level.cut_all(records.label)}).batch
