"""Fine-tune the encoder without some records, and learn from those how much weight to give it."""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from genreconf.arrays import Array
from genreconf.batches import whole
from genreconf.columns import Column, Declared, Numbers
from genreconf.encoder import pretrained
from genreconf.encoder.progress import Progress, log_from
from genreconf.encoder.references import References
from genreconf.encoder.runtime import Encoder
from genreconf.engines.base import R, Records, Step, Task
from genreconf.errors import UserError
from genreconf.features.fields import Fields
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.model.encoder_member import EncoderMember, Opinion, read_texts
from genreconf.model.ensemble import Ensemble
from genreconf.model.meta_classifier import FOLDS, MetaClassifier
from genreconf.records import Record
from genreconf.reliability.answers import Answers
from genreconf.reliability.calibration import Outcomes
from genreconf.reliability.strata import IMAGE
from genreconf.reliability.thresholds import NEVER
from genreconf.threads import ordered_map
from genreconf.training.examples import group_keys
from genreconf.training.plan import CLASS_FLOOR, Plan
from genreconf.training.ranking import FEWEST_TO_CHOOSE, HeldOut
from genreconf.training.rows import ascending, summed
from genreconf.training.views import is_short

HELD_OUT_SHARE = 0.1
FEWEST_HELD_OUT, MOST_HELD_OUT = 1500, 5000  # Fewer loosen the bound, and more hardly sharpen it.
LARGEST_HELD_OUT_SHARE = 1 / 3
EXAMPLES_PER_CLASS = 200  # The examples that new texts are compared with.
MOST_EXAMPLES = 100_000

_TEXTS_AT_ONCE = 1024

_pytorch = threading.Lock()  # Its loading and export are not thread-safe, and it uses every core.


class TextExample(Declared):
    """One text and one of its classes."""

    text = Column(pa.large_string())
    class_number = Numbers(pa.int64())
    random_key = Numbers(pa.uint64())
    is_held_out = Numbers(pa.bool_())
    fold = Numbers(pa.int64())
    weight = Numbers(pa.int64())
    rank = Numbers(pa.int64())  # Its position within its class, in order of the random keys.


def check_encoder(records: Records, name: str) -> None:
    """Load the encoder where it will be fine-tuned, so that a wrong name is refused at once."""
    as_one_task(records, partial(_try_loading, name), _no_records)


def held_out_count(distinct_count: int) -> int:
    """How many of the distinct texts are kept out of fine-tuning."""
    wanted = np.clip(HELD_OUT_SHARE * distinct_count, FEWEST_HELD_OUT, MOST_HELD_OUT)
    return int(min(wanted, LARGEST_HELD_OUT_SHARE * distinct_count))


def _hold_out(held_out: HeldOut, distinct_count: int) -> HeldOut:
    """The calibration rows that the encoder will not be trained on, as whole groups and texts.

    They include all pages without text, which the encoder could not read anyway.
    """
    count = held_out_count(distinct_count)
    clusters, is_image = held_out.outcomes.clusters, held_out.outcomes.answers.stratum == IMAGE
    drawn = np.isin(clusters, np.sort(clusters[~is_image])[:count])
    return held_out.take(drawn | is_image)


def fit_encoder(
    records: Records, plan: Plan, ensemble: Ensemble, calibration_rows: HeldOut, distinct_count: int
) -> tuple[EncoderMember, HeldOut]:
    """The encoder, and the calibration rows that it was not trained on, with revised answers."""
    held_out = _hold_out(calibration_rows, distinct_count)
    fit = partial(_fit, plan, replace(ensemble, views=()), held_out)
    return as_one_task(records, fit, partial(sample_including, plan, held_out.rows.content_key))


def fit_encoder_to_index(records: Records, plan: Plan) -> EncoderMember:
    """The encoder of a model that has no records to hold out. It reconsiders every answer."""
    member = as_one_task(records, partial(_fit_to_index, plan), plan.sample)
    return replace(member, by_margin=True, sure_from=NEVER)


