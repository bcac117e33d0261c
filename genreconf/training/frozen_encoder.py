"""A nightly job's encoder. Its network stays as it is, and only the stage on top is fitted again.

The network is fine-tuned at most once, on a large training set or index, and never on decisions.
So every decision can be held out of that stage, and audits judge the model that people really get.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from genreconf.arrays import Array, one_hot
from genreconf.batches import whole
from genreconf.encoder.references import References
from genreconf.encoder.runtime import Encoder
from genreconf.engines.base import Records
from genreconf.model.encoder_member import EncoderMember, Opinion, read_texts
from genreconf.model.ensemble import Ensemble
from genreconf.model.meta_classifier import FOLDS
from genreconf.model.model import Model
from genreconf.reliability.answers import Answers
from genreconf.reliability.strata import IMAGE
from genreconf.reliability.thresholds import NEVER
from genreconf.training import encoder as steps
from genreconf.training.audits import are_audits, clusters_of
from genreconf.training.out_of_fold import DECIDED
from genreconf.training.plan import Plan
from genreconf.training.ranking import HeldOut

WITHHELD = "withheld_from_encoder"  # The key of `Network.withheld` in `Model.about`.
FEWEST_TO_FINE_TUNE = 5000  # Texts. With fewer, too many would have to be withheld.

_FOLDS = 3 * FOLDS  # They cost little, and each lies within one fold of the meta-classifier.
_NEVER_HELD_OUT = -1
_MOST_HELD_OUT = 20_000
_SURE_FROM = 0.99  # A job's last reviews go to answers that the ensemble is fairly sure of.


class Network(NamedTuple):
    """An encoder, and the share of the training set, lowest clusters first, that it never saw."""

    encoder: Encoder
    withheld: float


class FrozenFit(NamedTuple):
    """The encoder member, and what it says of the records that it could hold out.

    Attributes:
        is_answered: Which of the held-out rows were answered.
        without_audits: For each fold of the meta-classifier, the member without its audits.
    """

    member: EncoderMember
    is_answered: Array
    answers: Answers
    without_audits: list[EncoderMember]


def reusable_network(earlier: Model | None, plan: Plan) -> Network | None:
    """The network of an earlier model, if it is known which records that has not learned."""
    if not (earlier and earlier.encoder and WITHHELD in earlier.about):
        return None
    if (earlier.about["encoder"], earlier.about["seed"]) != (plan.encoder, plan.settings.seed):
        return None
    return Network(earlier.encoder.encoder, earlier.about[WITHHELD])


def new_network(records: Records, plan: Plan, distinct_count: int) -> Network:
    """The pretrained network, fine-tuned if the training set or the index is large."""
    withheld = 1.0
    if plan.settings.inputs and distinct_count >= FEWEST_TO_FINE_TUNE:
        withheld = steps.held_out_count(distinct_count) / distinct_count
    encoder = steps.as_one_task(records, partial(_network, plan, withheld), plan.sample)
    return Network(encoder, withheld)


def fit_frozen(
    records: Records, plan: Plan, network: Network, ensemble: Ensemble, held_out: HeldOut
) -> FrozenFit:
    """Fit the stage to all records, and answer those that the network has not learned."""
    clusters = held_out.outcomes.clusters
    is_answered = _is_withheld(clusters, network.withheld) | (held_out.rows.variant == DECIDED)
    is_answered &= np.isin(clusters, np.sort(clusters[is_answered])[:_MOST_HELD_OUT])
    is_answered |= held_out.outcomes.answers.stratum == IMAGE  # It cannot read those anyway.
    held_out = held_out.take(is_answered)
    fit = partial(_fit, plan, network.encoder, replace(ensemble, views=()), held_out)
    select = partial(steps.sample_including, plan, held_out.rows.content_key)
    member, answers, without_audits = steps.as_one_task(records, fit, select)
    return FrozenFit(member, is_answered, answers, without_audits)


def fit_frozen_to_index(records: Records, plan: Plan, network: Network) -> EncoderMember:
    """The encoder of a model that has no records to hold out. It reconsiders every answer."""
    return steps.as_one_task(records, partial(_fit_to_index, plan, network.encoder), plan.sample)


def ridge_head(vectors: Array, classes: Array, class_count: int) -> Array:
    """A unit vector for each class, by ridge regression on one-hot labels.

    Unlike a centroid, it discounts the directions in which all texts vary. The penalty grows with
    the mean eigenvalue, so that it does so about as much for many texts as for few.
    """
    gram = (vectors.T @ vectors).astype(np.float64)
    gram += (1 + gram.diagonal().mean()) * np.eye(len(gram))
    head = np.linalg.solve(gram, (one_hot(classes, class_count).T @ vectors).T).T
    return head / np.linalg.norm(head, axis=1, keepdims=True).clip(1e-12)


def _is_withheld(clusters: Array, share: float) -> Array:
    return clusters / 2.0**64 <= share


def _network(plan: Plan, withheld: float, table: pa.Table) -> Encoder:
    records = whole(table)
    records = records.filter(~_is_withheld(clusters_of(records, plan), withheld))
    if withheld == 1 and len(plan.index) < FEWEST_TO_FINE_TUNE:
        return steps.pretrained_encoder(plan)
    batch = pa.concat_batches([records, plan.extra_records[: len(plan.index)]])
    return steps.fine_tuned(steps.text_examples(batch, plan), plan)[0]


@dataclass(frozen=True)
class _Remembering(Encoder):
    """An encoder that looks up the tokens' means of the texts that training has encoded."""

    known: dict[str, Array] = field(default_factory=dict)

    def means(self, texts: list[str]) -> Array:
        return np.array([self.known[text] for text in texts]).reshape(-1, len(self.centre))


