"""Litter: the files that operating systems and programs leave beside the user's files."""

import re

# Spark and genreconf write these beside every result, so they are not worth a message.
_BOOKKEEPING = r"_SUCCESS|\.([^/]*\.)?(genreconf|crc)"
_FILES = (
    r"\.DS_Store|\._[^/]*|Icon\r|Thumbs\.db|ehthumbs\.db|desktop\.ini|~\$[^/]*|\.~lock\.[^/]*#"
    r"|\.directory|\.localized"
)
_FOLDERS = (
    r"__MACOSX|\.AppleDouble|\.Spotlight-V100|\.fseventsd|\.Trash[^/]*|\$RECYCLE\.BIN"
    r"|System Volume Information|\.git|\.svn|\.genreconf-[^/]*"
)
_LITTER = re.compile(rf"(^|/)(({_FILES}|{_BOOKKEEPING})$|({_FOLDERS})/)", re.IGNORECASE)
_DOT_NAME = re.compile(r"(^|/)\.[^./]")


def is_system_file(path: str) -> bool:
    """Whether a file is litter, given its path below a folder or inside an archive."""
    return bool(_LITTER.search(path))


def is_hidden(path: str) -> bool:
    """Whether a file is litter, or is hidden by a leading dot. Such a file is never a table."""
    return is_system_file(path) or bool(_DOT_NAME.search(path))


def is_bookkeeping(name: str) -> bool:
    """Whether a file is a marker or a checksum that Spark or genreconf wrote."""
    return bool(re.fullmatch(_BOOKKEEPING, name))
