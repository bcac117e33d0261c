"""The usual transformer programs: `python encoder_peers.py JOB MODEL TEST OUT [TRAIN SECONDS]`."""

import sys
import time

import numpy as np
import pandas as pd
import torch
from peers import read


def encode(name, test, out):
    """Only the vectors: sentence-transformers is spared the classifying."""
    from sentence_transformers import SentenceTransformer

    np.save(out, SentenceTransformer(name, device="cpu").encode(list(read(test).text)))


def fine_tune(name, test, out, train, seconds):
    """The usual recipe, but in bfloat16, until the process has used so many CPU seconds."""
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    train, test, random = read(train), read(test), np.random.default_rng(0)
    labels, classes = pd.factorize(train.code)
    torch.manual_seed(0)
    model = AutoModelForSequenceClassification.from_pretrained(name, num_labels=len(classes))
    tokeniser = AutoTokenizer.from_pretrained(name)
    optimiser = torch.optim.AdamW(model.train().parameters(), fused=True)
    in_bfloat16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))

    def logits(texts):
        given = tokeniser(list(texts), padding=True, truncation=True, return_tensors="pt")
        with torch.autocast("cpu", torch.bfloat16, enabled=in_bfloat16):
            return model(**given).logits.float()

    start, batches = time.process_time(), []
    while (done := (time.process_time() - start) / (float(seconds) - start)) < 1:
        batches = batches or np.array_split(random.permutation(len(train)), len(train) // 32)
        rows = batches.pop()
        # At the customary 5e-5 it would learn far less in the time.
        optimiser.param_groups[0]["lr"] = 3e-4 * min(done / 0.06, (1 - done) / 0.94)
        wanted = torch.tensor(labels[rows])
        torch.nn.functional.cross_entropy(logits(train.text.iloc[rows]), wanted).backward()
        optimiser.step()
        optimiser.zero_grad()
    model.eval()
    with torch.no_grad():
        pieces = [logits(test.text[at : at + 64]) for at in range(0, len(test), 64)]
    confidence, best = (one.numpy() for one in torch.cat(pieces).softmax(dim=1).max(dim=1))
    answers = {"id": test.id, "predicted": classes[best], "confidence": confidence}
    pd.DataFrame(answers).to_parquet(out)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
