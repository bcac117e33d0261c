"""Check every index and shape of a model that has been read, since the kernels check none.

Each function raises a `ValueError` that says what is wrong.
"""

import re

import numpy as np

from genreconf.arrays import Array
from genreconf.coding.chain import Chain
from genreconf.coding.parts import Template
from genreconf.features import style
from genreconf.features.featuriser import Featuriser
from genreconf.features.kinds import IMAGE_BYTES, KINDS, Channel, Sparse
from genreconf.features.measures import Scaler
from genreconf.features.spelling import Spelling
from genreconf.learners.base import Learner, Targets
from genreconf.learners.bayes import Bayes
from genreconf.learners.forest import Forest, SideBySide
from genreconf.learners.linear import Linear
from genreconf.learners.low_rank import LowRank
from genreconf.learners.neighbours import Neighbours, Shard
from genreconf.learners.postings import Postings
from genreconf.learners.pruned_search import PrunedIndex, Unlisted
from genreconf.learners.search import CommonParts
from genreconf.model.encoder_member import EncoderMember
from genreconf.model.ensemble import Ensemble
from genreconf.model.meta_classifier import MetaClassifier
from genreconf.model.model import Model
from genreconf.model.ranker import Ranker
from genreconf.records import Record
from genreconf.reliability.denials import KnownDenials
from genreconf.reliability.novelty import CONFIDENCE_SIGNALS
from genreconf.reliability.reliability import Reliability
from genreconf.reliability.strata import STRATA
from genreconf.reliability.subgroups import MAX_COLUMNS, MAX_LISTED
from genreconf.storage.codec import require

_MAX_COUNT = 1 << 20  # No count among the constants is anywhere near this.
_LONGEST_GRAM = 16
_LONGEST_SHORT_WORD = 64
_WIDEST_SCOPE = 64
_REQUIRED_SETTINGS = {
    "learner",
    "features",
    "weighting",
    "hierarchy",
    "reliability",
    "seed",
    "records",
}
_ROLE = re.compile(r"(?!weight|count|reason)[a-z]+\d*")


def check_model(model: Model) -> None:
    """Check a whole model, except the shards in separate files, which are checked when opened."""
    classes = len(model.classes)
    require(classes == len(set(model.classes)) > 0, "the classes")
    require(model.about.keys() >= _REQUIRED_SETTINGS, "the settings")
    require({Record.label.name, Record.text.name} <= model.columns.keys(), "the columns")
    require(all(map(_ROLE.fullmatch, model.columns)), "the columns")
    if rules := model.rules:
        columns = rules.texts, rules.codes, *rules.conditions.values()
        require(all(len(column) == len(rules.rows) > 0 for column in columns), "the rules")
    require(not model.codebook or all(model.codebook.entries.values()), "the code book")
    require(model.level in (None, *Template(model.parts or "{code}").names[:-1]), "the level")
    _ensemble(model.ensemble, classes, model.columns)
    _ranker(model.ranker, kinds=len({view.kind for view in model.ensemble.views}))
    if model.encoder:
        require(model.seen_texts is not None, "the seen texts are missing")
        _encoder(model.encoder, classes, model.columns)
    if seen := model.seen_texts:
        _indices(seen.classes, classes, "the seen texts' classes")
        require((seen.keys[1:] >= seen.keys[:-1]).all(), "the order of the seen texts")
        require(seen.strength > 0 and (seen.counts >= 0).all(), "the seen texts' counts")
    if model.reliability:
        subclasses = model.answer_subclasses
        parts = subclasses.numbers.shape[1] if subclasses else 0
        whole_parts = model.subclasses.numbers.shape[1] if model.level and model.subclasses else 1
        require(0 <= model.reliability.novelty_depth < whole_parts, "the novelty's level")
        require(len(model.reliability.subgroups.values) <= len(model.by), "the subgroups")
        features = len(model.ranker.features) + bool(model.encoder)  # The encoder adds one.
        _reliability(model.reliability, classes, parts, features)
        require(set(model.reliability.novelty.required) <= model.columns.keys(), "the fields")
        for denials in model.reliability.novelty.denials:
            _denials(denials, model.columns)


def check_shard(shard: Shard, terms: int, classes: int) -> None:
    """Check a shard of a neighbour index against the model's numbers of terms and classes."""
    index, examples = shard.index, len(shard.classes)
    _postings(index.postings, terms, examples)
    _indices(shard.classes, classes, "the examples' classes")
    require(len(index.common_numbers) == terms, "the common terms")
    common: Unlisted | CommonParts
    if isinstance(index, PrunedIndex):
        common, numbers = index.unlisted, terms + 1
        _counts(index.rivals)
    else:
        common, numbers = index.common, terms
    require(
        len(index.copies) == len(common.lengths) == len(shard.names) == examples, "the examples"
    )
    _indices(index.common_numbers, numbers, "the common terms", lowest=-1)
    _indices(common.terms, numbers, "the common terms")
    _starts(common.starts, examples, len(common.terms), "the common terms")


