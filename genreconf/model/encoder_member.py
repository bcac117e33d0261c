"""The encoder's part in `auto`: a second opinion on the records that the ensemble is unsure of.

Only records that it was not fine-tuned on can teach how far to believe it. A second, small
meta-classifier therefore weighs it against the first one's probabilities.
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import Array, softmax
from genreconf.encoder.references import References
from genreconf.encoder.runtime import Encoder
from genreconf.features.fields import Fields
from genreconf.features.repairs import repair
from genreconf.learners.base import best_columns
from genreconf.model.ensemble import Ensemble
from genreconf.model.meta_classifier import MetaClassifier
from genreconf.model.meta_features import stacked, support
from genreconf.reliability.answers import Answers, rounded

NOVELTY_FEATURE: Final = "encoder.similarity"
MOST_CHARACTERS = 2000  # Of a field. Its first tokens lie well within them.


class Opinion(NamedTuple):
    """The candidates of the records that the encoder has read."""

    rows: Array  # (rows,) their places among all records
    classes: Array  # (rows, candidates)
    features: dict[str, Array]  # each (rows, candidates)

    @classmethod
    def concatenate(cls, pieces: Sequence["Opinion"]) -> "Opinion":
        """The rows of all pieces."""
        rows, classes, features = zip(*pieces, strict=True)
        joined = {name: np.concatenate([piece[name] for piece in features]) for name in features[0]}
        return cls(np.concatenate(rows), np.concatenate(classes), joined)

    @property
    def similarity(self) -> Array:
        """Each row's cosine to the nearest example of any of its candidates."""
        return self.features["nearest.similarity"].max(axis=1)

    def take(self, rows_wanted: Array) -> "Opinion":
        """Some of the rows."""
        features = {name: values[rows_wanted] for name, values in self.features.items()}
        return Opinion(self.rows[rows_wanted], self.classes[rows_wanted], features)

    def stacked(self, names: Sequence[str]) -> Array:
        """Rows x candidates x the named meta-features."""
        return np.ascontiguousarray(stacked(iter(self.features.items()), names, self.classes.shape))


