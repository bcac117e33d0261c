"""Models of formats 1 and 2, as format 3. No other code knows of the older formats.

Format 3 only adds fields to format 2. They get the values under which a model answers as it did.

Format 1 left its constants in the code, so their values are recorded here. It kept one set of
held-out answers, with nothing to tell seen texts from new ones, so that set serves both.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

Tree = dict[str, Any]

# For each kind of component, the fields that format 3 added.
_ADDED_IN_3: dict[str, Tree] = {
    "spelling": {"umlauts": [], "short_word": 0, "joins_initials": False},
    "novelty": {"denials": []},
    "bound": {"planned": False},
    "model": {"level": None},
    "reliability": {
        "subgroups": {"kind": "subgroups", "values": []},
        "novelty_depth": 0,
        "recovered_shares": [],
    },
}

_SHARES = {"words": 1.0, "pairs": 1.0, "chars": 6.0, "style": 1.0, "image": 1.0}
_SPELLING = {
    "replacements": [],
    "symbols": "&%",
    "suffixes": "+#",
    "spaceless_scripts": [
        *("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANM")
    ],
    "silent_e_after": "",
    "repairs": False,
}
_SHORTLIST = {
    "size": 10,
    "rank_offset": 2.0,
    "first_say": 2.0,
    "tied_share": 0.1,
    "exact_merit": 100.0,
}
_SCALE = {"temperature": 2.0, "widest_gap": 50.0, "least_odds": 1e-3, "least_support": 0.01}
_BOUND = {"risk": 0.05, "starts": 8, "cuts": 1000, "floor": 0.5}
_REFUSED_SHARE = 0.06

# For each type of format 1: its kind in format 2, and the fields that it gains.
_KINDS: dict[str, tuple[str, Tree]] = {
    "Bayes": ("bayes", {}),
    "Linear": ("linear", {}),
    "LowRank": ("low_rank", {}),
    "Neighbours": ("neighbours", {"sharpness": 4, "no_votes": 0.02, "chain_pool": 3}),
    "Forest": ("forest", {"no_votes": 0.01, "scale": 2.0}),
    "SideBySide": ("side_by_side", {}),
    "Chain": ("chain", {"beam": 32}),
    "Postings": ("postings", {}),
    "Targets": ("targets", {}),
    "Shard": ("shard", {}),
    "View": ("view", {}),
    "Vocabulary": ("vocabulary", {}),
    "Scaler": ("scaler", {"bin_edges": [-0.8, -0.25, 0.25, 0.8], "widest": 3.0}),
    "ExactMatches": ("exact_matches", {}),
    "Arbiter": ("tie_breaker", {"close_call": 0.8}),
    "Codebook": ("codebook", {}),
    "Entry": ("entry", {}),
}


def migrate(content: Tree, version: int) -> Tree:
    """The tree of a model or a shard of any version, as one of the latest."""
    if version < 2:
        is_model = content["type"] == "Model"
        content = _convert(content, len(content["fields"]["classes"]) if is_model else 0)
    if version < 3:
        content = _with_added_fields(content)
    return content


def _with_added_fields(node: Any) -> Any:
    """A node of format 2, as format 3."""
    if isinstance(node, list):
        return [_with_added_fields(item) for item in node]
    if not isinstance(node, dict):
        return node
    fields = {name: _with_added_fields(item) for name, item in node.items()}
    if node["kind"] == "reliability":
        levels = _levels_among_depths(fields["partial_codes"])
        for _, held_out in fields["calibration"]:
            held_out["level_score"] = held_out["depth_confidence"][:, :levels].copy()
            held_out["level_right"] = held_out["depth_right"][:, :levels].copy()
            held_out["subgroups"] = np.zeros((len(held_out["right"]), 0), np.uint8)
    return fields | _ADDED_IN_3.get(node["kind"], {})


def _levels_among_depths(partial_codes: Tree) -> int:
    """How many of the first partial codes are sure to be levels. A facet may come at any depth."""
    if not partial_codes["standalone"][1:].any():
        return len(partial_codes["standalone"])
    return 0 if partial_codes["leading"][1:].any() else 1


def _convert(node: Any, classes: int) -> Any:
    """A node of format 1, as format 2."""
    if isinstance(node, list):
        return [_convert(item, classes) for item in node]
    if not isinstance(node, dict):
        return node
    if "type" not in node:
        return _convert(node["items"] if "items" in node else node["strings"], classes)
    fields = {name: _convert(item, classes) for name, item in node["fields"].items()}
    match node["type"]:
        case "Model":
            return _model(fields)
        case "Classifier" | "Judge" | "Meta" | "HeldOut" | "Thresholds":
            return fields  # `_model` rearranges these.
        case "Featuriser":
            return {"kind": "featuriser", "shares": _shares(fields["channels"])} | fields
        case "Channel":
            named = {"column": fields["column"], "feature": fields["kind"]}
            return {"kind": "channel", "gram_lengths": [3, 5]} | named
        case "Index":
            names = "starts", "terms", "values", "lengths"
            common = {name: fields.pop(f"common_{name}") for name in names}
            return {"kind": "index", "common": {"kind": "common_parts"} | common} | fields
        case "StoredShard":
            return {"kind": "stored_shard", "classes": classes} | fields
        case "LowRank":
            fields["scales"] = np.ones(len(fields["rows"]), np.float32)
        case "Forest" if not len(fields["starts"]):
            fields["starts"] = np.zeros(1, np.int32)
    kind, gained = _KINDS[node["type"]]
    return {"kind": kind} | fields | gained


def _model(fields: Tree) -> Tree:
    ensemble, judge = fields.pop("classifier"), fields.pop("judge")
    ensemble["class_sizes"] = ensemble.pop("sizes")
    ensemble["spelling"] = {"kind": "spelling"} | _SPELLING
    ensemble["shortlist"] = {"kind": "shortlist"} | _SHORTLIST
    ensemble["scale"] = {"kind": "score_scale"} | _SCALE
    meta, names = judge["meta"], list(_feature_names(ensemble))
    if meta:
        meta |= {"kind": "meta_classifier", "features": names, "widest": 6.0}
    ranker = {"meta_classifier": meta, "tie_breaker": judge["arbiter"]}
    ranker |= {"picks": judge["picks"], "by_margin": judge["by_margin"]}
    reliability = (
        _reliability(judge, ensemble, len(names) if meta else 0) if judge["held_out"] else None
    )
    return fields | {
        "kind": "model",
        "ensemble": {"kind": "ensemble"} | ensemble,
        "ranker": {"kind": "ranker"} | ranker,
        "seen_texts": None,
        "reliability": reliability,
        "reading": [],
        "rules": None,
        "encoder": None,
    }


def _shares(channels: list[Tree]) -> Any:
    content = [channel for channel in channels if channel["feature"] != "category"]
    per_field = sum(_SHARES[channel["feature"]] for channel in content) / len(
        {channel["column"] for channel in content}
    )
    shares = np.array([_SHARES.get(channel["feature"], 0.15 * per_field) for channel in channels])
    return shares / shares.sum()


def _feature_names(ensemble: Tree) -> Iterator[str]:
    """The meta-features in the order that format 1 took for granted."""
    yield "class_size"
    learners = [learner for view in ensemble["views"] for learner in view["learners"]]
    for number, learner in enumerate(learners):
        names = ["lead", "odds", "log_odds", "score"]
        if learner.get("learner", learner)["kind"] == "neighbours":
            names += ["similarity", "similarity_gap"]
        names += [f"support{group}" for group in range(len(ensemble["groupings"]))]
        yield from (f"member{number}.{name}" for name in names)
    if ensemble["exact"]:
        yield from ("exact.weight", "exact.share", "exact.found")
    for number, view in enumerate(ensemble["views"]):
        channels = [
            channel
            for channel in view["featuriser"]["channels"]
            if channel["feature"] != "category"
        ]
        yield f"view{number}.terms"
        yield from (f"view{number}.known{index}" for index in range(len(channels)))


def _reliability(judge: Tree, ensemble: Tree, features: int) -> Tree:
    """Format 1 judged novelty by confidence alone, and began partial codes at the first part."""
    held_out, parts = judge["held_out"], len(judge["leading"])
    confidence, records = held_out["confidence"], len(held_out["right"])
    cutoff = np.quantile(confidence, _REFUSED_SHARE, method="lower") if records else 0.0
    log_odds = np.log((clipped := np.clip(cutoff, 1e-6, 1 - 1e-6)) / (1 - clipped))
    is_familiar = confidence >= cutoff
    calibration = {
        "kind": "calibration_set",
        "standing": confidence * is_familiar,
        "right": held_out["right"],
        "weights": np.ones(records, np.float32),
        "units": np.arange(records, dtype=np.int32),
        "classes": np.full(records, -1, np.int32),
        "text_keys": np.zeros(records, np.uint64),
        "depth_confidence": held_out["rung_confidence"] * is_familiar[:, None],
        "depth_right": held_out["rung_right"],
    }
    channels = [channel for view in ensemble["views"] for channel in view["featuriser"]["channels"]]
    reads_text = any(channel["column"].startswith("text") for channel in channels)
    novelty = {
        "weights": np.append(1.0, np.zeros(1 + features)),
        "cuts": np.full(4, log_odds - 1e-9),
        "floors": np.full((4, 2 + features), -1e30),
    }
    partial_codes = {"standalone": judge["leading"], "leading": np.arange(parts) == 0}
    return {
        "kind": "reliability",
        "target": judge["thresholds"]["target"],
        "calibration": [
            [name, calibration] for name in (["new"] if reads_text else ["new", "image"])
        ],
        "novelty": {"kind": "novelty", "required": [], "least_known_share": 0.15} | novelty,
        "partial_codes": {"kind": "partial_codes"} | partial_codes,
        "by_margin": judge["by_margin"] or not judge["meta"],
        "bound": {"kind": "bound"} | _BOUND,
        "unjudged": [],
    }
