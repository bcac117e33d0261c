"""Fine-tune a pretrained encoder, so that texts of one class get like vectors.

The loss is an additive-margin softmax over the cosines to one vector for each class (Wang et al.
2018). Those vectors start as the classes' centroids under the pretrained encoder, so the very first
steps are useful, and a few epochs do what takes a randomly started head many.
"""

import logging
from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from genreconf.arrays import Array, Matrix
from genreconf.encoder import pretrained
from genreconf.encoder.export import export
from genreconf.encoder.progress import Progress
from genreconf.encoder.runtime import Encoder

MOST_EPOCHS = 3
TOKENS_TO_LEARN = 1_000_000  # Past this many in all, epochs are dropped, down to one.

_BATCH = 64  # Texts.
_TEXTS_PER_CENTROID = 12
_SCALE = 25.0  # From cosines to logits.
_MARGIN = 0.08  # By which the cosine of the right class should lead.
_RATE_BY_WIDTH = 0.06  # The layers' learning rate, times their width: wider ones need less.
_EMBEDDING_RATE = 0.03  # As a share of the embeddings' standard deviation.
_HEAD_RATE = 3e-3
_MOMENTUM = 0.5  # Adam's usual 0.9 lags too far behind in so few steps.
_WARM_UP, _COOL_DOWN = 0.06, 0.64  # The shares of the steps in which the rates rise, and fall.

log = logging.getLogger(__name__)


def fine_tune(name: str, texts: Sequence[str], shares: Matrix, seed: int) -> tuple[Encoder, Array]:
    """Fine-tune on distinct texts. `shares` is texts x classes, and each row adds up to 1.

    Returns:
        The encoder, and its head: a unit vector for each class, or zeros if it has no text.
    """
    model, tokeniser = pretrained.load(name)
    tokens = [one.ids for one in tokeniser.encode_batch_fast(list(texts))]
    lengths, random = np.array([len(one) for one in tokens]), np.random.default_rng(seed)
    epochs = int(np.clip(TOKENS_TO_LEARN // lengths.sum(), 1, MOST_EPOCHS))
    classifier = _Classifier(model, tokens)
    log.info(
        "Fine-tuning %s on %s texts (epochs: %d, device: %s)",
        *(name, f"{len(texts):,}", epochs, classifier.device),
    )
    classes, taught = shares.shape[1], np.unique(shares.indices)
    shares = shares[:, taught]
    classifier.start(_batches(_some_of_each_class(shares, random), lengths, random), shares)
    everything = np.arange(len(texts))
    steps = [rows for _ in range(epochs) for rows in _batches(everything, lengths, random)]
    optimisers = classifier.optimisers()
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(one, lambda step: _rate((step + 0.5) / len(steps)))
        for one in optimisers
    ]
    progress = Progress("Fine-tuning", epochs * int(lengths.sum()))
    for rows in steps:
        classifier.loss(rows, shares).backward()
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
        progress.advance(int(lengths[rows].sum()))
    head = np.zeros((classes, len(classifier.centre)), np.float32)
    head[taught] = functional.normalize(classifier.head).numpy(force=True)
    encoder = Encoder(
        network=export(model),
        tokeniser=np.frombuffer(tokeniser.to_str().encode(), np.uint8),
        centre=classifier.centre.numpy(force=True),
    )
    return encoder, head


class _Classifier:
    """The encoder with a head of one vector for each class. `rows` are places in `tokens`."""

    def __init__(self, model: torch.nn.Module, tokens: list[list[int]]) -> None:
        if torch.cuda.is_available():
            self.device, self._in_bfloat16 = "cuda", torch.cuda.is_bf16_supported(False)
        else:
            has = torch.cpu.get_capabilities().get
            self.device, self._in_bfloat16 = "cpu", bool(has("avx512_bf16") or has("amx_bf16"))
        self._model, self._tokens = model.to(self.device), tokens

    def start(self, batches: list[Array], shares: Matrix) -> None:
        """Set the centre and the head from the pretrained vectors of some texts."""
        with torch.no_grad():
            means = torch.cat([self._means(rows) for rows in batches])
        self.centre = means.mean(dim=0)
        vectors = functional.normalize(means - self.centre).numpy(force=True)
        sums = self._tensor(shares[np.concatenate(batches)].T @ vectors)
        self.head = functional.normalize(sums).requires_grad_()

    def optimisers(self) -> list[torch.optim.Optimizer]:
        """Adam, and its sparse form for the embeddings, of which a batch uses few."""
        embeddings = self._model.get_input_embeddings()
        embeddings.sparse = True
        layers = [one for one in self._model.parameters() if one is not embeddings.weight]
        groups = [
            {"params": layers, "lr": _RATE_BY_WIDTH / len(self.centre)},
            {"params": [self.head], "lr": _HEAD_RATE},
        ]
        rate, betas = _EMBEDDING_RATE * embeddings.weight.std().item(), (_MOMENTUM, 0.999)
        return [
            torch.optim.AdamW(groups, betas=betas, fused=True),
            torch.optim.SparseAdam([embeddings.weight], rate, betas),
        ]

    def loss(self, rows: Array, shares: Matrix) -> torch.Tensor:
        """The cross entropy of a batch. A short last batch counts for less."""
        wanted = self._tensor(shares[rows].toarray())
        vectors = functional.normalize(self._means(rows) - self.centre)
        cosines = vectors @ functional.normalize(self.head).T
        logits = _SCALE * (cosines - _MARGIN * wanted)
        return functional.cross_entropy(logits, wanted, reduction="sum") / _BATCH

    def _means(self, rows: Array) -> torch.Tensor:
        """The mean state of each text's tokens."""
        lengths = np.array([len(self._tokens[row]) for row in rows])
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


def _batches(rows: Array, lengths: Array, random: np.random.Generator) -> list[Array]:
    """Batches in random order, each of texts of like length, so that little is padding."""
    rows = rows[np.lexsort((random.random(len(rows)), lengths[rows]))]
    return [
        rows[first : first + _BATCH] for first in random.permutation(range(0, len(rows), _BATCH))
    ]


def _rate(done: float) -> float:
    """The share of the full learning rate, when this share of the steps is done."""
    return max(min(done / _WARM_UP, 1, (1 - done) / _COOL_DOWN), 0)
