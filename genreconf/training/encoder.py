"""Fine-tune the encoder once, without some records, and learn from those how far to believe it."""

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
from genreconf.batches import roles_of
from genreconf.encoder import pretrained
from genreconf.encoder.progress import Progress, log_from
from genreconf.encoder.references import References
from genreconf.encoder.runtime import Encoder
from genreconf.engines.base import R, Records, Step, Task
from genreconf.errors import UserError
from genreconf.features.fields import Fields
from genreconf.features.keys import combine_keys, verbatim_keys
from genreconf.model.encoder_member import EncoderMember, read_texts
from genreconf.model.ensemble import Ensemble
from genreconf.model.meta_classifier import FOLDS, MetaClassifier
from genreconf.reliability.answers import Answers
from genreconf.reliability.calibration import Outcomes
from genreconf.reliability.strata import IMAGE
from genreconf.reliability.thresholds import NEVER
from genreconf.threads import ordered_map
from genreconf.training.examples import group_keys, with_extra
from genreconf.training.new_texts import FEWEST_TO_PICK, HeldOut
from genreconf.training.plan import CLASS_FLOOR, Plan
from genreconf.training.views import is_short

HELD_OUT_SHARE = 0.1
FEWEST_HELD_OUT, MOST_HELD_OUT = 1500, 5000  # Fewer loosen the bound, and more hardly sharpen it.
LARGEST_HELD_OUT_SHARE = 1 / 3
EXAMPLES_PER_CLASS = 200  # That new texts are compared with.
MOST_EXAMPLES = 100_000

_TEXTS_AT_ONCE = 1024

_pytorch = threading.Lock()  # Its loading and export are not thread-safe, and it uses every core.


def check_encoder(records: Records, name: str) -> None:
    """Load the encoder where it will be fine-tuned, so that a wrong name is refused at once."""
    _as_one_task(records, partial(_try_loading, name), _no_records)


def hold_out(held_out: HeldOut, texts: int) -> HeldOut:
    """The out-of-fold records that the encoder will not see, as whole groups and texts.

    Pages without text are all among them, since it could not read those anyway.
    """
    wanted = np.clip(HELD_OUT_SHARE * texts, FEWEST_HELD_OUT, MOST_HELD_OUT)
    count = int(min(wanted, LARGEST_HELD_OUT_SHARE * texts))
    units, is_image = held_out.outcomes.units, held_out.outcomes.answers.stratum == IMAGE
    drawn = np.isin(units, np.sort(units[~is_image])[:count])
    return held_out.take(np.flatnonzero(drawn | is_image))


def fit_encoder(
    records: Records, plan: Plan, ensemble: Ensemble, held_out: HeldOut
) -> tuple[EncoderMember, HeldOut]:
    """The member, and the held-out records once it has revised their answers. It is one task."""
    fit = partial(_fit, plan, replace(ensemble, views=()), held_out)
    select = partial(_select, plan, np.asarray(held_out.rows["content"]))
    return _as_one_task(records, fit, select)


def fit_encoder_to_index(records: Records, plan: Plan) -> EncoderMember:
    """The member of a model that has no record to hold out, and so no sure answer either."""
    member = _as_one_task(records, partial(_fit_to_index, plan), plan.sample)
    return replace(member, by_margin=True, sure_from=NEVER)


def _as_one_task(records: Records, work: Callable[[pa.Table], R], select: Step) -> R:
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


def _select(plan: Plan, contents: Array, batch: pa.RecordBatch) -> pa.RecordBatch:
    """The plan's sample, and a record for each of the held-out `contents` that it missed."""
    sample = plan.sample(batch)
    keys, firsts = np.unique(Fields(batch).content_keys(), return_index=True)
    missed = np.isin(keys, contents) & ~np.isin(keys, Fields(sample).content_keys())
    return pa.concat_batches([sample, batch.take(firsts[missed])])


def _fit(
    plan: Plan, ensemble: Ensemble, held_out: HeldOut, table: pa.Table
) -> tuple[EncoderMember, HeldOut]:
    batch = with_extra(table, plan.extra)
    fields, groups = Fields(batch), np.asarray(held_out.rows["group_key"])
    families, texts = plan.near_copies.family_keys, np.asarray(held_out.rows["text_key"])
    is_held_out = np.isin(families(fields.equality_keys()), families(texts))
    is_held_out |= np.isin(group_keys(batch), groups[groups > 0])
    member, blind = _members(_examples(batch, is_held_out, plan), plan)
    own = batch.take(pc.index_in(held_out.rows["content"], pa.array(fields.content_keys())))
    outcomes = held_out.outcomes
    blind, answers = _weighed(blind, ensemble.fields(own), ensemble, outcomes, plan.settings.seed)
    revised = HeldOut(held_out.rows, outcomes._replace(answers=answers))
    return replace(blind, references=member.references), revised


def _fit_to_index(plan: Plan, table: pa.Table) -> EncoderMember:
    batch = with_extra(table, plan.extra)
    return _members(_examples(batch, np.zeros(len(batch), bool), plan), plan)[0]


