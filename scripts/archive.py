"""Pack genreconf and its dependencies for Spark's executors: `python scripts/archive.py FOLDER`.

Build it with the Python version and on the platform that the executors have. There are two
archives, and the light one lacks the libraries for documents and encoders. Both hold compiled
kernels, and a list of the licences of what they carry.
"""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from importlib import metadata
from pathlib import Path

from genreconf.kernels import SHIPPED, portable_cpu

ROOT = Path(__file__).resolve().parent.parent
LIGHT, FULL = "genreconf-light.tar.gz", "genreconf-env.tar.gz"
FOR_DOCUMENTS = {"kreuzberg", "opencv-python-headless", "pypdfium2", "rapidocr"}
FOR_ENCODERS = {"onnxruntime", "tokenizers"}
LEFT_OUT = {"pyspark", "scikit-learn"}  # Spark brings the first, and no job imports the second.

# What Spark's workers import, and the commands below do not.
IMPORTS = "import pandas, pyarrow.pandas_compat, genreconf.hdfs"
CONFIG = """label = "code"
parts = "{field}-{rest}"
[nightly]
home = "home"
training = "coded.csv"
inbox = "new.csv"
"""
RULES = "text,code\n* midwife *,review\n"
LARGE_COPIES = 50  # Bayes has other kernels for a large training set.
COMMANDS = (
    "evaluate coded.csv --learner auto,forest --features words+pairs+chars+style --folds 2"
    " --hierarchy chain --out results",
    "train coded.csv --learner neighbours --shard-size 1 --model model",
    "train large.csv --learner bayes --model model",
    "train coded.csv --rules rules.csv --model model",
    "predict new.csv --model model --out coded/",
    "confusion coded.csv --predicted code --out confusion",
    "nightly",
    "export --out final/",
)


def build(folder: Path) -> None:
    """Install into a scratch folder, run each kind of job once, and pack the folder."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed = {re.split(r"[^\w-]", line)[0] for line in project["dependencies"]} - LEFT_OUT
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        target, everything = Path(scratch, "env"), Path(scratch, "everything")
        _install(needed - FOR_DOCUMENTS - FOR_ENCODERS, target)
        no_caches = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "genreconf", target / "genreconf", ignore=no_caches)
        _warm_up(target, Path(scratch))
        (target / "genreconf" / SHIPPED.name).touch()
        _pack(target, folder / LIGHT)
        _install(needed, everything)
        for path in everything.iterdir():
            if not (target / path.name).exists():
                path.rename(target / path.name)
        _pack(target, folder / FULL)


def _install(packages: set[str], target: Path) -> None:
    options = ["--quiet", "--no-compile", "--target", target, "-c", ROOT / "requirements.lock"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, *packages], check=True)
    for unused in [*target.glob("**/tests"), target / "pyarrow" / "include"]:
        shutil.rmtree(unused, ignore_errors=True)
    for unused in target.glob("pyarrow/*flight*"):
        unused.unlink()


def _warm_up(target: Path, scratch: Path) -> None:
    """Without site packages, so that a library which the light archive lacks is missed here."""
    for path in target.rglob("*.py"):  # Bytecode goes by file times, and tar drops fractions.
        os.utime(path, (int(path.stat().st_mtime),) * 2)
    environment = {"PYTHONPATH": str(target), "PYTHONDONTWRITEBYTECODE": "", "NUMBA_CACHE_DIR": ""}
    environment |= {"NUMBA_CPU_NAME": portable_cpu(), "NUMBA_CPU_FEATURES": ""}

    def python(*arguments: object) -> None:
        command = [sys.executable, "-S", *map(str, arguments)]
        subprocess.run(
            command, cwd=scratch, env=os.environ | environment, check=True, stdout=subprocess.PIPE
        )

    python("-m", "compileall", "-q", target / "genreconf")
    python("-c", IMPORTS)
    python(ROOT / "examples" / "synthetic.py", scratch)
    coded = scratch / "coded.csv"  # Quotes, and letters that fold to several, have kernels too.
    text = coded.read_text("utf-8").replace("ss", "ß")
    coded.write_text(f'{text}0,"two\nlines",{text.split(",")[-1]}', "utf-8")
    header, *rows = text.splitlines(keepends=True)
    copies = (
        f"{copy}-{row}".replace(",", f",{copy} ", 1) for copy in range(LARGE_COPIES) for row in rows
    )
    (scratch / "large.csv").write_text(header + "".join(copies), "utf-8")
    (scratch / "rules.csv").write_text(RULES)
    (scratch / "job.toml").write_text(CONFIG)
    for command in COMMANDS:
        python("-m", "genreconf", *command.split(), "--config", "job.toml")


def _pack(target: Path, archive: Path) -> None:
    packages = metadata.distributions(path=[str(target)])
    lines = [f"{each.name} {each.version}: {_licence(each.metadata)}\n" for each in packages]
    (target / "LICENCES.txt").write_text("".join(sorted(lines, key=str.lower)))
    with tarfile.open(archive, "w:gz", compresslevel=1) as packed:
        for path in target.iterdir():
            packed.add(path, path.name)


def _licence(fields: metadata.PackageMetadata) -> str:
    classifiers = fields.get_all("Classifier", [])
    classified = [line.rpartition(":: ")[2] for line in classifiers if line.startswith("License")]
    stated = fields.get("License-Expression") or ", ".join(classified) or fields.get("License")
    return (stated or "not stated").splitlines()[0]


if __name__ == "__main__":
    build(Path(sys.argv[1]))