@dataclass(frozen=True)
class EncoderMember:
    """An encoder, and how its opinion is weighed.

    Attributes:
        columns: The text fields that it reads, in order.
        meta: None if too few records were held out. The two opinions then have equal weight.
        usual_similarity: Stands in for the similarity of the records that it does not read.
        by_margin: Whether the confidence that is published stays the first learner's margin.
        sure_from: An answer with this probability is kept. The encoder hardly ever improves it.
    """

    encoder: Encoder
    references: References
    columns: tuple[str, ...]
    meta: MetaClassifier | None
    usual_similarity: float
    by_margin: bool
    sure_from: float = 0.95
    most_characters: int = MOST_CHARACTERS

    def revise(self, answers: Answers, fields: Fields, ensemble: Ensemble, seen: Array) -> Answers:
        """The ensemble's answers, reconsidered. The texts `seen` in training need no encoder."""
        opinion = self.opinion(answers, fields, ensemble, self.is_uncertain(answers) & ~seen)
        return self.ranked(answers, opinion, self.probabilities(opinion))

    def is_uncertain(self, answers: Answers) -> Array:
        """Whether the ensemble is unsure of each record."""
        return answers.probabilities[:, 0] < self.sure_from

    def opinion(
        self, answers: Answers, fields: Fields, ensemble: Ensemble, wanted: Array
    ) -> Opinion:
        """Encode those `wanted` records that have words, and have no exact match in the index."""
        wanted = wanted & ~np.isnan(answers.known_share)
        if ensemble.exact:
            matches = ensemble.exact.look_up(fields.exact_keys(), len(ensemble.sizes))
            wanted &= np.diff(matches.indptr) == 0
        texts = read_texts(fields.batch.filter(wanted), self.columns, self.most_characters)
        rows = np.flatnonzero(wanted)[texts != ""]
        vectors = self.encoder.vectors(texts[texts != ""])
        return Opinion(rows, *self._candidates(answers.take(rows), vectors, ensemble))

    def probabilities(self, opinion: Opinion) -> Array:
        """Rows x candidates."""
        if self.meta is None:
            return softmax(opinion.stacked(["ensemble.log_odds", "centroid.log_odds"]).mean(axis=2))
        present = np.ones(opinion.classes.shape, bool)
        return self.meta.probabilities(opinion.stacked(self.meta.features), present)

    def ranked(self, answers: Answers, opinion: Opinion, probabilities: Array) -> Answers:
        """The answers with the opinion's rows replaced, and one more feature, for novelty."""
        rows, order = opinion.rows, np.argsort(-probabilities, axis=1, kind="stable")
        revised = Answers(*(column.copy() for column in answers))
        revised.classes[rows] = np.take_along_axis(opinion.classes, order, axis=1)
        revised.probabilities[rows] = np.take_along_axis(probabilities, order, axis=1)
        revised.margin[rows] *= revised.classes[rows, 0] == answers.classes[rows, 0]
        confidence = revised.margin[rows] if self.by_margin else rounded(probabilities.max(axis=1))
        revised.confidence[rows] = revised.score[rows] = confidence
        revised.is_familiar[rows] = True
        similarity = np.full(len(answers.classes), self.usual_similarity, np.float32)
        similarity[rows] = opinion.similarity
        return revised._replace(features=np.column_stack([answers.features, similarity]))

    def _candidates(
        self, answers: Answers, vectors: Array, ensemble: Ensemble
    ) -> tuple[Array, dict[str, Array]]:
        """The classes that either side favours, and their meta-features."""
        references, scale = self.references, ensemble.scale
        head, centroid = references.of_classes(vectors)
        of_ensemble = np.zeros(
            (len(vectors), len(ensemble.sizes) + 1), np.float32
        )  # The last is for -1.
        np.put_along_axis(of_ensemble, answers.classes, answers.probabilities, axis=1)
        odds = {
            "ensemble": of_ensemble[:, :-1],
            "head": softmax(references.sharpness * head),
            "centroid": softmax(references.sharpness * centroid),
        }
        merit = odds["ensemble"] + (odds["head"] + odds["centroid"]) / 2
        classes = best_columns(merit, answers.classes.shape[1])
        odds = {name: np.take_along_axis(values, classes, axis=1) for name, values in odds.items()}
        nearest, neighbours = references.of_examples(vectors, classes)
        odds["neighbours"] = softmax(references.sharpness * neighbours)

        features = {
            "examples": np.log1p(np.diff(references.starts)[classes]),
            "known_share": np.broadcast_to(answers.known_share[:, None], classes.shape),
            "ensemble.log_doubt": np.log(1 + scale.least_odds - odds["ensemble"]),
            "centroid.similarity": np.take_along_axis(centroid, classes, axis=1),
            "nearest.similarity": nearest,
            "nearest.similarity_gap": nearest - nearest.max(axis=1, keepdims=True),
        }
        for name, values in odds.items():
            features[f"{name}.odds"] = values
            features[f"{name}.log_odds"] = np.log(values + scale.least_odds)
        for number, groups in enumerate(ensemble.groupings):
            for name in "ensemble", "centroid":
                sums = support(groups[classes], odds[name])
                features[f"{name}.support{number}"] = np.log(sums + scale.least_support)
        return classes, features


def read_texts(
    batch: pa.RecordBatch, columns: Sequence[str], most_characters: int = MOST_CHARACTERS
) -> Array:
    """Each record's fields as one text, without case, markup or invisible characters."""
    cleaned = []
    for name in columns:
        start = pc.utf8_slice_codeunits(pc.utf8_ltrim_whitespace(batch[name]), 0, most_characters)
        cleaned.append(pc.replace_substring_regex(repair(start), r"\p{Cf}", "").to_pylist())
    joined = ("; ".join(filter(None, values)) for values in zip(*cleaned, strict=True))
    plain = [" ".join(unicodedata.normalize("NFKC", text).lower().split()) for text in joined]
    return np.array(plain, object)
