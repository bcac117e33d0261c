"""HDFS as an Arrow file system, through the `hdfs-native` client.

Arrow's own client needs `libhdfs`, starts a JVM in every Python worker, and reports any failure to
look at a file as "not found". Here a file is missing only if the NameNode says so.
"""

import errno
import io
import os
import re
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit
from xml.etree import ElementTree

import pyarrow as pa
from hdfs_native import Client, FileReader, FileStatus, WriteOptions
from pyarrow import fs

from genreconf.errors import StoreError

WRITE_ATTEMPTS = 24

_ATTEMPTS_PER_REPLICATION = 4
_COPY_BYTES = 8 << 20
_READ_AHEAD_BYTES = 256 << 10
_NAMENODE_REPLY = re.compile(r'RPCError\("[\w.$]+", "(.*?)(\\n|"\)$)')
_CLIENT_MESSAGE = re.compile(r'^\w+\("(.*?)(: \[.*|"\))$')  # Without its list of DataNodes.


def connect(root: str) -> fs.FileSystem:
    """The file system of a URI such as hdfs://host. Without a host, it is `fs.defaultFS`."""
    if user := os.getenv("SPARK_USER"):  # Without Kerberos, containers run under YARN's account.
        os.environ.setdefault("HADOOP_USER_NAME", user)
    return fs.PyFileSystem(_Handler(root))


@fs.FileSystemHandler.register
class _Handler:
    """The operations that `Location` uses."""

    def __init__(self, root: str) -> None:
        self._root, self._umask = root, _site_umask()
        with self._reporting("/"):
            self._client = Client(
                _as_in_token(None if root.endswith(("//", "//default")) else root)
            )

    def get_type_name(self) -> str:
        return "hdfs"

    def normalize_path(self, path: str) -> str:
        return path

    def get_file_info(self, paths: list[str]) -> list[fs.FileInfo]:
        return [self._info(path) for path in paths]

    def get_file_info_selector(self, selector: fs.FileSelector) -> list[fs.FileInfo]:
        with self._reporting(selector.base_dir):
            statuses = self._client.list_status(selector.base_dir or "/", selector.recursive)
            return [_as_info(status) for status in statuses]

    def create_dir(self, path: str, recursive: bool) -> None:
        with self._reporting(path):
            self._client.mkdirs(path or "/", 0o777 & ~self._umask, recursive)

    def delete_dir(self, path: str) -> None:
        with self._reporting(path):
            self._client.delete(path, recursive=True)

    def delete_file(self, path: str) -> None:
        with self._reporting(path):
            self._client.delete(path)

    def move(self, source: str, target: str) -> None:
        with self._reporting(target):
            self._client.rename(source, target, overwrite=True)

    def copy_file(self, source: str, target: str) -> None:
        with self.open_input_file(source) as file, self.open_output_stream(target) as copy:
            shutil.copyfileobj(file, copy, _COPY_BYTES)

    def open_input_file(self, path: str) -> pa.NativeFile:
        with self._reporting(path):
            reader = _Reader(self._client.read(path), self._root + path)
        return pa.PythonFile(io.BufferedReader(reader, _READ_AHEAD_BYTES), "r")

    def open_output_stream(self, path: str, metadata: object = None) -> pa.NativeFile:
        return pa.PythonFile(_Writer(self, path), "w")

    def upload(self, file: IO[bytes], path: str) -> None:
        """Store a local file, also while a DataNode is down.

        For ten minutes the NameNode still assigns blocks to a stopped DataNode, and unlike Hadoop's
        client this one cannot ask for another. So we start again, with ever fewer replicas, and
        leave the remaining ones to the NameNode.
        """
        options = WriteOptions(permission=0o666 & ~self._umask, overwrite=True, create_parent=True)
        usual_replicas = 0
        with self._reporting(path):
            for attempt in range(1, WRITE_ATTEMPTS + 1):
                writer = self._client.create(path, options)
                try:
                    file.seek(0)
                    shutil.copyfileobj(file, writer, _COPY_BYTES)
                    writer.close()
                    break
                except (OSError, RuntimeError) as error:
                    usual_replicas = usual_replicas or self._replicas(path)
                    self._client.delete(path)  # Or the writer would wait for its lost block.
                    if attempt == WRITE_ATTEMPTS or _NAMENODE_REPLY.search(str(error)):
                        raise
                options.replication = max(1, usual_replicas - attempt // _ATTEMPTS_PER_REPLICATION)
                time.sleep(0.02 * attempt)
            if usual_replicas:
                self._client.set_replication(path, usual_replicas)

    def _replicas(self, path: str) -> int:
        return self._client.get_file_info(path).replication or 1

    def _info(self, path: str) -> fs.FileInfo:
        with suppress(FileNotFoundError, NotADirectoryError), self._reporting(path):
            return _as_info(self._client.get_file_info(path or "/"))
        return fs.FileInfo(path, fs.FileType.NotFound)

    def _reporting(self, path: str) -> AbstractContextManager[None]:
        return _reporting(self._root + path)


class _Reader(io.RawIOBase):
    """Keeps its own position, because the client's reader panics on a seek past the end."""

    def __init__(self, file: FileReader, uri: str) -> None:
        self._file, self._uri, self._position = file, uri, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, len(self._file))[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL), self._uri)
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        size = max(0, min(len(buffer), len(self._file) - self._position))
        if size:
            with _reporting(self._uri):
                buffer[:size] = self._file.read_range(self._position, size)
        self._position += size
        return size


