"""Mail, mailboxes, ZIP archives, packages and bags: which documents they hold."""

import datetime
import email
import email.policy
import io
import mailbox
import os
import struct
import tracemalloc
import zipfile
import zlib
from pathlib import Path

import pytest
from accessions import (
    FORM,
    LETTER,
    TEXTS,
    column,
    featurised,
    mail,
    mailbox_of,
    reasons,
    sort_files,
    train_genres,
    tree,
)
from hypothesis import given
from hypothesis import strategies as st
from pages import zip_of

from genreconf.inputs.documents import containers
from genreconf.inputs.documents import mail as mails
from genreconf.locations import Location

SENT = datetime.datetime(2001, 3, 5, 9, tzinfo=datetime.UTC).timestamp()
NOTE = mail(LETTER.decode(), [("März.txt", FORM), ("März.txt", LETTER), ("scan.pdf", TEXTS["pdf"])])


@pytest.fixture(scope="module")
def genres(tmp_path_factory):
    return train_genres(tmp_path_factory.mktemp("genres"))


@pytest.mark.parametrize("name", ["box.mbox", "Inbox"])
def test_each_message_and_each_attachment_has_a_row_and_a_copy(run, genres, name):
    box = mailbox_of(mail(FORM.decode()), NOTE)
    rows = sort_files(run, genres, {name: box, "note.eml": NOTE, "z.zip": zip_of({name: box})})
    attachments = "/März.txt", "/März (2).txt", "/scan.pdf"
    in_box = [f"{name}/1", *(f"{name}/2{ending}" for ending in ("", *attachments))]
    in_note = [f"note.eml{ending}" for ending in ("", *attachments)]
    assert list(rows) == [*in_box, *in_note, *(f"z.zip/{id}" for id in in_box)]
    filed = tree("sorted")
    assert filed[f"letter/{name}/2.eml"] == filed["letter/note.eml"] == NOTE
    assert filed[f"..%2Fform/{name}/2/März.txt"] == filed["..%2Fform/note/März.txt"] == FORM
    assert {os.stat(Path("sorted", rows[id]["filed_as"])).st_mtime for id in in_box} == {SENT}


def test_a_mailbox_can_be_named_by_itself(run, genres):
    rows = sort_files(run, genres, {"a.mbox": mailbox_of(mail("dear"))}, source="in/a.mbox")
    assert column(rows, "format") == {"a.mbox/1": "eml"}


def test_a_mails_logo_and_signature_are_not_attachments_but_a_forwarded_mail_is(run):
    message = email.message_from_bytes(
        mail("<p>dear</p>", subtype="html"), policy=email.policy.default
    )
    message.add_related(b"GIF89a", "image", "gif", filename="logo.gif", disposition="inline")
    message.add_attachment(TEXTS["pdf"], "application", "pdf", disposition="inline")
    message.add_attachment("Köchin", charset="latin-1", filename="../cook.txt")
    message.add_attachment(email.message_from_bytes(NOTE, policy=email.policy.default))
    signed = b'Content-Type: multipart/signed; boundary="s"\n\n--s\n%b\n--s\n' % bytes(message)
    signed += b"Content-Type: application/pgp-signature; name=s.asc\n\nxyz\n--s--\n"
    rows = featurised(run, {"a.eml": signed})
    assert [id.removeprefix("a.eml") for id in rows] == [
        *("", "/attachment.pdf", "/.._cook.txt", "/message.eml"),
        *("/message.eml/März.txt", "/message.eml/März (2).txt", "/message.eml/scan.pdf"),
    ]
    assert rows["a.eml/.._cook.txt"]["text"].strip() == "Köchin"
    assert not any(reasons(rows).values())


