"""Pack genreconf and its dependencies for Spark's executors: `python scripts/archive.py FILE`.

Build it with the Python version and on the platform that the executors have. PySpark is left out,
because executors get it from Spark. The kernels are compiled into it, so that executors with the
same kind of processor need not compile them.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def build(archive: Path) -> None:
    """Install into a scratch folder, run each kind of job once, and pack the folder."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed = [name for name in project["dependencies"] if not name.startswith("pyspark")]
    with tempfile.TemporaryDirectory() as scratch:
        target = Path(scratch, "env")
        options = ["--quiet", "--no-compile", "--target", target, "-c", ROOT / "requirements.lock"]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, *needed], check=True)
        shutil.copytree(
            ROOT / "genreconf", target / "genreconf", ignore=shutil.ignore_patterns("__pycache__")
        )
        for path in target.rglob("*.py"):  # Caches go by file times, and tar drops fractions.
            os.utime(path, (int(path.stat().st_mtime),) * 2)
        _warm_up(target, Path(scratch))
        archive.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(archive, "w:gz", compresslevel=1) as packed:
            for path in target.iterdir():
                packed.add(path, path.name)


def _warm_up(target: Path, scratch: Path) -> None:
    environment = os.environ | {"PYTHONPATH": str(target), "PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run([sys.executable, ROOT / "examples" / "synthetic.py", scratch], check=True)
    coded = scratch / "coded.csv"  # Letters that fold to several have a kernel of their own.
    coded.write_text(coded.read_text("utf-8").replace("ss", "ß"), "utf-8")
    command = [sys.executable, "-m", "genreconf", "evaluate", "coded.csv", "--label", "code"]
    command += ["--learner", "auto,forest", "--features", "words+pairs+chars+style", "--folds", "2"]
    command += ["--parts", "{field}-{rest}", "--hierarchy", "chain", "--out", "results"]
    subprocess.run(command, cwd=scratch, env=environment, check=True, capture_output=True)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