class _Writer:
    """Collects a file on the local disk, and uploads it when it is closed."""

    def __init__(self, handler: _Handler, path: str) -> None:
        self._handler, self._path = handler, path
        self._file = tempfile.SpooledTemporaryFile(_COPY_BYTES)  # noqa: SIM115
        self.write, self.flush = self._file.write, self._file.flush

    @property
    def closed(self) -> bool:
        return self._file.closed

    def close(self) -> None:
        if not self.closed:
            with self._file:
                self._handler.upload(self._file, self._path)


@contextmanager
def _reporting(uri: str) -> Iterator[None]:
    """Turn the client's errors into one line. Only a fault of the path itself is an `OSError`."""
    try:
        yield
    except (FileNotFoundError, FileExistsError, IsADirectoryError) as error:
        raise type(error)(f"{uri}: {str(error).splitlines()[0]}") from None
    except (OSError, RuntimeError) as error:
        reply = _NAMENODE_REPLY.search(str(error))
        cause = reply[1] if reply else _CLIENT_MESSAGE.sub(r"\1", str(error))
        cause = cause.replace('\\"', '"')
        if cause.startswith("Permission denied"):
            raise PermissionError(errno.EACCES, cause, uri) from None
        if cause.endswith("(is not a directory)"):
            raise NotADirectoryError(errno.ENOTDIR, cause, uri) from None
        if cause.startswith(("GSSAPI", "SASL", "NoSASL")) or re.search("(?i)auth|token", cause):
            fix = "Get a Kerberos ticket with kinit, and check HADOOP_CONF_DIR."
        else:
            fix = "Check the cluster and HADOOP_CONF_DIR, and run the job again."
        raise StoreError(f"HDFS failed at {uri}: {cause.rstrip('.')}. {fix}") from None


def _as_info(status: FileStatus) -> fs.FileInfo:
    mtime_ns = status.modification_time * 1_000_000
    if status.isdir:
        return fs.FileInfo(status.path, fs.FileType.Directory, mtime_ns=mtime_ns)
    return fs.FileInfo(status.path, fs.FileType.File, mtime_ns=mtime_ns, size=status.length)


def _site_setting(name: str, default: str) -> str:
    folder = os.getenv("HADOOP_CONF_DIR") or f"{os.getenv('HADOOP_HOME')}/etc/hadoop"
    value = default
    for file in Path(folder, "core-site.xml"), Path(folder, "hdfs-site.xml"):
        if file.is_file():
            value = ElementTree.parse(file).findtext(f"property[name='{name}']/value", value)
    return value.strip()


def _as_in_token(root: str | None) -> str | None:
    """A job's token names a single NameNode by its IP address, and the client looks it up as is."""
    tokens = os.getenv("HADOOP_TOKEN_FILE_LOCATION")
    uri = urlsplit(root or _site_setting("fs.defaultFS", ""))
    if tokens and uri.hostname and uri.port:
        address = f"{socket.gethostbyname(uri.hostname)}:{uri.port}"
        if address.encode() in Path(tokens).read_bytes():
            return f"hdfs://{address}"
    return root


def _site_umask() -> int:
    """Hadoop leaves it to clients to keep new files private, and this client would not."""
    umask = _site_setting("fs.permissions.umask-mode", "022")
    if umask.isdigit():
        return int(umask, 8)
    allowed = dict(re.findall(r"([ugo])=([rwx]*)", umask))  # As in u=rwx,g=rx,o=.
    denied = (right not in allowed.get(who, "") for who in "ugo" for right in "rwx")
    return sum(bit << (8 - place) for place, bit in enumerate(denied))
