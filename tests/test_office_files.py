"""HTML and Word files in the shapes that programs really give them."""

import pytest
from accessions import SAID, column, featurised, mail, reasons, word_file
from pages import image_of, typed

from genreconf.inputs.documents import parsing
from genreconf.inputs.documents.base import File
from genreconf.inputs.documents.reading import Reading

PAGE = (
    "<html><head><title>Unseen</title><style>p{}</style></head><body><h1>Minutes</h1><p>Present</p>"
    "<div>Apolo<b>gies</b></div><![if x]><![odd]><table><tr><td>Roof</td><td>Caf&eacute;</td></tr>"
    "</table>Signed<br>Clerk<script>a<b</script></body></html>"
)
WORDS = ["Minutes", "Present", "Apologies", "Roof", "Café", "Signed", "Clerk"]
MHTML = (
    'MIME-Version: 1.0\r\nContent-Type: multipart/related; boundary="b"\r\n\r\n--b\r\n'
    f'Content-Type: text/html; charset="us-ascii"\r\n\r\n{PAGE}\r\n--b\r\n'
    "Content-Type: image/gif\r\nContent-Location: a.gif\r\n\r\nGIF89a\r\n--b--\r\n"
).encode()


def importing(name, content, text=""):
    return word_file(text, element='<w:altChunk r:id="r0"/>', related=("aFChunk", {name: content}))


def showing(picture):
    element = '<w:p><w:r><w:drawing><a:blip r:embed="r1"/></w:drawing></w:r></w:p>'
    return word_file("", element=element, related=("image", {"unused": b"x", "scan": picture}))


def test_html_gives_separate_words_wherever_it_stands(run):
    files = {"a.html": PAGE.encode(), "a.doc": MHTML, "a.mht": MHTML, "unnamed": MHTML}
    files |= {"a.docx": importing("a.html", PAGE), "b.docx": importing("a.mht", MHTML)}
    rows = featurised(run, files | {"a.eml": mail(PAGE, subtype="html")})
    assert rows.pop("a.eml")["text"].partition("\n\n")[2].split() == WORDS
    assert {id: row["text"].split() for id, row in rows.items()} == dict.fromkeys(files, WORDS)
    assert rows["a.doc"]["_format"] == "mhtml"


def test_a_word_files_body_is_read_wherever_it_stands(run):
    files = {
        "second.docx": word_file(SAID, name="document2.xml"),
        "rtf.docx": importing("a.rtf", rb"{\rtf1\ansi thanks you\par}", "Die Köchin"),
        "docx.docx": importing("a.docx", word_file(SAID)),
        "text.docx": importing("a.txt", SAID.encode("utf-16")),
        "scan.docx": showing(image_of(typed(*["The cook thanks you"] * 9), format="PNG")),
    }
    rows = featurised(run, files)
    scan = rows.pop("scan.docx")
    assert (scan["_evidence"], scan["_format"], scan["text"][:8]) == ("ocr", "docx", "The cook")
    assert [text.split() for text in column(rows, "text").values()] == [SAID.split()] * 4


def test_what_no_library_reads_is_unsupported(run):
    files = {
        "wordperfect.doc": b"\xffWPC\x10\0\0\0\x01\x0a\0\x01" + b"dear " * 50,
        "word 2.doc": b"\xdb\xa5\x2d\0" + bytes(400) + b"dear " * 50,
        "word for dos.doc": b"\x31\xbe\0\0\0\xab" + bytes(122) + b"dear " * 50,
        "drawing.docx": showing(b"\1\0\0\0" + bytes(36) + b" EMF" + bytes(60)),
    }
    assert reasons(featurised(run, files)) == dict.fromkeys(files, "unsupported_format")


@pytest.mark.parametrize(
    ("extension", "content", "ending"),
    [
        ("eml", mail("<p>Minutes</p><p>Present</p>", subtype="html"), "\n\nMinutesPresent"),
        ("html", b"<p>Minutes</p><p>Present</p>", "Minutes\n\nPresent"),
        ("docx", importing("a.html", PAGE, "Minutes"), "Minutes"),
    ],
)
def test_earlier_models_are_given_the_text_that_they_learned_from(
    tmp_path, extension, content, ending
):
    (tmp_path / "file").write_bytes(content)
    parsed = parsing.parse(File(str(tmp_path / "file"), extension, reading=Reading(2)))
    assert parsed.text.strip().endswith(ending)
