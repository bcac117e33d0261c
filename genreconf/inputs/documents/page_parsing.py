"""Choose between a document's text layer and the analysis of its scanned pages."""

from collections.abc import Sequence

from genreconf.inputs.documents import layers, sampling
from genreconf.inputs.documents.base import File, Parsed
from genreconf.inputs.documents.pages import Page, parse_directly, text_layers
from genreconf.inputs.documents.reading import Reading
from genreconf.inputs.documents.sampled import to_json


def parse_pages(pages: Sequence[Page], opening_count: int, file: File) -> Parsed:
    """The content of the first `opening_count` pages, and leaves from all through the file."""
    first, parsed = _parse_opening(pages[:opening_count], file)
    if not (file.with_leaves and file.reading.samples_leaves) or len(pages) <= first + 1:
        return parsed
    return parsed._replace(leaves=to_json(sampling.sample(pages, first, parsed, file)))


def _parse_opening(pages: Sequence[Page], file: File) -> tuple[int, Parsed]:
    """Take the text layer where it is the document's text, and otherwise look at the pages."""
    if file.reading.version > 1 and _may_be_scanned(pages, file.reading):
        from genreconf.inputs.documents import leaves  # OpenCV is slow to import.

        return leaves.parse(pages, file)
    return 0, parse_directly(pages, file)


def _may_be_scanned(pages: Sequence[Page], reading: Reading) -> bool:
    texts = text_layers(pages, reading)
    if layers.is_ample(texts):
        return pages[0].is_picture and pages[0].is_text_hidden
    return any(
        page.is_picture or not page.text.strip() or layers.is_nonsense(page.text)
        for page in pages[: len(texts)]
    )
