"""The headings under which `--help` lists the options."""

from collections.abc import Iterator, Sequence

from genreconf.settings import OPTIONS

_BY_PURPOSE = {
    "columns and files": "id label text category keep predicted classifier count encoding",
    "documents": "ocr sort_into",
    "codes": "codebook codebook_columns parts level index rules date",
    "the target": "target_accuracy by weight group reliability",
    "a new edition of the codes": "crosswalk crosswalk_columns old_edition new_edition",
    "further output": "out explain doubts examples",
    "cross-validation": "folds samples sample_size",
    "learners": "encoder learner features weighting neighbours hierarchy order seed",
}


def option_groups(common: Sequence[str]) -> Iterator[tuple[str, Sequence[str]]]:
    """Each heading with its options. A command's `common` ones come first, and none comes twice."""
    groups = {heading: names.split() for heading, names in _BY_PURPOSE.items()}
    listed: set[str] = set()
    for heading, names in {"common options": common, **groups, "running": list(OPTIONS)}.items():
        yield heading, [name for name in names if name not in listed]
        listed.update(names)