@pytest.mark.parametrize(
    "parameter",
    [
        b'filename="=?iso-8859-1?q?M=E4rz.txt?="',
        b"filename*=utf-8''M%C3%A4rz.txt",
        b'filename="M\xc3\xa4rz.txt"',
        b'filename="M\xe4rz.txt"',
    ],
)
def test_an_attachments_name_is_read_however_it_is_encoded(parameter):
    message = b"Content-Disposition: attachment;\r\n %b\r\n\r\nx" % parameter
    assert [entry.name for entry in mails.Mail(io.BytesIO(message)).entries()] == ["März.txt"]


LINES = st.sampled_from(["", "From here on", ">From there", "Note: this", "x" * 70])


@given(st.lists(st.lists(LINES, max_size=5), min_size=1, max_size=5), st.integers(100, 200))
def test_a_mailbox_is_divided_as_the_standard_library_divides_it(tmp_path_factory, bodies, block):
    path = tmp_path_factory.mktemp("box") / "box"
    reference = mailbox.mbox(path)
    for lines in bodies:
        reference.add("Subject: s\n\n" + "".join(f"{line}\n" for line in lines))
    expected = [reference.get_bytes(key) for key in reference.iterkeys()]
    reference.close()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mails, "BLOCK_BYTES", block)
        for line_end in b"\n", b"\r\n":
            box = mails.Mailbox(io.BytesIO(path.read_bytes().replace(b"\n", line_end)))
            messages = [b"".join(box.blocks(entry.key)) for entry in box.entries()]
            assert messages == [message.replace(b"\n", line_end) for message in expected]


def test_a_line_that_starts_with_from_does_not_divide_a_message(run):
    message = b"Subject: s\n\ndear\n\nFrom the clerk\nwith thanks\n"
    assert list(featurised(run, {"a.mbox": mailbox_of(message)})) == ["a.mbox/1"]


