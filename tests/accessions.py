"""Files of every kind that an archivist gets, and ways to see what became of them."""

import hashlib
import zipfile
from email.message import EmailMessage
from pathlib import Path

from pages import WORDS, pdf_of, write_files, zip_of
from support import read_rows

from genreconf.cli import main
from genreconf.inputs.documents import parsing
from genreconf.inputs.documents.base import File

SAID = "Die Köchin thanks you"
LETTER, FORM = WORDS["letter"].encode(), WORDS["form"].encode()

_OOXML = "http://schemas.openxmlformats.org"
_ODF = "urn:oasis:names:tc:opendocument:xmlns"


def open_document(kind, body):
    content = (
        f'<office:document-content xmlns:office="{_ODF}:office:1.0" xmlns:text="{_ODF}:text:1.0" '
        f'xmlns:draw="{_ODF}:drawing:1.0"><office:body><office:{kind}>{body}</office:{kind}>'
        "</office:body></office:document-content>"
    )
    parts = {"mimetype": f"application/vnd.oasis.opendocument.{kind}", "content.xml": content}
    return zip_of(parts, zipfile.ZIP_STORED)


def relationships(kind, targets):
    links = "".join(
        f'<Relationship Id="r{number}" Type="{_OOXML}/officeDocument/2006/relationships/{kind}" '
        f'Target="{target}"/>'
        for number, target in enumerate(targets)
    )
    return f'<Relationships xmlns="{_OOXML}/package/2006/relationships">{links}</Relationships>'


def word_file(text, name="document.xml", element="", related=("image", {})):
    """After its text the body has `element`, which may refer to the `related` parts as r0, r1..."""
    body = f"<w:body><w:p><w:r><w:t>{text}</w:t></w:r></w:p>{element}</w:body>"
    document = (
        f'<w:document xmlns:w="{_OOXML}/wordprocessingml/2006/main" xmlns:a="a" '
        f'xmlns:r="{_OOXML}/officeDocument/2006/relationships">{body}</w:document>'
    )
    parts = {
        "[Content_Types].xml": "<Types/>",
        "_rels/.rels": relationships("officeDocument", [f"/word/{name}"]),
        f"word/{name}": document,
        f"word/_rels/{name}.rels": relationships(*related),
    }
    return zip_of(parts | {f"word/{target}": content for target, content in related[1].items()})


def presentation(text):
    slide = (
        f'<p:sld xmlns:p="{_OOXML}/presentationml/2006/main" '
        f'xmlns:a="{_OOXML}/drawingml/2006/main">'
        f"<p:cSld><p:spTree><p:sp><p:txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody>"
        "</p:sp></p:spTree></p:cSld></p:sld>"
    )
    links = relationships("slide", ["slides/slide1.xml"])
    parts = {"[Content_Types].xml": "<Types/>", "_rels/.rels": "<Relationships/>"}
    parts |= {"ppt/presentation.xml": "<presentation/>", "ppt/slides/slide1.xml": slide}
    return zip_of(parts | {"ppt/_rels/presentation.xml.rels": links})


def mail(text, attachments=(), subtype="plain"):
    message = EmailMessage()
    message["From"], message["Subject"] = "clerk@example.org", "Note"
    message["Date"] = "Mon, 05 Mar 2001 10:00:00 +0100"
    message.set_content(text, subtype, charset="latin-1", cte="base64")
    for name, content in attachments:
        message.add_attachment(content, "application", "octet-stream", filename=name)
    return bytes(message)


def mailbox_of(*messages):
    return b"".join(b"From clerk Mon Mar  5 10:00:00 2001\n%b\n" % each for each in messages)


TEXTS = {
    "docx": word_file(SAID),
    "pptx": presentation(SAID),
    "odt": open_document("text", f"<text:p>{SAID}</text:p>"),
    "odp": open_document("presentation", f"<draw:page><text:p>{SAID}</text:p></draw:page>"),
    "rtf": rb"{\rtf1\ansi Die K\'f6chin {\b thanks} you\par}",
    "html": f'<html><meta charset="windows-1252"><script>x</script><p>{SAID}'.encode("cp1252"),
    "eml": mail(SAID),
    "md": f"# {SAID}".encode(),
    "pdf": pdf_of([None, "Die Kchin thanks you"]),
}


def parse(folder, content, extension=""):
    (folder / "file").write_bytes(content)
    return parsing.parse(File(str(folder / "file"), extension))


def featurised(run, files, *options):
    write_files("in", files)
    run("featurise", "in", "--out", "parsed", *options)
    return {row["id"]: row for row in read_rows("parsed/records.parquet")}


def reasons(rows):
    return {id: row["_rejected"] for id, row in rows.items()}


def tree(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def train_genres(folder):
    """A model of two genres, one of which has an awkward name."""
    table = [f"{LETTER.decode()} {n},letter" for n in range(5)]
    table += [f"{FORM.decode()} {n},../form" for n in range(5)]
    (folder / "train.csv").write_text("\n".join(["text,label", *table]))
    options = "--model", str(folder / "model"), "--learner", "bayes", "--reliability", "none"
    assert not main(["train", str(folder / "train.csv"), *options])
    return folder / "model"


def sort_files(run, model, files, *options, source="in"):
    """The predictions by id, once it is checked that each row's copy exists with its checksum."""
    write_files("in", files)
    run(
        "predict", source, "--model", model, "--out", "o.parquet", "--sort-into", "sorted", *options
    )
    rows = read_rows("o.parquet")
    for row in rows:
        copy = Path("sorted", row["filed_as"]).read_bytes()
        assert (hashlib.sha256(copy).hexdigest(), len(copy)) == (row["sha256"], row["bytes"])
    return {row["id"]: row for row in rows}


def column(rows, name):
    return {id: row[name] for id, row in rows.items()}