def _ensemble(ensemble: Ensemble, classes: int, columns: dict[str, str]) -> None:
    by_class = ensemble.sizes, *ensemble.groupings
    require(all(len(array) == classes for array in by_class), "the classes")
    require(ensemble.views and all(view.learners for view in ensemble.views), "the members")
    _counts(ensemble.shortlist.size)
    require(ensemble.shortlist.rank_offset > 0 < ensemble.scale.temperature, "the constants")
    _spelling(ensemble.spelling)
    for view in ensemble.views:
        _featuriser(view.featuriser, columns)
        for learner in view.learners:
            width = _learner(learner, view.featuriser.width, classes)
            require(width == classes, "a member's classes")
    if exact := ensemble.exact:
        _starts(exact.starts, len(exact.keys), len(exact.classes), "the exact matches")
        _indices(exact.classes, classes, "the exact matches")
        require((exact.keys[1:] > exact.keys[:-1]).all(), "the order of the exact matches")


def _spelling(spelling: Spelling) -> None:
    replaced = dict(spelling.replacements)
    require(all(len(character) == 1 for character in replaced), "the spelling")
    require(all(spelling.fold(new) == new for new in replaced.values()), "the spelling")
    for letter, vowel in spelling.umlauts:
        require(len(letter) == len(vowel) == 1 and vowel.isalpha(), "the umlauts")
    require(0 <= spelling.short_word <= _LONGEST_SHORT_WORD, "the length of a short word")


def _featuriser(featuriser: Featuriser, columns: dict[str, str]) -> None:
    channels = featuriser.channels
    require(len(channels) == len(featuriser.encoders) == len(featuriser.shares), "the channels")
    require(any(channel.kind != "category" for channel in channels), "the channels")
    require((featuriser.shares > 0).all(), "the channels' shares")
    for channel, encoder in zip(channels, featuriser.encoders, strict=True):
        require(channel.column in columns and _suits_column(channel), "a channel's column")
        shortest, longest = channel.gram_lengths
        require(2 <= shortest <= longest <= _LONGEST_GRAM, "the lengths of n-grams")
        require(isinstance(KINDS[channel.kind], Sparse) != isinstance(encoder, Scaler), "a channel")
        keys = np.sort(encoder.words if isinstance(encoder, Scaler) else encoder.keys)
        require((keys[1:] > keys[:-1]).all(), "a term is listed twice")
        if isinstance(encoder, Scaler):
            measures = IMAGE_BYTES if channel.kind == "image" else len(keys) + style.SHAPE_MEASURES
            require(len(encoder.means) in (0, measures), "the measures")
            require(
                encoder.form in ("split", "bins", "plain", "squares"), "the form of the measures"
            )
            require(encoder.bin_edges and (encoder.spreads > 0).all(), "the measures' scale")


def _suits_column(channel: Channel) -> bool:
    if channel.kind == "image":
        return channel.column == Record.image.name
    return channel.column in (Record.categories if channel.kind == "category" else Record.texts)


def _learner(learner: Learner, terms: int, classes: int) -> int:
    """Check a learner, and return the number of targets that it scores."""
    match learner:
        case Bayes():
            return _postings(learner.weights, terms, len(learner.priors))
        case Linear():
            return _postings(learner.weights, terms, len(learner.offsets))
        case LowRank():
            require(len(learner.rows) == terms, "the low-rank learner's terms")
            _indices(learner.rows, len(learner.terms), "the low-rank learner's terms", lowest=-1)
            return len(learner.offsets)
        case Neighbours():
            require(learner.shards and learner.no_votes > 0, "the neighbours")
            _counts(learner.count, learner.chain_pool, learner.sharpness)
            _counts(learner.count * learner.chain_pool)
            for shard in learner.shards:
                if isinstance(shard, Shard):
                    check_shard(shard, terms, classes)
                else:
                    require(vars(shard)["classes"] == classes, "a shard's classes")
            return _targets(learner.targets, classes)
        case Forest():
            return _forest(learner, terms)
        case SideBySide():
            require(learner.learners, "the forests")
            return sum(_learner(part, terms, classes) for part in learner.learners)
        case Chain():
            width, paths = _targets(learner.targets, classes), learner.targets.paths
            require(_learner(learner.learner, terms, classes) == width, "a chain's targets")
            require(
                len(learner.weights) == paths.shape[1] and paths.shape[1] % 2, "a chain's stages"
            )
            require((paths[:, 0] == np.arange(classes)).all(), "a chain's classes")
            require((paths.min(axis=0)[1:] > paths.max(axis=0)[:-1]).all(), "a chain's stages")
            _counts(learner.beam)
            return classes
    raise ValueError("a member")


