"""Containers, which are ZIP archives, mailboxes and mails: their members, within common limits."""

import hashlib
import os
import posixpath
import re
import tempfile
import weakref
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache, partial
from itertools import islice
from typing import IO, NamedTuple, Protocol

from genreconf.inputs import zips
from genreconf.inputs.documents import mail
from genreconf.inputs.documents.base import BLOCK_BYTES, HEAD_BYTES, KINDS, MAX_BYTES, Entry
from genreconf.inputs.file_names import extension_of
from genreconf.inputs.litter import is_system_file
from genreconf.locations import Location

# A file may hold MAX_MEMBERS members at all depths, or one for every BYTES_PER_MEMBER bytes.
MAX_MEMBERS, BYTES_PER_MEMBER = 100_000, 2048
MAX_RATIO = 200  # All members together may have MAX_BYTES, and this many times the file's size.
MAX_DEPTH = 3  # A mailbox and its message count as one level.
MAX_MAIL_BYTES = 200 << 20  # A mail is parsed in memory.

DAMAGE = (*zips.DAMAGE, KeyError)
"""What reading a member raises if its container is damaged, or has changed."""

# A ZIP with one of these members is one document: Office, OpenDocument or EPUB, or Apple's iWork.
_PACKAGE_MARKS = {
    "[Content_Types].xml",
    "mimetype",
    "Index/Document.iwa",
    "buildVersionHistory.plist",
}
# Any other extension, such as `.pages` or `.kmz`, names the program whose document the ZIP is.
_NEUTRAL_EXTENSION = re.compile(r"zipx|bak|old|dat|bin|tmp|[^a-z].*|.*\W.*|")
_PACKAGE_FOLDER = re.compile(r"\.(pages|key|numbers|rtfd)/", re.IGNORECASE)
_OPEN_CONTAINERS = 2 * MAX_DEPTH + (os.cpu_count() or 1)


class Container(Protocol):
    """A file that holds other files."""

    def __init__(self, file: IO[bytes]) -> None: ...

    def entries(self) -> Iterator[Entry]:
        """What it holds."""

    def blocks(self, key: str) -> Iterator[bytes]:
        """The bytes of an entry."""

    def modified(self, key: str) -> float | None:
        """The time of an entry, in seconds since 1970."""


class Address(NamedTuple):
    """Where some bytes are: a file, and the key in each container on the way to them.

    `version` changes whenever the file does, so that an open container is never stale.
    """

    place: Location
    version: str
    keys: tuple[str, ...] = ()

    @property
    def extension(self) -> str:
        """The extension of the innermost name."""
        return extension_of(self.keys[-1] if self.keys else self.place.name)

    @property
    def container(self) -> "Address":
        """The address of the container that holds it."""
        return self._replace(keys=self.keys[:-1])

    def blocks(self) -> Iterator[bytes]:
        """The bytes. Raises `OSError`, or one of `DAMAGE`."""
        if self.keys:
            yield from _open_container(self.container).blocks(self.keys[-1])
        else:
            with _open_file(self.place) as file:
                yield from iter(partial(file.read, BLOCK_BYTES), b"")

    def checksum(self, copy: IO[bytes] | None = None) -> tuple[str, int]:
        """The SHA-256 and the number of the bytes, which are also written to any `copy`."""
        digest, size = hashlib.sha256(), 0
        for block in self.blocks():
            digest.update(block)
            size += len(block)
            if copy:
                copy.write(block)
        return digest.hexdigest(), size

    def modified_ns(self) -> int | None:
        """A member's own time, or else that of its container."""
        if not self.keys:
            return self.place.info().mtime_ns or None
        seconds = _open_container(self.container).modified(self.keys[-1])
        return self.container.modified_ns() if seconds is None else int(seconds) * 10**9


class Member(NamedTuple):
    """A document inside a file. Without `names` it is the file itself.

    Attributes:
        names: Its name in each container on the way to it.
        keys: The keys of its `Address`. If it cannot be unpacked, these lead to its container.
        fault: The reason why it is rejected unread.
        encoding: The encoding that its container states for it.
        is_attached: Whether it is an attachment of a mail, or is inside one.
        checksum: The SHA-256 and the size of the bytes at `keys`, once they are known.
    """

    names: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    fault: str | None = None
    encoding: str | None = None
    is_attached: bool = False
    checksum: tuple[str, int] | None = None


class Listing(NamedTuple):
    """The documents in a file, and the number of its members that are litter or tag files."""

    members: list[Member]
    skipped: int = 0


def may_be_container(extension: str) -> bool:
    """Whether a file has to be opened to tell. Opening every file would hold up the start."""
    return extension not in KINDS or extension == "eml" or KINDS[extension] == "mailbox"


def list_members(file: Address, size: int) -> Listing:
    """The documents in a file. A plain file, or a container that is refused, is one document."""
    walk = _Walk(file, size)
    try:
        return Listing(list(walk.members(Member(), size, depth=0)), walk.skipped)
    except zips.TooLargeError:
        return Listing([Member(fault="too_large")])
    except OSError:
        return Listing([Member(fault="unreadable_file")])


