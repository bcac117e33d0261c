"""What a model was trained from."""

from typing import NamedTuple


class TrainingSource(NamedTuple):
    """A file, a document, or records that came from no file.

    Attributes:
        role: `input`, `index`, `codebook`, `rules` or `crosswalk`.
        name: A file's path, a document's id, or a description.
        checksum: `sha256:` and the hash of a file's bytes, or `rows:` and the hash of some rows.
    """

    role: str
    name: str
    checksum: str
