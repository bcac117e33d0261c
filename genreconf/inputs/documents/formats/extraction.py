"""The text of a document, by Kreuzberg."""

from typing import Any

from genreconf.inputs.documents.base import File, Parsed, opening

_OPTIONS: dict[str, Any] = {
    "use_cache": False,
    "enable_quality_processing": False,
    "disable_ocr": True,
    "html_options": {"strip_tags": ["a", "b", "strong", "i", "em", "img", "svg"]},  # No Markdown.
}


def extract(data: bytes, mime_type: str, file: File) -> Parsed:
    """The text, and the number of pages or slides if the document states it."""
    import kreuzberg

    try:
        result = kreuzberg.extract_bytes_sync(
            data, mime_type, kreuzberg.ExtractionConfig(**_OPTIONS)
        )
    except kreuzberg.ValidationError:
        return Parsed(reason="unsupported_format")
    except (kreuzberg.KreuzbergError, RuntimeError):
        return Parsed(reason="damaged_file")
    stated = result.metadata.get("page_count") or result.metadata.get("slide_count")
    pages = stated if isinstance(stated, int) and 0 < stated < 2**31 else None
    return Parsed(opening(result.content, file.reading), evidence="text", pages=pages)
