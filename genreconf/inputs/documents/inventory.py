"""From files to documents: containers are opened, checksums taken, and duplicates marked."""

import logging
import posixpath
from collections.abc import Sequence

from genreconf.engines.base import Engine
from genreconf.errors import UserError
from genreconf.inputs.documents import containers
from genreconf.inputs.documents.containers import Address, Listing, Member
from genreconf.inputs.documents.folder import Document, first_folder
from genreconf.inputs.documents.headings import NO_GENRE
from genreconf.inputs.documents.workers import map_on
from genreconf.inputs.file_names import made_distinct, readable

log = logging.getLogger(__name__)


def list_documents(engine: Engine, files: Sequence[Document]) -> list[Document]:
    """The documents that the files are or hold, in order, with ids that all differ."""
    payload = _with_distinct_paths(_payload(files))
    to_open = [file for file in payload if _has_to_be_opened(file)]
    listings = dict(zip(to_open, map_on(engine, _list_members, to_open), strict=True))
    skipped = len(files) - len(payload) + sum(listing.skipped for listing in listings.values())
    if skipped:
        log.warning("Passed over %d stray files in containers, or tag files of bags", skipped)
    documents = [
        _document_for(member, file)
        for file in payload
        for member in (listings[file].members if file in listings else [file.member])
    ]
    ids = made_distinct(document.id for document in documents)
    return [
        document if document.id == id else document._replace(id=id)
        for document, id in zip(documents, ids, strict=True)
    ]


def to_learn_from(documents: Sequence[Document]) -> list[Document]:
    """The documents without attachments, and without those in `review` and `rejected`."""
    unsorted = sum(document.folder in NO_GENRE for document in documents)
    if unsorted:
        log.warning(
            "Left out %d documents in the folders `review` and `rejected`. If one of these is a "
            "genre, name its folder as in `review (genre)`.",
            unsorted,
        )
    in_genres = [document for document in documents if document.folder not in NO_GENRE]
    kept = [document for document in in_genres if not document.member.is_attached]
    if attached := len(in_genres) - len(kept):
        log.info("Left out %d attachments: a folder gives the genre of the mail alone", attached)
    if not kept:
        raise UserError("No document is in a genre's folder. Move some there from `review`.")
    return kept


def with_checksums(engine: Engine, documents: Sequence[Document]) -> list[Document]:
    """The documents with their checksums. A duplicate names the lowest id with the same bytes."""
    documents = list(documents)
    while unchecked := [at for at, document in enumerate(documents) if _lacks_checksum(document)]:
        addresses = list(dict.fromkeys(documents[at].address for at in unchecked))
        results = dict(zip(addresses, map_on(engine, _checksum, addresses), strict=True))
        for at in unchecked:
            document = documents[at]
            member = _checked(document.member, results[document.address])
            documents[at] = document._replace(member=member)
    originals: dict[tuple[str, int], str] = {}
    for at in sorted(range(len(documents)), key=lambda at: documents[at].id):
        document = documents[at]
        if document.member.checksum and document.is_unpacked:
            original = originals.setdefault(document.member.checksum, document.id)
            if original != document.id:
                documents[at] = document._replace(duplicate_of=original)
    return documents


def _payload(files: Sequence[Document]) -> list[Document]:
    """The files without tag files. If INPUT is a bag, its genres are the folders in `data`."""
    tags = containers.tag_files([file.place.path for file in files])
    is_bag = any(file.id == "bagit.txt" for file in files)
    payload = []
    for file in files:
        if is_bag and file.folder == "data":
            file = file._replace(folder=first_folder(file.id.removeprefix("data/")))
        if containers.is_in_package_folder(file.id):
            file = file._replace(member=Member(fault="unsupported_format"))
        if file.place.path not in tags:
            payload.append(file)
    return payload


def _with_distinct_paths(files: list[Document]) -> list[Document]:
    """If several input folders hold the same path, ids start from their common folder."""
    if len({file.id for file in files}) == len(files):
        return files
    common = posixpath.commonpath([file.place.path.lstrip("/") for file in files])
    paths = (file.place.path.lstrip("/").removeprefix(common).lstrip("/") for file in files)
    return [
        file._replace(id=readable(path) or file.id) for file, path in zip(files, paths, strict=True)
    ]


def _has_to_be_opened(file: Document) -> bool:
    return not file.member.fault and containers.may_be_container(file.address.extension)


def _list_members(file: Document) -> Listing:
    return containers.list_members(file.address, file.file_size)


def _document_for(member: Member, file: Document) -> Document:
    folder = file.folder or next(filter(None, map(first_folder, member.names)), None)
    return file._replace(id="/".join([file.id, *member.names]), folder=folder, member=member)


def _lacks_checksum(document: Document) -> bool:
    return not document.member.checksum and document.member.fault != "unreadable_file"


def _checksum(address: Address) -> tuple[str, int] | str:
    """The SHA-256 and the size, or the reason why the bytes cannot be read."""
    try:
        return address.checksum()
    except containers.DAMAGE:
        return "damaged_file"
    except OSError:
        return "unreadable_file"


def _checked(member: Member, result: tuple[str, int] | str) -> Member:
    if not isinstance(result, str):
        return member._replace(checksum=result)
    if result == "damaged_file" and member.keys:  # The next round takes its container's checksum.
        return member._replace(keys=member.keys[:-1], fault=result)
    return member._replace(fault="unreadable_file")