def tag_files(paths: Collection[str]) -> set[str]:
    """The files of BagIt bags that are outside their payload, such as manifests (RFC 8493)."""
    bags = {posixpath.dirname(path) for path in paths if posixpath.basename(path) == "bagit.txt"}
    payloads, others = set(), []
    for path in paths if bags else ():
        parts = path.split("/")
        for depth, part in enumerate(parts):
            if (folder := "/".join(parts[:depth])) not in bags:
                continue
            if part == "data":
                payloads.add(folder)
            else:
                others.append((folder, path))
    return {path for bag, path in others if bag in payloads}  # A stray `bagit.txt` hides nothing.


def is_in_package_folder(path: str) -> bool:
    """Whether a file is part of a document that macOS keeps as a folder."""
    return bool(_PACKAGE_FOLDER.search(path))


class _Walk:
    """Goes through a container and those inside it, counting down what it may still hold."""

    def __init__(self, file: Address, size: int) -> None:
        self._file = file
        self._bytes_left = MAX_BYTES + MAX_RATIO * size
        self._members_left = max(MAX_MEMBERS, size // BYTES_PER_MEMBER)
        self.skipped = 0

    def members(self, member: Member, size: int, depth: int) -> Iterator[Member]:
        """The member itself if it is a document, and then the documents inside it."""
        address = self._file._replace(keys=member.keys)
        container = None if member.fault else _open_if_container(address, size)
        if container is None or isinstance(container, str):
            yield member._replace(fault=member.fault or container)
            return
        is_mail = isinstance(container, mail.Mail)
        entries = self._wanted(container.entries())
        if entries and depth >= MAX_DEPTH:
            yield member._replace(fault="too_deep")
            return
        if is_mail or not entries:
            yield member._replace(fault=None if is_mail else "empty_file")
        depth += not isinstance(container, mail.Mailbox)
        for entry in entries:
            inner = _member_for(entry, member._replace(is_attached=member.is_attached or is_mail))
            if is_mail:  # Its bytes are in memory now, and parsing the mail again would be slow.
                inner = inner._replace(checksum=address._replace(keys=inner.keys).checksum())
            yield from self.members(inner, entry.size, depth)

    def _wanted(self, listed: Iterable[Entry]) -> list[Entry]:
        entries = list(islice(listed, self._members_left + 1))
        self._members_left -= len(entries)
        self._bytes_left -= sum(min(entry.size, MAX_BYTES) for entry in entries)
        if self._members_left < 0 or self._bytes_left < 0:
            raise zips.TooLargeError
        tags = tag_files([entry.name for entry in entries])
        wanted = [
            entry for entry in entries if entry.name not in tags and not is_system_file(entry.name)
        ]
        self.skipped += len(entries) - len(wanted)
        return wanted


def _member_for(entry: Entry, outer: Member) -> Member:
    names = (*outer.names, entry.name)
    if fault := entry.fault or ("too_large" if entry.size > MAX_BYTES else None):
        return Member(names, outer.keys, fault, is_attached=outer.is_attached)
    fault = "unsupported_format" if is_in_package_folder(entry.name) else None
    return Member(names, (*outer.keys, entry.key), fault, entry.encoding, outer.is_attached)


def _open_if_container(address: Address, size: int) -> Container | str | None:
    """The open container, or the reason why it does not open, or None for any other file."""
    try:
        kind = _kind_of(address)
        if kind is mail.Mail and size > MAX_MAIL_BYTES:
            return "too_large"
        container = _open_container(address) if kind else None
    except zips.TooLargeError:
        raise
    except RecursionError:  # A mail's parts are nested hundreds deep.
        return "too_deep"
    except DAMAGE:
        return "damaged_file" if address.extension == "zip" else None
    is_package = isinstance(container, _ZipContainer) and container.has_package_mark
    return None if is_package and address.extension != "zip" else container


def _kind_of(address: Address) -> type[Container] | None:
    extension = address.extension
    if not may_be_container(extension):
        return None
    if extension in ("zip", "eml"):
        return _ZipContainer if extension == "zip" else mail.Mail
    head = next(address.blocks(), b"")[:HEAD_BYTES]
    if head.startswith(b"PK") and _NEUTRAL_EXTENSION.fullmatch(extension):
        return _ZipContainer
    if mail.is_mailbox(head):
        return mail.Mailbox
    return mail.Mail if mail.is_mail(head) else None


@lru_cache(maxsize=_OPEN_CONTAINERS)
def _open_container(address: Address) -> Container:
    """A container stays open, since its members are read one by one."""
    kind = _kind_of(address)
    if kind is None:
        raise KeyError(address.keys)
    file = _temporary_copy(address) if address.keys else _open_file(address.place)
    try:
        container = kind(file)
    except BaseException:
        file.close()
        raise
    weakref.finalize(container, file.close)
    return container


def _temporary_copy(address: Address) -> IO[bytes]:
    copy = tempfile.SpooledTemporaryFile(BLOCK_BYTES)  # noqa: SIM115
    try:
        for block in address.blocks():
            copy.write(block)
    except BaseException:
        copy.close()
        raise
    copy.seek(0)
    return copy


def _open_file(place: Location) -> IO[bytes]:
    return place.open() if place.root else open(place.path, "rb")


class _ZipContainer(zips.Zip):
    @property
    def has_package_mark(self) -> bool:
        return not _PACKAGE_MARKS.isdisjoint(self.members.keys())

    def entries(self) -> Iterator[Entry]:
        for name, info in self.members.items():
            yield Entry(name, name, info.file_size, self.fault(name))

    def blocks(self, key: str) -> Iterator[bytes]:
        with self.open(key) as member:
            yield from iter(partial(member.read, BLOCK_BYTES), b"")
