"""The office of docs/tutorial-survey.md, and its coders.

python examples/survey.py write FOLDER         the code book, and a backlog of uncoded answers
python examples/survey.py code FOLDER DATE     fill in that night's sheets with the true codes
"""

import json
import sys
from pathlib import Path

import openpyxl
import synthetic

ANSWERS = synthetic.records(8000, seed=7)
TRUE_CODES = {id: code for id, _, code in ANSWERS}


def write(folder):
    """Write the code book and ten days' inboxes. All the answers arrive on the first day."""
    rows = [
        (id, text, ("north", "south")[number % 2]) for number, (id, text, _) in enumerate(ANSWERS)
    ]
    synthetic.write_table(Path(folder, "codebook.csv"), ("code", "title"), synthetic.codebook())
    answers = Path(folder, "inbox", "2025-01-01", "answers.csv")
    synthetic.write_table(answers, ("id", "text", "region"), rows)
    for day in range(2, 11):
        Path(folder, "inbox", f"2025-01-{day:02}").mkdir(exist_ok=True)
    Path(folder, "returned").mkdir(exist_ok=True)


def code(folder, date):
    """Do the coders' work: fill in the column `decision`, and save each sheet in `returned`."""
    night = Path(folder, "home", "runs", date)
    outputs = json.loads((night / "manifest.json").read_text())["outputs"]
    for name in "review", "audit":
        workbook = openpyxl.load_workbook(night / outputs[name])
        header, *rows = workbook.active.rows
        column = {cell.value: position for position, cell in enumerate(header)}
        for row in rows:
            row[column["decision"]].value = TRUE_CODES[row[column["id"]].value]
        workbook.save(Path(folder, "returned", f"{name}-{date}.xlsx"))
        print(f"Filled in {len(rows)} rows of {name}.xlsx.")


if __name__ == "__main__":
    {"write": write, "code": code}[sys.argv[1]](*sys.argv[2:])