def _members(examples: pa.Table, plan: Plan) -> tuple[EncoderMember, EncoderMember]:
    """One encoder, with the held-out examples among its references, and without them."""
    encoder, head = _fine_tuned(examples.filter(pc.invert(examples["is_held_out"])), plan)
    kept = examples.filter(pc.less(examples["rank"], EXAMPLES_PER_CLASS))[:MOST_EXAMPLES]
    vectors, classes = _vectors(encoder, kept["text"].to_pylist()), np.asarray(kept["class"])
    member = EncoderMember(
        encoder=encoder,
        references=References.of(head, vectors, classes),
        columns=_columns(plan),
        meta=None,
        usual_similarity=1.0,
        by_margin=plan.settings.reliability == "threshold",
    )
    taught = ~np.asarray(kept["is_held_out"])
    return member, replace(member, references=References.of(head, vectors[taught], classes[taught]))


def _columns(plan: Plan) -> tuple[str, ...]:
    """The first text field and any other short ones. The short ones lead, as texts are cut."""
    first, *others = roles_of(plan.stats.schema, "text")
    short = [name for name in others if is_short(plan.stats, name)]
    return (first, *short) if is_short(plan.stats, first) else (*short, first)


def _examples(batch: pa.RecordBatch, is_held_out: Array, plan: Plan) -> pa.Table:
    """A row for each `text` and `class`, with its `weight` and its random `rank` in the class.

    The order is random too, but that the first `CLASS_FLOOR` of every class come first. Any first
    rows are therefore a fair sample.
    """
    texts = pa.array(read_texts(batch, _columns(plan)), pa.large_string())
    records = {
        "text": texts,
        "key": combine_keys([verbatim_keys(texts)], plan.settings.seed),
        "class": plan.class_numbers(batch),
        "is_held_out": is_held_out,
        "weight": plan.weights(batch),
    }
    keys = ["class", "key", "is_held_out", "text"]
    examples = pa.table(records).filter(pc.not_equal(texts, "")).group_by(keys)
    examples = examples.aggregate([("weight", "sum")]).rename_columns({"weight_sum": "weight"})
    examples = examples.sort_by([(name, "ascending") for name in keys])
    classes = np.asarray(examples["class"])
    ranks = np.arange(len(classes)) - np.searchsorted(classes, classes)
    order = np.lexsort((examples["key"], ranks >= CLASS_FLOOR))
    return examples.append_column("rank", pa.array(ranks)).take(order)


def _fine_tuned(examples: pa.Table, plan: Plan) -> tuple[Encoder, Array]:
    """Equal texts are one example, whose target is the share that each class has of its weight."""
    from genreconf.encoder.fine_tuning import fine_tune  # Only training may need PyTorch.

    if not len(examples):
        raise UserError("There is no text for --encoder to learn from. Leave that option out.")
    texts = examples["text"].combine_chunks().dictionary_encode()
    rows, weights = np.asarray(texts.indices), np.asarray(examples["weight"])
    shares = sparse.csr_array(
        (weights / np.bincount(rows, weights)[rows], (rows, np.asarray(examples["class"]))),
        shape=(len(texts.dictionary), len(plan.classes)),
        dtype=np.float32,
    )
    assert plan.encoder
    with _pytorch:
        return fine_tune(plan.encoder, texts.dictionary.to_pylist(), shares, plan.settings.seed)


def _vectors(encoder: Encoder, texts: list[str]) -> Array:
    pieces = [texts[at : at + _TEXTS_AT_ONCE] for at in range(0, len(texts), _TEXTS_AT_ONCE)]
    progress, found = Progress("Encoding the training texts", len(texts)), []
    for vectors in ordered_map(encoder.vectors, pieces, pa.cpu_count()):
        found.append(vectors)
        progress.advance(len(vectors))
    return np.concatenate(found)


def _weighed(
    member: EncoderMember, fields: Fields, ensemble: Ensemble, outcomes: Outcomes, seed: int
) -> tuple[EncoderMember, Answers]:
    """The member with its meta-classifier, and answers from the parts of that which were blind."""
    answers = outcomes.answers
    opinion = member.opinion(answers, fields, ensemble, np.ones(len(outcomes.truth), bool))
    right = opinion.classes == outcomes.truth[opinion.rows, None]
    if right.sum() >= FEWEST_TO_PICK:
        names = tuple(opinion.features)
        meta, probabilities = MetaClassifier.fit(
            names,
            opinion.stacked(names),
            present=np.ones(right.shape, bool),
            right=right,
            weights=outcomes.weights[opinion.rows],
            folds=outcomes.units[opinion.rows] % FOLDS,
            seed=seed,
        )
        member = replace(member, meta=meta)
    else:
        probabilities = member.probabilities(opinion)
    is_open = member.is_open(answers)[opinion.rows]
    if not is_open.all():
        member = replace(member, usual_similarity=float(opinion.similarity[~is_open].mean()))
    return member, member.ranked(answers, opinion.take(is_open), probabilities[is_open])
