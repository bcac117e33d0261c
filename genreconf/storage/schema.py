"""Model format 3: every kind of component, with its arrays and every constant that it answers by.

The names here are the stored ones, and never change. Fields are matched with a class's by their
order, so Python's names are free to. docs/architecture.md says how to change the format.
"""

from genreconf.coding.chain import Chain
from genreconf.coding.codebook import Codebook, Entry
from genreconf.coding.rules import Rules
from genreconf.encoder.references import References
from genreconf.encoder.runtime import Encoder
from genreconf.features.featuriser import Featuriser
from genreconf.features.kinds import Channel
from genreconf.features.measures import Scaler
from genreconf.features.spelling import Spelling
from genreconf.features.vocabulary import Vocabulary
from genreconf.learners.base import Targets
from genreconf.learners.bayes import Bayes
from genreconf.learners.forest import Forest, SideBySide
from genreconf.learners.linear import Linear
from genreconf.learners.low_rank import LowRank
from genreconf.learners.neighbours import Neighbours, Shard
from genreconf.learners.postings import Postings
from genreconf.learners.pruned_search import PrunedIndex, Unlisted
from genreconf.learners.search import CommonParts, Index
from genreconf.model.candidates import Shortlist
from genreconf.model.encoder_member import EncoderMember
from genreconf.model.ensemble import Ensemble, View
from genreconf.model.exact_matches import ExactMatches
from genreconf.model.meta_classifier import MetaClassifier
from genreconf.model.meta_features import ScoreScale
from genreconf.model.model import Model
from genreconf.model.ranker import Ranker
from genreconf.model.tie_breaker import TieBreaker
from genreconf.reliability.calibration import CalibrationSet
from genreconf.reliability.denials import Cues, KnownDenials
from genreconf.reliability.novelty import Novelty
from genreconf.reliability.partial_codes import PartialCodes
from genreconf.reliability.reliability import Reliability
from genreconf.reliability.seen_texts import SeenTexts
from genreconf.reliability.subgroups import Subgroups
from genreconf.reliability.thresholds import Bound
from genreconf.storage.codec import SCALAR, TEXTS, Component, ListOf, MapOf, Maybe, Numbers, OneOf

_FLAT_LEARNERS = "bayes linear low_rank neighbours forest side_by_side"

