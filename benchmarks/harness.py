"""What the cases share: the data, ways to run a job, and the printing of results."""

import fcntl
import io
import statistics
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from costs import process, timed
from peers import read

from genreconf import cli

HERE = Path(__file__).parent
ISCO = "{major:1}{submajor:1}{minor:1}{unit:1}"
PARTS = {
    "naics": "{sector:2}{subsector:1}{group:1}{industry:1}{national:1}",
    "kldb": "{area:2}{group:1}{subgroup:1}{level:1}",
    "jobads": ISCO,
    "onet": "{major:2}-{minor:1}{broad:2}{detail:1}.{onet}",
    "esco": ISCO,
    "clinc": "{domain}/{intent}",
    "news20": "{top}.{second}.{rest}",
    "brown": "{group}/{genre}",
}
CODED = "naics", "kldb", "jobads", "onet"
BAYES = "--learner", "bayes", "--features", "words"
LEARNER_ONLY = "--reliability", "none"
COMPARISON = "Work", "Peer", "Ours", "Peer's", "Ratio", "Target", "Note"


@dataclass
class Bench:
    """The setting of one case."""

    data: Path
    shared: Path  # Lasts for the whole run.
    scratch: Path  # Lasts for this case.
    repeats: int
    scale: float

    def file(self, name, side):
        return str(next(self.data.glob(f"*/{name}/{side}.*")))

    def files(self, name):
        return self.file(name, "train"), self.file(name, "test")

    def scaled(self, count):
        return max(1, round(count * self.scale))

    def once(self, name, make):
        """A shared path, which `make(path)` fills for the first case that asks."""
        path = self.shared / name
        with open(f"{path}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                make(self.scratch / name)
                (self.scratch / name).rename(path)  # So a failure leaves nothing half made.
        return path

    def trained(self, name):
        """A set's model with default settings."""
        options = self.file(name, "train"), "--label", "code", *parts_of(name)
        return self.once(f"{name}-model", lambda path: here("train", *options, "--model", path))

    def featurised(self, name):
        """A folder of documents, parsed."""
        return self.once(name, lambda path: here("featurise", self.data / name, "--out", path))

    def median(self, measure, under=5):
        """The run of median time, or the only run if it takes more than `under` seconds.

        A run that compiled a kernel does not count: that happens once for an installation.
        """
        compiled, costs = _compiled_kernels(), [measure()]
        if _compiled_kernels() != compiled:
            costs = [measure()]
        if costs[0].seconds < under:
            costs += [measure() for _ in range(self.repeats - 1)]
        middle = statistics.median_low(cost.seconds for cost in costs)
        return next(cost for cost in costs if cost.seconds == middle)

    def timed(self, work, under=5):
        return self.median(lambda: timed(work), under)

    def warm(self, work):
        """The time of a function, after one run that does not count."""
        work()
        return self.timed(work)

    def command(self, *arguments, under=5):
        """The cost of one of our commands, as a whole process."""
        return self.median(lambda: genreconf(*arguments), under)

    def ours(self, train, test, *options, under=5):
        """The cost of `train` and `predict` as whole processes, and the predictions."""
        model, out = self.scratch / "model", self.scratch / "ours.parquet"
        training = "train", train, "--label", "code", "--model", model, *options
        predicting = "predict", test, "--model", model, "--out", out
        cost = self.median(lambda: genreconf(*training) + genreconf(*predicting), under)
        return cost, pd.read_parquet(out)

    def peer(self, name, train, test, under=5, **environment):
        """The cost of a program in peers.py, and its predictions."""
        out = self.scratch / "peer.parquet"
        command = sys.executable, HERE / "peers.py", name, train, test, out
        try:
            cost = self.median(lambda: process(*command, **environment), under)
        except RuntimeError:  # fastText can stop on a NaN. This avoids that, but slows it down.
            row(f"{name} failed, and runs again with MALLOC_PERTURB_=255")
            cost = process(*command, MALLOC_PERTURB_="255", **environment)
        return cost, pd.read_parquet(out)


def _compiled_kernels():
    return {(path, path.stat().st_mtime) for path in Path(cli.__file__).parent.rglob("*.nbc")}


def parts_of(name):
    return ("--parts", PARTS[name]) if name in PARTS else ()


def genreconf(*arguments, **options):
    """Run a command in a process of its own, and return its cost."""
    return process(sys.executable, "-m", "genreconf", *arguments, **options)


def here(*arguments, allowed=(0,)):
    """Run a command in this process, and return its exit status."""
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as log:
        status = cli.main(list(map(str, arguments)))
    assert status in allowed, log.getvalue()
    return status


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def marks(predictions, test):
    """Whether each prediction is right, the most confident first."""
    truth = read(test).set_index("id").code
    ranked = predictions.sort_values("confidence", ascending=False, kind="stable")
    return ranked.predicted.to_numpy() == truth[ranked.id].to_numpy()


def accuracies(test, *predictions):
    return "accuracy " + ", ".join(f"{marks(one, test).mean():.3f}" for one in predictions)


def accuracy_and_coverage(predictions, test):
    """In brackets is the largest share, in order of confidence, that is 90% right."""
    right = marks(predictions, test)
    on_target = np.flatnonzero(np.cumsum(right) >= 0.9 * np.arange(1, len(right) + 1))
    return f"{right.mean():.3f} ({(on_target.max(initial=-1) + 1) / len(right):.2f})"


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def compare(work, peer_name, ours, theirs, target, note=""):
    """A row under the `COMPARISON` header."""
    ratio = theirs.seconds / ours.seconds
    verdict = f"{target}x" if target else ""
    if target and ratio < target:
        verdict += " (missed)"
    row(work, peer_name, ours, theirs, f"{ratio:.2f}x", verdict, note)
