"""Fine-tune a pretrained encoder, so that texts of one class get like vectors.

The loss is an additive-margin softmax over the cosines to one vector for each class (Wang et al.
2018). Those vectors start as the classes' centroids under the pretrained encoder, so the very first
steps are useful, and a few epochs do what takes a randomly started head many.
"""

import logging
from collections.abc import Iterable

import numpy as np
import torch
from tokenizers import Tokenizer
from torch.nn import functional

from genreconf.arrays import Array, Matrix
from genreconf.encoder import pretrained
from genreconf.encoder.export import export
from genreconf.encoder.progress import Progress
from genreconf.encoder.runtime import Encoder

MOST_EPOCHS = 4
TOKENS_TO_LEARN = 700_000  # Past this many in all, epochs are dropped, down to one.
LARGEST_EPOCH = 4_000_000  # Tokens. It bounds the time that fine-tuning takes.

_BATCH = 64  # Texts.
_TEXTS_PER_CENTROID = 12
_SCALE = 20.0  # From cosines to logits.
_MARGIN = 0.1  # By which the cosine of the right class should lead.
_RATE_BY_WIDTH = 0.04  # The layers' learning rate, times their width: wider ones need less.
_HEAD_RATE = 2e-3
_MOMENTUM = 0.5  # Adam's usual 0.9 lags too far behind in so few steps.
_WARM_UP, _COOL_DOWN = 0.06, 0.64  # The shares of the steps in which the rates rise, and fall.

log = logging.getLogger(__name__)