def test_listing_a_mailbox_does_not_hold_its_messages(tmp_path):
    size = (tmp_path / "a.mbox").write_bytes(mailbox_of(*[mail("a" * 200_000)] * 100))
    tracemalloc.start()
    listing = containers.list_members(
        containers.Address(Location(str(tmp_path / "a.mbox")), ""), size
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(listing.members) == 100
    assert peak < size / 3


def test_mail_is_under_the_limits_of_every_container(run, genres, monkeypatch):
    monkeypatch.setattr(containers, "MAX_MEMBERS", 5)
    monkeypatch.setattr(containers, "MAX_MAIL_BYTES", 200_000)
    nested = mail("dear", [("a.txt", LETTER)])
    for _ in range(3):
        nested = mail("dear", [("m.eml", nested)])
    parts = b"".join(
        b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n" % (n, n) for n in range(1200)
    )
    files = {"deep.mbox": mailbox_of(nested), "many.mbox": mailbox_of(*[mail("dear")] * 6)}
    rows = sort_files(run, genres, files | {"huge.eml": mail("a" * 200_000), "parts.eml": parts})
    assert {id: row["reason"] for id, row in rows.items() if row["status"] == "rejected"} == {
        "deep.mbox/1/m.eml/m.eml/m.eml": "too_deep",
        "huge.eml": "too_large",
        "many.mbox": "too_large",
        "parts.eml": "too_deep",
    }


def zip_with_stored_name(name, system, extra=b""):
    """A ZIP whose one member has these bytes as its name, without the flag for UTF-8."""
    info = zipfile.ZipInfo("x" * len(name), (2001, 3, 5, 10, 0, 0))
    info.create_system, info.extra = system, extra
    return zip_of({info: LETTER}).replace(b"x" * len(name), name)


def test_members_keep_their_names_and_dates(run, genres):
    stated = b"\1" + struct.pack("<I", zlib.crc32(b"M_rz.txt")) + "März.txt".encode()
    files = {
        "linux.zip": zip_with_stored_name(
            "März.txt".encode(), 3, struct.pack("<HHBi", 0x5455, 5, 1, 77)
        ),
        "old linux.zip": zip_with_stored_name("März.txt".encode("latin-1"), 3),
        "dos.zip": zip_with_stored_name("März.txt".encode("cp437"), 0),
        "winzip.zip": zip_with_stored_name(
            b"M_rz.txt", 0, struct.pack("<HH", 0x7075, len(stated)) + stated
        ),
    }
    sort_files(run, genres, files)
    times = {name: os.stat(f"sorted/letter/{name}/März.txt").st_mtime for name in files}
    local_time = datetime.datetime(2001, 3, 5, 10).timestamp()
    assert times == dict.fromkeys(files, local_time) | {"linux.zip": 77}


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_member_that_cannot_be_unpacked_is_filed_as_its_archive(run, genres):
    broken = zip_of({"a/bad.txt": LETTER, "a.pdf": b"x", "good.txt": FORM}, zipfile.ZIP_STORED)
    broken = broken.replace(b"dear", b"deer")
    lzma = zip_of({"1.txt": LETTER, "2.txt": FORM}, zipfile.ZIP_LZMA)
    twice = zip_of({"a.txt": LETTER, zipfile.ZipInfo("a.txt"): FORM})
    files = {"broken.zip": broken, "outer.zip": zip_of({"lzma.zip": lzma}), "twice.zip": twice}
    rows = sort_files(run, genres, files)
    filed = tree("sorted")
    assert {id: filed[row["filed_as"]] for id, row in rows.items()} == {
        "broken.zip/a/bad.txt": broken,
        "broken.zip/a.pdf": b"x",
        "broken.zip/good.txt": FORM,
        "outer.zip/lzma.zip/1.txt": lzma,
        "outer.zip/lzma.zip/2.txt": lzma,
        "twice.zip/a.txt": LETTER,
        "twice.zip/a (2).txt": FORM,
    }
    assert rows["outer.zip/lzma.zip/2.txt"]["filed_as"] == "rejected/outer.zip/lzma.zip"
    assert rows["outer.zip/lzma.zip/2.txt"]["duplicate_of"] is None
    assert column(sort_files(run, genres, {}), "filed_as") == column(rows, "filed_as")


def test_a_package_is_one_document_and_is_filed_whole(run, genres):
    pages = zip_of({"Index/Document.iwa": b"\0", "preview.jpg": b"x", "notes.txt": LETTER})
    packages = {"a.pages": pages, "a.key": pages, "unnamed": pages}
    packages |= {"map.kmz": zip_of({"doc.kml": LETTER}), "old.pages/notes.txt": LETTER}
    archives = {"b.zip": zip_of({"b.pages": pages}), "c.zip.bak": zip_of({"c.txt": LETTER})}
    rows = sort_files(run, genres, packages | archives)
    unread = dict.fromkeys([*packages, "b.zip/b.pages"], "unsupported_format")
    assert column(rows, "reason") == unread | {"c.zip.bak/c.txt": ""}
    assert tree("sorted/rejected") == packages | {"b.zip/b.pages": pages}


def test_only_the_payload_of_a_bag_is_read_and_what_is_skipped_is_counted(run):
    tags = "bagit.txt", "bag-info.txt", "manifest-sha256.txt", "metadata/notes.txt"
    bag = dict.fromkeys(tags, b"a: b") | {"data/letter/manifest-md5.txt": LETTER}
    zipped = zip_of({f"bag/{name}": content for name, content in bag.items()} | {"Thumbs.db": b"x"})
    rows = featurised(run, bag | {"data/form/a.zip": zipped})
    assert column(rows, "label") == {
        "data/form/a.zip/bag/data/letter/manifest-md5.txt": "form",
        "data/letter/manifest-md5.txt": "letter",
    }
    assert "Passed over 9 " in run.log


def test_a_folder_without_a_payload_is_no_bag_and_a_memo_is_no_mailbox(run):
    files = {"bagit.txt": b"a: b", "memo": b"From the clerk\nTo: the council\n"}
    assert list(featurised(run, files)) == list(files)
