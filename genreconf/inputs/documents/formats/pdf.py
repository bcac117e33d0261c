"""PDFs, by PDFium."""

import ctypes
import mmap
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from itertools import islice
from pathlib import Path

import pypdfium2 as pdfium
from PIL import Image
from pypdfium2 import raw

from genreconf.inputs.documents.base import File, Parsed
from genreconf.inputs.documents.page_parsing import parse_pages

_START, _END = b"%PDF", b"%%EOF"
_TAIL = 1 << 16  # Bytes. A file whose end mark is this near its end is whole.
_PICTURE_SHARE = 0.4  # A page is a picture if images cover this much of it.
_OBJECTS_SEEN = 40  # A scan is among the first things drawn on its page.
_FIELD_LETTERS = 8192
_TYPED_FIELDS = (raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX)


def recognises(file: File, head: bytes) -> bool:
    """Readers allow some bytes before the mark, but a text may also mention it."""
    return head.startswith(_START) or (file.extension == "pdf" and _START in head[:1024])


def parse(file: File) -> Parsed:
    """What its pages say and show."""
    source = _whole(file.path)
    if source is None:
        return Parsed(reason="damaged_file", format="pdf")
    try:
        with closing(pdfium.PdfDocument(source)) as document:
            if file.reading.version > 1 and document.get_formtype() != raw.FORMTYPE_NONE:
                document.init_forms()
                raw.FPDF_RemoveFormFieldHighlight(document.formenv)  # Paper has none.
            pages = [_Page(document, number) for number in range(len(document))]
            parsed = parse_pages(pages, file.reading.pages, file)
            parsed = parsed._replace(format="pdf", pages=len(pages))
            return parsed._replace(caution="wrapper") if _is_wrapper(document, pages) else parsed
    except pdfium.PdfiumError as error:
        locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        return Parsed(reason="locked_file" if locked else "damaged_file", format="pdf")


def _whole(path: str) -> Path | bytes | None:
    """The file without any padding. None if it is cut short: PDFium would return part of it."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = data.rfind(_END)
        if end >= max(len(data) - _TAIL, 0):
            return Path(path)
        return data[: end + len(_END)] if end >= 0 and data.find(b" obj", end) < 0 else None


def _is_wrapper(document: pdfium.PdfDocument, pages: list["_Page"]) -> bool:
    """Whether its page only stands in for a form that Acrobat builds, or for attached files."""
    if len(pages) != 1:
        return False
    if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
        return True
    if pages[0].text.lstrip().lower().startswith("please wait"):
        return True
    attached = (
        document.get_attachment(at).get_name() for at in range(document.count_attachments())
    )
    # Invoices carry their data as XML, and Distiller attaches its settings.
    return any(not name.lower().endswith((".xml", ".joboptions")) for name in attached)


class _Page:
    """A page, which is loaded when it is first needed and closed with its document."""

    def __init__(self, document: pdfium.PdfDocument, number: int) -> None:
        self._document, self._number = document, number

    @cached_property
    def _page(self) -> pdfium.PdfPage:
        return self._document[self._number]

    @cached_property
    def text(self) -> str:
        rotation = self._page.get_rotation()
        self._page.set_rotation(0)  # The order of the text would depend on it.
        with closing(self._page.get_textpage()) as layer:
            text = layer.get_text_range()
        self._page.set_rotation(rotation)
        return "\n".join([text, *self._filled_in()])

    @property
    def aspect(self) -> float:
        width, height = self._page.get_size()
        return round(float(width / max(height, 1)), 3)

    @cached_property
    def is_picture(self) -> bool:
        covered = 0.0
        for drawn in islice(self._page.get_objects(), _OBJECTS_SEEN):
            if drawn.type == raw.FPDF_PAGEOBJ_IMAGE:
                left, bottom, right, top = drawn.get_bounds()
                covered += (right - left) * (top - bottom)
        width, height = self._page.get_size()
        return bool(covered >= _PICTURE_SHARE * width * height)

    @property
    def is_text_hidden(self) -> bool:
        first = next(self._page.get_objects([raw.FPDF_PAGEOBJ_TEXT]), None)
        mode = raw.FPDFTextObj_GetTextRenderMode(first) if first else None
        return mode in (None, raw.FPDF_TEXTRENDERMODE_INVISIBLE)

    def render(self, side: int, bare: bool = False) -> Image.Image:
        bare = bare and self.is_picture
        stamps = list(self._page.get_objects([raw.FPDF_PAGEOBJ_TEXT])) if bare else []
        for stamp in stamps:
            raw.FPDFPageObj_SetIsActive(stamp, False)
        scale = side / max(*self._page.get_size(), 1)
        picture = self._page.render(scale, grayscale=True, draw_annots=not bare).to_pil()
        for stamp in stamps:
            raw.FPDFPageObj_SetIsActive(stamp, True)
        return picture

    def _filled_in(self) -> Iterator[str]:
        """What was typed into the page's fields."""
        form = self._document.formenv
        letters = (ctypes.c_ushort * _FIELD_LETTERS)()
        for number in range(raw.FPDFPage_GetAnnotCount(self._page) if form else 0):
            field = raw.FPDFPage_GetAnnot(self._page, number)
            size = raw.FPDFAnnot_GetFormFieldValue(form, field, letters, ctypes.sizeof(letters))
            is_typed = raw.FPDFAnnot_GetFormFieldType(form, field) in _TYPED_FIELDS
            raw.FPDFPage_CloseAnnot(field)
            if is_typed and 2 < size <= ctypes.sizeof(letters):  # Two bytes end the value.
                yield bytes(letters)[: size - 2].decode("utf-16-le", "replace")
