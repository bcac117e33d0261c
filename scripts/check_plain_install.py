"""Check that the installed program gives the stored answers of a model with an encoder."""

import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path

MODEL = Path(__file__).resolve().parent.parent / "tests" / "stored" / "v2-encoder"
EXPECTED = MODEL / "expected.jsonl"


def read_rows(path: Path) -> list[dict]:
    """The rows of a JSON Lines file."""
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def main() -> None:
    """Exit with a message at the first answer that differs."""
    program = Path(sys.executable).with_name("genreconf")
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out.jsonl")
        subprocess.run([program, "predict", EXPECTED, "--model", MODEL, "--out", out], check=True)
        rows = read_rows(out)
    for row, expected in zip(rows, read_rows(EXPECTED), strict=True):
        # Another processor or release of ONNX Runtime can move a confidence slightly.
        is_close = math.isclose(row["confidence"], expected["confidence"], abs_tol=0.01)
        if row["predicted"] != expected["predicted"] or not is_close:
            sys.exit(f"Expected {expected}, but got {row}")
    print(f"All {len(rows)} answers are as stored.")


if __name__ == "__main__":
    main()
