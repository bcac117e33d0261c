"""Which features and learners suit the records."""

from typing import NamedTuple

from genreconf.batches import roles_of
from genreconf.errors import UserError
from genreconf.features.kinds import Channel
from genreconf.learners import ridge
from genreconf.settings import Settings
from genreconf.training.statistics import DatasetStats

SHORT_TEXT = 250  # Bytes. A field that is this short on average gets character n-grams.
SCAN_TEXT = 400  # Bytes. OCR reads about 250 letters of a page.

_MEASURED = ("style", "image")


class ViewPlan(NamedTuple):
    """Some channels under one weighting, and the learners to fit to them."""

    channels: tuple[Channel, ...]
    weighting: str
    learners: tuple[str, ...]


def is_short(stats: DatasetStats, column: str) -> bool:
    """Whether a field holds short answers rather than documents."""
    return (
        not stats.filled["image"]
        and stats.typical_bytes[column] <= SHORT_TEXT * stats.filled[column]
    )


def _are_scans(stats: DatasetStats) -> bool:
    """Whether the records are pages with about as little text as OCR takes."""
    texts = stats.filled["text0"]
    return bool(stats.filled["image"]) and 0 < stats.typical_bytes["text0"] <= SCAN_TEXT * texts


def choose_views(settings: Settings, stats: DatasetStats) -> tuple[ViewPlan, ...]:
    """One view for a single learner, and several for `auto`."""
    texts = roles_of(stats.schema, "text")
    has_images, has_texts = stats.filled["image"], max(stats.filled[name] for name in texts)
    named = list(dict.fromkeys(settings.features.split("+"))) if settings.features else []
    if "image" in named and not has_images:
        raise UserError("--features image needs PDFs or page images, and the input has none.")
    if set(named) - {"image"} and not has_texts:
        raise UserError("The documents have no text. Use --features image, or run OCR on them.")

    def channels(short: list[str], long: list[str]) -> tuple[Channel, ...]:
        own = [
            Channel(column, kind)
            for column in texts
            for kind in (short if is_short(stats, column) else long)
            if kind != "image"
        ]
        if "image" in long:
            own.append(Channel("image", "image"))
        return *own, *(Channel(name, "category") for name in roles_of(stats.schema, "category"))

    terms = [kind for kind in named if kind not in _MEASURED]
    everything = terms or ["words", "pairs", "chars"]
    if settings.learner != "auto":
        long = named or ["image" if 2 * has_texts < has_images else "words"]
        return (
            ViewPlan(channels(named or everything, long), settings.weighting, (settings.learner,)),
        )

    if not named and _are_scans(stats):
        # OCR gives a few lines with misread letters: too little for style, and best seen as grams.
        fitted = "ridge" if len(stats.sizes) <= ridge.MOST_CLASSES else "linear"
        return (
            ViewPlan(channels([], ["words", "chars"]), settings.weighting, (fitted, "neighbours")),
            ViewPlan(channels([], ["image"]), settings.weighting, (fitted,)),
        )
    views = []
    if terms or (has_texts and not named):
        whole = channels(everything, terms or ["words"])
        if all(is_short(stats, column) for column in texts):
            # In short answers the commonest words often settle a subclass, and idf would mute them.
            views.append(ViewPlan(whole, "mild", ("low_rank",)))
        coarse = [kind for kind in everything if kind != "chars"] or everything
        views.append(ViewPlan(channels(coarse, coarse), settings.weighting, ("linear",)))
        views.append(ViewPlan(whole, settings.weighting, ("bayes", "neighbours")))
    measured = [kind for kind in named if kind in _MEASURED]
    if has_images and not named:
        measured = list(_MEASURED) if has_texts else ["image"]
    elif not named and not any(is_short(stats, column) for column in texts):
        views.append(ViewPlan(channels([], ["style"]), settings.weighting, ("linear",)))
    for kind in measured:
        views.append(
            ViewPlan(channels([kind], [kind]), settings.weighting, ("linear", "neighbours"))
        )
        views.append(ViewPlan(channels([kind], [kind]), settings.weighting, ("forest",)))
    return tuple(views)