def _postings(postings: Postings, terms: int, width: int) -> int:
    require(postings.width == width and postings.starts.shape == (terms + 1, 2), "a table's shape")
    _starts(postings.starts[:, 0], terms, len(postings.values), "a table's values")
    _starts(postings.starts[:, 1], terms, len(postings.targets), "a table's targets")
    values, listed = np.diff(postings.starts, axis=0).T
    require(((values == width) | (values == listed)).all(), "a table's rows")
    _indices(postings.targets, width, "a table's targets")
    return width


def _targets(targets: Targets, classes: int) -> int:
    require(len(targets.paths) == classes and targets.paths.size, "the targets' classes")
    _indices(targets.paths, targets.width, "the targets")
    _indices(targets.contests, targets.width, "the contests")
    return targets.width


def _forest(forest: Forest, terms: int) -> int:
    nodes, splits = len(forest.lefts), np.flatnonzero(forest.lefts >= 0)
    _indices(forest.roots, nodes, "the trees")
    _indices(forest.columns[splits], terms, "the trees' terms")
    for children in forest.lefts[splits], forest.rights[splits]:
        require(((children > splits) & (children < nodes)).all(), "the trees' branches")
    _starts(forest.starts, nodes, len(forest.targets), "the leaves")
    _indices(forest.targets, len(forest.offsets), "the leaves")
    return len(forest.offsets)


def _encoder(member: EncoderMember, classes: int, columns: dict[str, str]) -> None:
    """Check the encoder member. ONNX Runtime and the tokeniser check their files on opening."""
    references = member.references
    require(references.head.shape == (classes, len(member.encoder.centre)), "the encoder's classes")
    _starts(references.starts, classes, len(references.examples), "the encoder's examples")
    texts = set(Record.texts.among(columns))
    require(member.columns and set(member.columns) <= texts, "the encoder's columns")
    require(references.norm > 0 < references.sharpness, "the constants")
    _counts(member.most_characters)
    if member.meta:
        _meta_classifier(member.meta)


def _meta_classifier(meta: MetaClassifier) -> None:
    networks, rows, units = meta.networks.shape
    require(len(meta.features) == len(meta.means) == rows - 2 > 0, "the meta-features")
    require(len(set(meta.features)) == len(meta.features), "a meta-feature is listed twice")
    _counts(networks, units)


def _ranker(ranker: Ranker, kinds: int) -> None:
    if ranker.meta:
        _meta_classifier(ranker.meta)
    if ranker.tie_breaker:
        require(ranker.tie_breaker.recommended.shape[1] == kinds > 1, "the tie-breaker's kinds")


def _reliability(reliability: Reliability, classes: int, parts: int, features: int) -> None:
    bound, novelty = reliability.bound, reliability.novelty
    require(0 < reliability.target < 1 and 0 < bound.risk < 1, "the target")
    _counts(bound.starts, bound.cuts)
    require(novelty.floors.shape == (len(STRATA), CONFIDENCE_SIGNALS + features), "the novelty")
    require(len(reliability.partial_codes.leading) == parts, "the parts")
    require(all(0 <= share <= 1 for share in reliability.recovered_shares), "the levels")
    values = reliability.subgroups.values
    require(len(values) <= MAX_COLUMNS, "the subgroups")
    require(all(len(listed) <= MAX_LISTED for listed in values), "the subgroups")
    for held_out in reliability.calibration.values():
        require(held_out.subgroups.shape[1] == len(values), "the held-out records' subgroups")
        require(held_out.depth_right.shape[1] == max(parts - 1, 0), "the partial codes")
        require((held_out.weights > 0).all(), "the held-out records' weights")
        _indices(held_out.classes, classes, "the held-out answers", lowest=-1)


def _denials(denials: KnownDenials, columns: dict[str, str]) -> None:
    require(denials.column in columns and denials.column in Record.texts, "the denials' column")
    require((denials.keys[1:] > denials.keys[:-1]).all(), "the order of the denials")
    require(denials.cues.words.size, "the cues")
    _indices(denials.cues.scopes, _WIDEST_SCOPE + 1, "the cues' scopes", lowest=1)


def _counts(*counts: int) -> None:
    require(all(0 < count <= _MAX_COUNT for count in counts), "the constants")


def _indices(indices: Array, count: int, what: str, lowest: int = 0) -> None:
    require(not indices.size or (indices.min() >= lowest and indices.max() < count), what)


def _starts(starts: Array, rows: int, entries: int, what: str) -> None:
    """Check the row offsets of a ragged array."""
    require(len(starts) == rows + 1 and starts[0] == 0 and starts[-1] == entries, what)
    require((starts[1:] >= starts[:-1]).all(), what)
