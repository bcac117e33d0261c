"""Made-up documents of three genres, and the files that they come in."""

import io
import random
import zipfile
import zlib
from pathlib import Path

import pypdfium2
from matplotlib import font_manager, rc_context
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont

WORDS = {
    "letter": "dear thank you for your kind note we hope that this will reach sincerely",
    "slides": "agenda goals roadmap summary questions overview next steps results",
    "form": "name address date signature tick box number postcode applicant office",
}


def write_pdf(path, genre, seed):
    draw, words = random.Random(seed), WORDS[genre].split()
    figure = Figure(figsize=(10, 6) if genre == "slides" else (8.3, 11.7))
    lines, size, length = {"letter": (24, 11, 13), "slides": (5, 26, 4), "form": (10, 11, 2)}[genre]
    for line in range(lines + draw.randrange(3)):
        height = 0.88 - line * 0.6 / lines
        text = " ".join(draw.choices(words, k=length - draw.randrange(2)))
        figure.text(0.1, height, text, fontsize=size, family="Helvetica", weight="medium")
        if genre == "form":
            figure.add_axes((0.45, height - 0.01, 0.4, 0.035), xticks=[], yticks=[])
    path.parent.mkdir(parents=True, exist_ok=True)
    with rc_context({"pdf.use14corefonts": True}):
        figure.savefig(path, format="pdf")
    return path


def scan(path, dots=150):
    return pypdfium2.PdfDocument(path)[0].render(dots / 72, grayscale=True).to_pil()


def typed(*lines, size=22):
    """A sheet of A4 at 120 dots to the inch, with these lines on it."""
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), size)
    sheet = Image.new("L", (992, 1400), 255)
    for number, line in enumerate(lines):
        ImageDraw.Draw(sheet).text((110, 150 + 2 * size * number), line, 0, font)
    return sheet


def pdf_of(*pages, catalog=b"", annotation=b""):
    """A PDF written out by hand. A page is a picture or None, and then its lines of text.

    An annotation is object 4, and stands on every page.
    """
    objects = [b"", b"", b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>"]
    objects.append(annotation or b"null")

    def stream(entries, data):
        objects.append(b"<< %b /Length %d >>\nstream\n%b\nendstream" % (entries, len(data), data))
        return len(objects)

    kids = []
    for picture, *lines in pages:
        drawn, images = b"", b""
        if picture:
            entries = b"/Subtype /Image /Width %d /Height %d /BitsPerComponent 8" % picture.size
            entries += b" /ColorSpace /DeviceGray /Filter /FlateDecode"
            images = b"/I %d 0 R" % stream(entries, zlib.compress(picture.tobytes(), 1))
            drawn = b"q 595 0 0 840 0 0 cm /I Do Q "
        shown = b"".join(b"(%b) ' " % line.encode("latin-1") for line in lines)
        content = stream(b"", drawn + b"BT /F 10 Tf 13 TL 40 830 Td %b ET" % shown)
        objects.append(
            b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 840] /Contents %d 0 R /Annots [%b] "
            b"/Resources << /Font << /F 3 0 R >> /XObject << %b >> >> >>"
            % (content, b"4 0 R" if annotation else b"", images)
        )
        kids.append(b"%d 0 R" % len(objects))
    objects[0] = b"<< /Type /Catalog /Pages 2 0 R %b >>" % catalog
    objects[1] = b"<< /Type /Pages /Kids [%b] /Count %d >>" % (b" ".join(kids), len(kids))
    data, table = b"%PDF-1.7\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, body in enumerate(objects, start=1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    trailer = b"trailer\n<< /Size %d /Root 1 0 R >>\nstartxref\n%d\n" % (
        len(objects) + 1,
        len(data),
    )
    return data + table + trailer + b"%%EOF\n"


def image_of(first, *others, format="TIFF", **options):
    stored = io.BytesIO()
    more = {"save_all": True, "append_images": others} if others else {}
    first.save(stored, format, **more, **options)
    return stored.getvalue()


def zip_of(members, method=zipfile.ZIP_DEFLATED):
    stored = io.BytesIO()
    with zipfile.ZipFile(stored, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stored.getvalue()


def write_files(folder, files):
    for name, content in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(content)