def as_one_task(records: Records, work: Callable[[pa.Table], R], select: Step) -> R:
    """Do some work on the selected records, in one task that logs its progress."""
    level = logging.getLogger(__name__).getEffectiveLevel()
    return records.run_tasks([Task(partial(_with_logging, level, work), select)])[0]


def _with_logging(level: int, work: Callable[[pa.Table], R], table: pa.Table) -> R:
    log_from(level)
    return work(table)


def _try_loading(name: str, _: pa.Table) -> None:
    with _pytorch:
        pretrained.load(name)


def _no_records(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.slice(0, 0)


def sample_including(plan: Plan, contents: Array, batch: pa.RecordBatch) -> pa.RecordBatch:
    """The plan's sample, and a record for each of the held-out `contents` that it missed."""
    sample = plan.sample(batch)
    keys, firsts = np.unique(Fields(batch).content_keys(), return_index=True)
    missed = np.isin(keys, contents) & ~np.isin(keys, Fields(sample).content_keys())
    return pa.concat_batches([sample, batch.take(firsts[missed])])


def _fit(
    plan: Plan, ensemble: Ensemble, held_out: HeldOut, table: pa.Table
) -> tuple[EncoderMember, HeldOut]:
    batch = pa.concat_batches([whole(table), plan.extra_records])
    fields, groups = Fields(batch), held_out.rows.group_key
    families, texts = plan.near_copies.family_keys, held_out.rows.text_key
    is_held_out = np.isin(families(fields.dedup_keys()), families(texts))
    is_held_out |= np.isin(group_keys(batch), groups[groups > 0])
    member, without_held_out = _members(text_examples(batch, plan, is_held_out), plan)
    held_out_fields = ensemble.fields(with_contents(batch, held_out.rows.content_key))
    outcomes, everything = held_out.outcomes, np.ones(len(held_out.rows), bool)
    opinion = without_held_out.opinion(outcomes.answers, held_out_fields, ensemble, everything)
    without_held_out, answers = with_meta_classifier(
        without_held_out, opinion, outcomes, plan.settings.seed
    )
    return replace(without_held_out, references=member.references), held_out.answered(answers)


def _fit_to_index(plan: Plan, table: pa.Table) -> EncoderMember:
    batch = pa.concat_batches([whole(table), plan.extra_records])
    return _members(text_examples(batch, plan), plan)[0]


def _members(examples: TextExample, plan: Plan) -> tuple[EncoderMember, EncoderMember]:
    """One encoder, with the held-out examples among its references, and without them."""
    encoder, head = fine_tuned(examples.take(~examples.is_held_out), plan)
    kept = kept_examples(examples)
    vectors, classes = encoded(encoder.vectors, kept.text.to_pylist()), kept.class_number
    member = unweighed_member(encoder, References.of(head, vectors, classes), plan)
    is_trained_on = ~kept.is_held_out
    return member, replace(
        member, references=References.of(head, vectors[is_trained_on], classes[is_trained_on])
    )


def with_contents(batch: pa.RecordBatch, content_keys: Array) -> pa.RecordBatch:
    """A record of the batch for each of the keys."""
    return batch.take(pc.index_in(content_keys, pa.array(Fields(batch).content_keys())))


def kept_examples(examples: TextExample) -> TextExample:
    """The examples that new texts are compared with."""
    return examples.take(np.flatnonzero(examples.rank < EXAMPLES_PER_CLASS)[:MOST_EXAMPLES])


def unweighed_member(encoder: Encoder, references: References, plan: Plan) -> EncoderMember:
    """A member that has no meta-classifier yet."""
    return EncoderMember(
        encoder=encoder,
        references=references,
        columns=text_columns(plan),
        meta=None,
        usual_similarity=1.0,
        by_margin=plan.settings.reliability == "threshold",
    )


def text_columns(plan: Plan) -> tuple[str, ...]:
    """The first text field and any other short ones. Short ones come first, as texts are cut."""
    first, *others = Record.texts.among(plan.stats.schema.names)
    short = [name for name in others if is_short(plan.stats, name)]
    return (first, *short) if is_short(plan.stats, first) else (*short, first)


def text_examples(
    batch: pa.RecordBatch, plan: Plan, is_held_out: Array | bool = False, folds: Array | int = 0
) -> TextExample:
    """The distinct pairs of a text and a class, ordered so that any first rows are a fair sample.

    The order is random, except that the first `CLASS_FLOOR` examples of every class come first.
    """
    texts = pa.array(read_texts(batch, text_columns(plan)), pa.large_string())
    keys = {
        TextExample.class_number: plan.class_numbers(batch),
        TextExample.random_key: combine_keys([verbatim_keys(texts)], plan.settings.seed),
        TextExample.is_held_out: is_held_out,
        TextExample.fold: folds,
        TextExample.text: texts,
    }
    rows = TextExample.of(keys).with_columns({TextExample.weight: plan.weights(batch)})
    table = pa.table(rows.batch).filter(pc.not_equal(texts, ""))
    rows = summed(TextExample, table, list(keys), [TextExample.weight])
    rows = TextExample(rows.batch.sort_by(ascending(list(keys))))
    ranks = np.arange(len(rows)) - np.searchsorted(rows.class_number, rows.class_number)
    order = np.lexsort((rows.random_key, ranks >= CLASS_FLOOR))
    return rows.with_columns({TextExample.rank: ranks}).take(order)


def fine_tuned(examples: TextExample, plan: Plan) -> tuple[Encoder, Array]:
    """Equal texts are one example, whose target is the share that each class has of its weight."""
    from genreconf.encoder.fine_tuning import fine_tune  # Only training may need PyTorch.

    _require_text(len(examples))
    texts = examples.text.dictionary_encode()
    rows, weights = np.asarray(texts.indices), examples.weight
    shares = sparse.csr_array(
        (weights / np.bincount(rows, weights)[rows], (rows, examples.class_number)),
        shape=(len(texts.dictionary), len(plan.classes)),
        dtype=np.float32,
    )
    assert plan.encoder
    with _pytorch:
        return fine_tune(plan.encoder, texts.dictionary.to_pylist(), shares, plan.settings.seed)


def pretrained_encoder(plan: Plan) -> Encoder:
    """The plan's encoder as it was published."""
    from genreconf.encoder.fine_tuning import untuned  # Only training may need PyTorch.

    assert plan.encoder
    with _pytorch:
        return untuned(plan.encoder)


def _require_text(count: int) -> None:
    if not count:
        raise UserError("There is no text for --encoder to learn from. Leave that option out.")


def encoded(encode: Callable[[list[str]], Array], texts: list[str]) -> Array:
    """A row for each text, made on all cores."""
    _require_text(len(texts))
    pieces = [texts[at : at + _TEXTS_AT_ONCE] for at in range(0, len(texts), _TEXTS_AT_ONCE)]
    progress, rows = Progress("Encoding the training texts", len(texts)), []
    for vectors in ordered_map(encode, pieces, pa.cpu_count()):
        rows.append(vectors)
        progress.advance(len(vectors))
    return np.concatenate(rows)


def with_meta_classifier(
    member: EncoderMember, opinion: Opinion, outcomes: Outcomes, seed: int
) -> tuple[EncoderMember, Answers]:
    """The member with a fitted meta-classifier, and that meta-classifier's out-of-fold answers."""
    answers = outcomes.answers
    right = opinion.classes == outcomes.truth[opinion.rows, None]
    if right.sum() >= FEWEST_TO_CHOOSE:
        names = tuple(opinion.features)
        meta, probabilities = MetaClassifier.fit(
            names,
            opinion.stacked(names),
            present=np.ones(right.shape, bool),
            right=right,
            weights=outcomes.weights[opinion.rows],
            folds=outcomes.clusters[opinion.rows] % FOLDS,
            seed=seed,
        )
        member = replace(member, meta=meta)
    else:
        probabilities = member.probabilities(opinion)
    is_uncertain = member.is_uncertain(answers)[opinion.rows]
    if not is_uncertain.all():
        member = replace(member, usual_similarity=float(opinion.similarity[~is_uncertain].mean()))
    return member, member.ranked(answers, opinion.take(is_uncertain), probabilities[is_uncertain])
