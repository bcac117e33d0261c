"""Which features and learners suit the records."""

from collections.abc import Sequence
from typing import NamedTuple

from genreconf.errors import UserError
from genreconf.features.kinds import Channel
from genreconf.learners import ridge
from genreconf.records import Record
from genreconf.settings import Settings
from genreconf.training.statistics import DatasetStats

SHORT_TEXT = 250  # Bytes. A field that is this short on average gets character n-grams.
SCAN_TEXT = 400  # Bytes. OCR reads about 250 letters of a page.
FEW_TEXTS = 5000  # More long texts than this need neither style nor their rarest word pairs.

_SHORT_KINDS = ("words", "pairs", "chars")
_MEASURED = ("style", "image")


class ViewPlan(NamedTuple):
    """Some channels under one weighting, and the learners to fit to them.

    Attributes:
        least_pair_frequency: A word pair is learned only if this many records have it.
    """

    channels: tuple[Channel, ...]
    weighting: str
    learners: tuple[str, ...]
    least_pair_frequency: int = 1


def is_short(stats: DatasetStats, column: str) -> bool:
    """Whether a field holds short answers rather than documents."""
    return (
        not stats.filled[Record.image.name]
        and stats.typical_bytes[column] <= SHORT_TEXT * stats.filled[column]
    )


def _are_scans(stats: DatasetStats) -> bool:
    """Whether the records are pages with about as little text as OCR takes."""
    texts = stats.filled[Record.text.name]
    return (
        bool(stats.filled[Record.image.name])
        and 0 < stats.typical_bytes[Record.text.name] <= SCAN_TEXT * texts
    )


def _are_few_long_texts(stats: DatasetStats, texts: list[str]) -> bool:
    return stats.records <= FEW_TEXTS and not any(is_short(stats, column) for column in texts)


def choose_views(settings: Settings, stats: DatasetStats) -> tuple[ViewPlan, ...]:
    """One view for a single learner, and several for `auto`."""
    texts = Record.texts.among(stats.schema.names)
    has_images, has_texts = (
        stats.filled[Record.image.name],
        max(stats.filled[name] for name in texts),
    )
    requested = list(dict.fromkeys(settings.features.split("+"))) if settings.features else []
    if "image" in requested and not has_images:
        raise UserError("--features image needs PDFs or page images, and the input has none.")
    if set(requested) - {"image"} and not has_texts:
        raise UserError("The documents have no text. Use --features image, or run OCR on them.")

    if settings.learner != "auto":
        long = requested or ["image" if 2 * has_texts < has_images else "words"]
        channels = _channels(stats, texts, requested or _SHORT_KINDS, long)
        return (ViewPlan(channels, settings.weighting, (settings.learner,)),)

    if not requested and _are_scans(stats):
        # OCR gives a few lines with misread letters: too little for style, and best seen as grams.
        learner = "ridge" if len(stats.sizes) <= ridge.MOST_CLASSES else "linear"
        grams = _channels(stats, texts, [], ["words", "chars"])
        return (
            ViewPlan(grams, settings.weighting, (learner, "neighbours")),
            ViewPlan(_channels(stats, texts, [], ["image"]), settings.weighting, (learner,)),
            ViewPlan((Channel(Record.image.name, "image"),), settings.weighting, ("centroids",)),
        )
    views = []
    terms = [kind for kind in requested if kind not in _MEASURED]
    if terms or (has_texts and not requested):
        for columns in _field_groups(stats, texts):
            views += _term_views(stats, columns, terms, settings.weighting)
    measured = [kind for kind in requested if kind in _MEASURED]
    if has_images and not requested:
        measured = list(_MEASURED) if has_texts else ["image"]
    elif not requested and _are_few_long_texts(stats, texts):
        style = _channels(stats, texts, [], ["style"])
        views.append(ViewPlan(style, settings.weighting, ("linear",)))
    for kind in measured:
        channels = _channels(stats, texts, [kind], [kind])
        views.append(ViewPlan(channels, settings.weighting, ("linear", "neighbours")))
        views.append(ViewPlan(channels, settings.weighting, ("forest",)))
    return tuple(views)


def _field_groups(stats: DatasetStats, texts: list[str]) -> list[list[str]]:
    """The fields that share members: the first alone, all short ones, and the other long ones.

    In a shared vector, an uninformative field drowns the others. With separate members, the
    meta-classifier learns what each field is worth. Short fields often complete one another, as a
    job title and an industry do, so they are also read together.
    """
    first, *others = [column for column in texts if stats.filled[column]] or texts
    short = [column for column in (first, *others) if is_short(stats, column)]
    long = [column for column in others if column not in short]
    return [[first], *(group for group in (short, long) if group and group != [first])]


def _term_views(
    stats: DatasetStats, columns: list[str], requested: Sequence[str], weighting: str
) -> list[ViewPlan]:
    kinds = requested or _SHORT_KINDS
    coarse = [kind for kind in kinds if kind != "chars"] or kinds
    all_channels = _channels(stats, columns, kinds, requested or ["words"])
    linear = ViewPlan(_channels(stats, columns, coarse, coarse), weighting, ("linear",))
    others = ViewPlan(all_channels, weighting, ("bayes", "neighbours"))
    if is_short(stats, columns[0]):
        # In short answers the commonest words often settle a subclass, and idf would mute them.
        return [ViewPlan(all_channels, "mild", ("low_rank",)), linear, others]
    if stats.records > FEW_TEXTS:
        # Most pairs of long texts occur in one record, so this saves much memory and time.
        linear = linear._replace(least_pair_frequency=2)
    return [linear, others]


def _channels(
    stats: DatasetStats, columns: list[str], short: Sequence[str], long: Sequence[str]
) -> tuple[Channel, ...]:
    """The channels of the `short` or `long` kinds for each text field, and one per category."""
    channels = [
        Channel(column, kind)
        for column in columns
        for kind in (short if is_short(stats, column) else long)
        if kind != "image"
    ]
    if "image" in long:
        channels.append(Channel(Record.image.name, "image"))
    categories = Record.categories.among(stats.schema.names)
    return *channels, *(Channel(name, "category") for name in categories)
