"""Texts to vectors, with ONNX Runtime. A text's vector never depends on the other texts."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from genreconf.arrays import Array
from genreconf.errors import UserError

if TYPE_CHECKING:
    from onnxruntime import InferenceSession
    from tokenizers import Encoding

_Tokenise: TypeAlias = Callable[[list[str]], list["Encoding"]]

_TOKENS_AT_ONCE = 384  # More would push the network's activations out of the processor's cache.

_opening = threading.Lock()


@dataclass(frozen=True)
class Encoder:
    """A network with its tokeniser, both as the bytes of their usual files.

    Attributes:
        network: An ONNX model from texts x tokens to texts x tokens x dimensions.
        tokeniser: A `tokenizer.json`, which also says after how many tokens a text is cut.
        centre: The mean vector of the training texts, which is taken off each vector.
    """

    network: Array
    tokeniser: Array
    centre: Array

    def vectors(self, texts: Iterable[str]) -> Array:
        """Texts x dimensions: the mean over each text's tokens, centred, of length 1."""
        numbers: dict[str, int] = {}
        equal = [numbers.setdefault(text, len(numbers)) for text in texts]
        try:
            centred = self.means(list(numbers)) - self.centre
        except Exception as error:  # Neither library has a narrower kind.
            raise UserError(f"The model's encoder cannot be run here: {error}") from error
        return (centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12))[equal]

    def means(self, texts: list[str]) -> Array:
        """Texts x dimensions: the mean state of each text's tokens."""
        means = np.zeros((len(texts), len(self.centre)), np.float32)
        if texts:
            tokenise, session = self._opened()
            tokens = [encoding.ids for encoding in tokenise(texts)]
            for rows in _of_equal_length(tokens):
                (states,) = session.run(None, {"tokens": np.array([tokens[row] for row in rows])})
                means[rows] = states.mean(axis=1)  # A mean in ONNX would vary with the batch.
        return means

    def _opened(self) -> tuple[_Tokenise, "InferenceSession"]:
        """Open the files once, however many threads ask."""
        with _opening:
            if "opened" not in vars(self):
                vars(self)["opened"] = _open(self.tokeniser, self.network)
            return vars(self)["opened"]

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def _open(tokeniser: Array, network: Array) -> tuple[_Tokenise, "InferenceSession"]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Or it would report to its makers.
    import onnxruntime
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # The engines already give every core a batch.
    session = onnxruntime.InferenceSession(network.tobytes(), options, ["CPUExecutionProvider"])
    parsed = Tokenizer.from_str(tokeniser.tobytes().decode())
    # A plain install gets tokenizers 1, which compiles first. transformers still requires 0.x.
    is_version_1 = hasattr(parsed, "compile")
    return parsed.compile().encode_batch if is_version_1 else parsed.encode_batch_fast, session


def _of_equal_length(tokens: list[list[int]]) -> Iterator[Array]:
    """Rows to encode together. Padding would cost time, and change a vector's last bits."""
    lengths = np.array([len(ids) for ids in tokens])
    for length in np.unique(lengths[lengths > 0]):
        rows, step = np.flatnonzero(lengths == length), max(_TOKENS_AT_ONCE // length, 1)
        for first in range(0, len(rows), step):
            yield rows[first : first + step]