# fmt: off
SCHEMA = {
    "model": Component(Model, {
        "classes": ListOf(str), "ensemble": OneOf("ensemble"), "ranker": OneOf("ranker"),
        "seen_texts": Maybe(OneOf("seen_texts")), "reliability": Maybe(OneOf("reliability")),
        "parts": Maybe(str), "codebook": Maybe(OneOf("codebook")), "columns": MapOf(str, str),
        "about": MapOf(str, SCALAR), "reading": MapOf(str, str), "rules": Maybe(OneOf("rules")),
        "encoder": Maybe(OneOf("encoder_member")), "level": Maybe(str)}),
    "rules": Component(Rules, {
        "rows": Numbers("<i8", "rules"), "texts": TEXTS, "codes": TEXTS,
        "conditions": MapOf(str, TEXTS)}),
    "codebook": Component(Codebook, {"entries": MapOf(str, ListOf(OneOf("entry")))}),
    "entry": Component(Entry, {
        "title": str, "valid_from": str, "valid_to": str, "replaced_by": str}),

    # The ensemble.
    "ensemble": Component(Ensemble, {
        "views": ListOf(OneOf("view")), "class_sizes": Numbers("<i8", "classes"),
        "groupings": ListOf(Numbers("<i8", "classes")), "exact": Maybe(OneOf("exact_matches")),
        "steps": ListOf(MapOf(int, float)), "spelling": OneOf("spelling"),
        "shortlist": OneOf("shortlist"), "scale": OneOf("score_scale")}),
    "view": Component(View, {
        "featuriser": OneOf("featuriser"), "learners": ListOf(OneOf(_FLAT_LEARNERS + " chain"))}),
    "exact_matches": Component(ExactMatches, {
        "keys": Numbers("<u8", "texts"), "starts": Numbers("<i4", "starts"),
        "classes": Numbers("<i4", "pairs"), "weights": Numbers("<f4", "pairs")}),
    "shortlist": Component(Shortlist, {
        "size": int, "rank_offset": float, "first_say": float, "tied_share": float,
        "exact_merit": float}),
    "score_scale": Component(ScoreScale, {
        "temperature": float, "widest_gap": float, "least_odds": float, "least_support": float}),

    # Features.
    "spelling": Component(Spelling, {
        "replacements": ListOf(ListOf(str)), "symbols": str, "suffixes": str,
        "spaceless_scripts": ListOf(str), "silent_e_after": str, "repairs": bool,
        "umlauts": ListOf(ListOf(str)), "short_word": int, "joins_initials": bool}),
    "featuriser": Component(Featuriser, {
        "channels": ListOf(OneOf("channel")), "encoders": ListOf(OneOf("vocabulary scaler")),
        "shares": Numbers("<f8", "channels")}),
    "channel": Component(Channel, {"column": str, "feature": str, "gram_lengths": ListOf(int)}),
    "vocabulary": Component(Vocabulary, {
        "keys": Numbers("<u8", "terms"), "factors": Numbers("<f4", "terms"), "sublinear": bool}),
    "scaler": Component(Scaler, {
        "means": Numbers("<f4", "measures"), "spreads": Numbers("<f4", "measures"),
        "emphasis": Numbers("<f4", "measures"), "form": str, "words": Numbers("<u8", "words"),
        "bin_edges": ListOf(float), "widest": float}),

    # Learners.
    "postings": Component(Postings, {
        "starts": Numbers("<u4 <i8", "starts two"), "targets": Numbers("<u2 <u4", "listed"),
        "values": Numbers("|u1 <f4", "values"), "width": int}),
    "targets": Component(Targets, {
        "paths": Numbers("<u4", "classes stages"), "contests": Numbers("<u4", "targets")}),
    "bayes": Component(Bayes, {
        "weights": OneOf("postings"), "slopes": Numbers("<f4", "targets"),
        "priors": Numbers("<f4", "targets"), "smoothing": float}),
    "linear": Component(Linear, {
        "weights": OneOf("postings"), "offsets": Numbers("<f4", "targets")}),
    "low_rank": Component(LowRank, {
        "rows": Numbers("<i4", "terms"), "scales": Numbers("<f4", "terms"),
        "terms": Numbers("|i1 <f4", "points rank"), "classes": Numbers("<f4", "rank classes"),
        "offsets": Numbers("<f4", "classes")}),
    "neighbours": Component(Neighbours, {
        "shards": ListOf(OneOf("shard stored_shard")), "targets": OneOf("targets"), "count": int,
        "sharpness": int, "no_votes": float, "chain_pool": int}),
    "shard": Component(Shard, {
        "index": OneOf("index pruned_index"), "classes": Numbers("<i8", "examples"),
        "weights": Numbers("<i8", "examples"), "names": TEXTS}),
    "index": Component(Index, {
        "postings": OneOf("postings"), "copies": Numbers("<i8", "examples"),
        "common_numbers": Numbers("<i4", "terms"), "common": OneOf("common_parts")}),
    "common_parts": Component(CommonParts, {
        "starts": Numbers("<u4", "starts"), "terms": Numbers("<u4", "entries"),
        "values": Numbers("<f4", "entries"), "lengths": Numbers("|u1", "examples")}),
    "pruned_index": Component(PrunedIndex, {
        "postings": OneOf("postings"), "copies": Numbers("<i8", "examples"),
        "common_numbers": Numbers("<u2 <u4", "terms"), "unlisted": OneOf("unlisted"),
        "rivals": int, "usual_cosine": float}),
    "unlisted": Component(Unlisted, {
        "starts": Numbers("<u4 <i8", "starts"), "terms": Numbers("<u2 <u4", "entries"),
        "values": Numbers("|u1", "entries"), "lengths": Numbers("|u1", "examples")}),
    "forest": Component(Forest, {
        "roots": Numbers("<i4", "trees"), "columns": Numbers("<i4", "nodes"),
        "thresholds": Numbers("<f8", "nodes"), "lefts": Numbers("<i4", "nodes"),
        "rights": Numbers("<i4", "nodes"), "starts": Numbers("<i4", "starts"),
        "targets": Numbers("<i4", "votes"), "shares": Numbers("<f4", "votes"),
        "offsets": Numbers("<f4", "targets"), "no_votes": float, "scale": float}),
    "side_by_side": Component(SideBySide, {"learners": ListOf(OneOf("forest"))}),
    "chain": Component(Chain, {
        "learner": OneOf(_FLAT_LEARNERS), "targets": OneOf("targets"),
        "weights": Numbers("<f4", "stages"), "beam": int}),

    # The fine-tuned encoder.
    "encoder_member": Component(EncoderMember, {
        "encoder": OneOf("onnx_encoder"), "references": OneOf("references"),
        "columns": ListOf(str), "meta_classifier": Maybe(OneOf("meta_classifier")),
        "usual_similarity": float, "by_margin": bool, "sure_from": float, "most_characters": int}),
    "onnx_encoder": Component(Encoder, {
        "network": Numbers("|u1", "onnx_bytes"), "tokeniser": Numbers("|u1", "json_bytes"),
        "centre": Numbers("<f4", "dimensions")}),
    "references": Component(References, {
        "head": Numbers("|i1", "classes dimensions"),
        "centroids": Numbers("|i1", "classes dimensions"),
        "examples": Numbers("|i1", "examples dimensions"), "starts": Numbers("<i8", "starts"),
        "norm": float, "sharpness": float}),

    # From candidates to answers.
    "ranker": Component(Ranker, {
        "meta_classifier": Maybe(OneOf("meta_classifier")),
        "tie_breaker": Maybe(OneOf("tie_breaker")), "picks": bool, "by_margin": bool}),
    "meta_classifier": Component(MetaClassifier, {
        "features": ListOf(str), "means": Numbers("<f4", "features"),
        "scales": Numbers("<f4", "features"), "networks": Numbers("<f4", "networks rows units"),
        "widest": float}),
    "tie_breaker": Component(TieBreaker, {
        "pairs": Numbers("<i8", "pairs"), "recommended": Numbers("|b1", "pairs kinds"),
        "close_call": float}),
    "seen_texts": Component(SeenTexts, {
        "keys": Numbers("<u8", "entries"), "classes": Numbers("<i4", "entries"),
        "counts": Numbers("<f4", "entries"), "priors": Numbers("<f4", "entries"),
        "strength": float, "picks": bool, "by_margin": bool}),

    # Reliability.
    "reliability": Component(Reliability, {
        "target": float, "calibration": MapOf(str, OneOf("calibration_set")),
        "novelty": OneOf("novelty"), "partial_codes": OneOf("partial_codes"), "by_margin": bool,
        "bound": OneOf("bound"), "unjudged": ListOf(int), "subgroups": OneOf("subgroups"),
        "novelty_depth": int, "recovered_shares": ListOf(float)}),
    "subgroups": Component(Subgroups, {"values": ListOf(ListOf(str))}),
    "calibration_set": Component(CalibrationSet, {
        "standing": Numbers("<f8", "records"), "right": Numbers("|b1", "records"),
        "weights": Numbers("<f4", "records"), "units": Numbers("<i4", "records"),
        "classes": Numbers("<i4", "records"), "text_keys": Numbers("<u8", "records"),
        "depth_confidence": Numbers("<f4", "records depths"),
        "depth_right": Numbers("|b1", "records depths"),
        "level_score": Numbers("<f4", "records levels"),
        "level_right": Numbers("|b1", "records levels"),
        "subgroups": Numbers("|u1", "records columns")}),
    "novelty": Component(Novelty, {
        "weights": Numbers("<f8", "signs"), "cuts": Numbers("<f8", "strata"),
        "floors": Numbers("<f8", "strata signs"), "required": ListOf(str),
        "least_known_share": float, "denials": ListOf(OneOf("known_denials"))}),
    "known_denials": Component(KnownDenials, {
        "column": str, "cues": OneOf("cues"), "keys": Numbers("<u8", "denials")}),
    "cues": Component(Cues, {
        "words": Numbers("<u8", "cues words"), "scopes": Numbers("<i8", "cues")}),
    "partial_codes": Component(PartialCodes, {
        "standalone": Numbers("|b1", "parts"), "leading": Numbers("|b1", "parts")}),
    "bound": Component(Bound, {
        "risk": float, "starts": int, "cuts": int, "floor": float, "planned": bool}),
}
# fmt: on

STORED_SHARD = {"hash": str, "arrays": str, "classes": int}
"""The fields of the kind `stored_shard`, which names a `shard` that has files of its own."""