def fine_tune(name: str, texts: Iterable[str], shares: Matrix, seed: int) -> tuple[Encoder, Array]:
    """Fine-tune on distinct texts: the first ones, as far as `LARGEST_EPOCH` allows.

    `shares` is texts x classes, and each of its rows adds up to 1.

    Returns:
        The encoder, and its head: a unit vector for each class, or zeros if it has no text.
    """
    model, tokeniser = pretrained.load(name)
    tokens, total = [], 0
    for text in texts:
        tokens.append(tokeniser.encode(text).ids)
        total += len(tokens[-1])
        if total >= LARGEST_EPOCH:
            break
    classes, seen_classes = shares.shape[1], np.unique(shares[: len(tokens)].indices)
    classifier = _Classifier(model, tokens, shares[: len(tokens)][:, seen_classes])
    epochs = int(np.clip(TOKENS_TO_LEARN // total, 1, MOST_EPOCHS))
    about = name, f"{len(tokens):,}", epochs, classifier.device
    log.info("Fine-tuning %s on %s texts (epochs: %d, device: %s)", *about)
    classifier.fit(epochs, np.random.default_rng(seed))
    head = np.zeros((classes, len(classifier.centre)), np.float32)
    head[seen_classes] = functional.normalize(classifier.head).numpy(force=True)
    return _exported(model, tokeniser, classifier.centre.numpy(force=True)), head


def untuned(name: str) -> Encoder:
    """The pretrained encoder, with a centre of zero."""
    model, tokeniser = pretrained.load(name)
    return _exported(model, tokeniser, np.zeros(model.config.hidden_size, np.float32))


def _exported(model: torch.nn.Module, tokeniser: Tokenizer, centre: Array) -> Encoder:
    return Encoder(export(model), np.frombuffer(tokeniser.to_str().encode(), np.uint8), centre)


class _Classifier:
    """The encoder with a head of one vector for each class. `rows` are places in `tokens`."""

    def __init__(self, model: torch.nn.Module, tokens: list[list[int]], shares: Matrix) -> None:
        if torch.cuda.is_available():
            self.device = "cuda"
            self._in_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            self.device, has = "cpu", torch.cpu.get_capabilities()
            self._in_bfloat16 = bool(has.get("avx512_bf16") or has.get("amx_bf16"))
        self._model, self._tokens, self._shares = model.to(self.device), tokens, shares
        self._lengths = np.array([len(ids) for ids in tokens])

    def fit(self, epochs: int, random: np.random.Generator) -> None:
        """Train for some epochs. Dropout is left off, since it only slows so short a training."""
        self._start(self._batches(_some_of_each_class(self._shares, random), random))
        everything = np.arange(len(self._tokens))
        steps = [rows for _ in range(epochs) for rows in self._batches(everything, random)]
        optimiser = self._optimiser()
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: _rate((step + 0.5) / len(steps))
        )
        progress = Progress("Fine-tuning", epochs * int(self._lengths.sum()))
        for rows in steps:
            self._loss(rows).backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            progress.advance(int(self._lengths[rows].sum()))

    def _batches(self, rows: Array, random: np.random.Generator) -> list[Array]:
        """Batches in random order, each of texts of like length, so that little is padding."""
        rows = rows[np.lexsort((random.random(len(rows)), self._lengths[rows]))]
        firsts = random.permutation(range(0, len(rows), _BATCH))
        return [rows[first : first + _BATCH] for first in firsts]

    def _start(self, batches: list[Array]) -> None:
        """Set the centre and the head from the pretrained vectors of some texts."""
        with torch.no_grad():
            means = torch.cat([self._means(rows) for rows in batches])
        self.centre = means.mean(dim=0)
        vectors = functional.normalize(means - self.centre).numpy(force=True)
        sums = self._tensor(self._shares[np.concatenate(batches)].T @ vectors)
        self.head = functional.normalize(sums).requires_grad_()

    def _optimiser(self) -> torch.optim.Optimizer:
        """The optimiser. It leaves the tokens' embeddings alone: other members learn words."""
        self._model.get_input_embeddings().requires_grad_(False)
        layers = [weights for weights in self._model.parameters() if weights.requires_grad]
        groups = [
            {"params": layers, "lr": _RATE_BY_WIDTH / len(self.centre)},
            {"params": [self.head], "lr": _HEAD_RATE},
        ]
        return torch.optim.AdamW(groups, betas=(_MOMENTUM, 0.999), fused=True)

    def _loss(self, rows: Array) -> torch.Tensor:
        """The cross entropy of a batch. A short last batch counts for less."""
        wanted = self._tensor(self._shares[rows].toarray())
        vectors = functional.normalize(self._means(rows) - self.centre)
        cosines = vectors @ functional.normalize(self.head).T
        logits = _SCALE * (cosines - _MARGIN * wanted)
        return functional.cross_entropy(logits, wanted, reduction="sum") / _BATCH

    def _means(self, rows: Array) -> torch.Tensor:
        """The mean state of each text's tokens."""
        lengths = self._lengths[rows]
        filled = np.arange(lengths.max()) < lengths[:, None]
        padded = np.zeros(filled.shape, np.int64)
        padded[filled] = np.concatenate([self._tokens[row] for row in rows])
        mask = self._tensor(filled.astype(np.int64))
        with torch.autocast(self.device, torch.bfloat16, enabled=self._in_bfloat16):
            output = self._model(input_ids=self._tensor(padded), attention_mask=mask)
        sums = (output.last_hidden_state.float() * mask[:, :, None]).sum(dim=1)
        return sums / mask.sum(dim=1, keepdim=True)

    def _tensor(self, values: Array) -> torch.Tensor:
        return torch.from_numpy(values).to(self.device)


def _some_of_each_class(shares: Matrix, random: np.random.Generator) -> Array:
    """Enough rows to place every class's centroid."""
    by_class = shares.tocsc()
    members = np.split(by_class.indices, by_class.indptr[1:-1])
    drawn = [random.permutation(rows)[:_TEXTS_PER_CENTROID] for rows in members]
    return np.unique(np.concatenate(drawn))


def _rate(done: float) -> float:
    """The share of the full learning rate, when this share of the steps is done."""
    return max(min(done / _WARM_UP, 1, (1 - done) / _COOL_DOWN), 0)