class _Stage:
    """The examples' vectors, from which a member is fitted with or without some of them."""

    def __init__(self, plan: Plan, encoder: Encoder, table: pa.Table, held_out: Array) -> None:
        """`held_out` has the content keys of the records that will be answered."""
        records = whole(table)
        batch = pa.concat_batches([records, plan.extra_records])
        folds = (clusters_of(batch, plan) % _FOLDS).astype(np.int64)
        folds[len(records) :][: len(plan.index)] = _NEVER_HELD_OUT
        is_audit = np.concatenate(
            [are_audits(records), np.zeros(len(plan.index), bool), plan.is_audit]
        )
        self.examples = steps.kept_examples(steps.text_examples(batch, plan, is_audit, folds))
        self.held_out_records = steps.with_contents(batch, held_out)
        texts = self.examples.text.to_pylist()
        others = read_texts(self.held_out_records, steps.text_columns(plan))
        distinct = list(dict.fromkeys([*texts, *filter(None, others)]))
        means = steps.encoded(encoder.means, distinct)
        self.encoder = replace(encoder, centre=means.mean(axis=0))
        known = dict(zip(distinct, means, strict=True))
        self._remembering = _Remembering(
            encoder.network, encoder.tokeniser, self.encoder.centre, known
        )
        self._plan, self._vectors = plan, self._remembering.vectors(texts)

    def member(self, is_left_out: Array | bool = False) -> EncoderMember:
        """A member of all examples but some. It can read only the texts of this training."""
        is_kept = ~np.broadcast_to(is_left_out, len(self.examples))
        vectors, classes = self._vectors[is_kept], self.examples.class_number[is_kept]
        head = ridge_head(vectors, classes, len(self._plan.classes))
        references = References.of(head, vectors, classes)
        member = steps.unweighed_member(self._remembering, references, self._plan)
        return replace(member, sure_from=_SURE_FROM)


def _fit(
    plan: Plan, encoder: Encoder, ensemble: Ensemble, held_out: HeldOut, table: pa.Table
) -> tuple[EncoderMember, Answers, list[EncoderMember]]:
    stage, outcomes = _Stage(plan, encoder, table, held_out.rows.content_key), held_out.outcomes
    fields, examples = ensemble.fields(stage.held_out_records), stage.examples
    opinions = [
        stage.member(examples.fold == fold).opinion(
            outcomes.answers, fields, ensemble, outcomes.clusters % _FOLDS == fold
        )
        for fold in range(_FOLDS)
    ]
    member, answers = steps.with_meta_classifier(
        stage.member(), Opinion.concatenate(opinions), outcomes, plan.settings.seed
    )
    member = replace(member, encoder=stage.encoder)
    without_audits = []
    for fold in range(FOLDS):
        references = stage.member(examples.is_held_out & (examples.fold % FOLDS == fold)).references
        meta = member.meta and member.meta.without_fold(fold)
        without_audits.append(replace(member, references=references, meta=meta))
    return member, answers, without_audits


def _fit_to_index(plan: Plan, encoder: Encoder, table: pa.Table) -> EncoderMember:
    stage = _Stage(plan, encoder, table, np.zeros(0, np.uint64))
    return replace(stage.member(), encoder=stage.encoder, by_margin=True, sure_from=NEVER)
