"""Write the synthetic example: `python examples/synthetic.py FOLDER`.

It imitates answers to "What did you study?", with codes shaped like those in Kaptein's thesis. The
answers, the codes and their titles are all made up by this script.
"""

import csv
import random
import sys
from pathlib import Path

PARTS = "{level:1}{sublevel:1}{field:2}{subfield:2}-{serial}-{track}-{phase}"
UNKNOWN = "-0004"

LEVELS = {
    "41": ("Short vocational", ["course in", "certificate", "evening class", "training in"]),
    "43": ("Vocational diploma", ["diploma", "apprenticeship", "vocational college", "diploma in"]),
    "52": ("Bachelor", ["bachelor of", "BSc", "first degree in", "undergraduate"]),
    "60": ("Master", ["master of", "MSc", "masters in", "postgraduate"]),
}
FIELDS = {
    "0510": (
        "primary teaching",
        ["primary teaching", "primary school teacher", "teaching infants"],
    ),
    "0520": ("secondary teaching", ["secondary teaching", "maths teacher", "teaching languages"]),
    "3110": ("accounting", ["accounting", "bookkeeping", "accountancy and audit", "tax and audit"]),
    "3150": ("business", ["business administration", "management", "business economics"]),
    "3170": ("marketing", ["marketing", "sales and advertising", "marketing management"]),
    "5410": ("software", ["computer science", "C++ programming", "software engineering"]),
    "5420": ("networks", ["network administration", "computer networks", "IT support"]),
    "6210": ("electrics", ["electrical engineering", "electronics", "electrical installation"]),
    "6230": ("mechanics", ["mechanical engineering", "welding", "car mechanics", "metalwork"]),
    "8110": ("nursing", ["nursing", "nurse", "hospital nursing", "district nursing"]),
    "8140": ("care", ["elderly care", "social care", "home care assistant", "child care"]),
    "9110": ("cookery", ["cookery", "chef", "catering", "bakery and pastry"]),
}
VAGUE = {"05": "teaching", "31": "economics", "54": "computers", "62": "engineering", "81": "care"}
TRACKS = {"NVT": ("", [""]), "DUA": (", with work", ["part-time", "day release", "while working"])}
FILLERS = ["", "", "", "I did", "finished", "some kind of", "two years of", "I think"]


def codebook():
    """Rows of code and title, with the levels as titles only."""
    rows = [(UNKNOWN, "Does not know"), *((code, level[0]) for code, level in LEVELS.items())]
    return rows + [
        (
            f"{level}{field}-1-{track}-NVT",
            f"{LEVELS[level][0]}: {FIELDS[field][0]}{TRACKS[track][0]}",
        )
        for level in LEVELS
        for field in FIELDS
        for track in TRACKS
    ]


def records(count, seed=0):
    """Rows of id, text and code. Some answers are vague or misspelled, and a few codes wrong."""
    draw = random.Random(seed)
    rows = []
    for number in range(count):
        level, field = draw.choice(list(LEVELS)), draw.choice(list(FIELDS))
        track = "DUA" if draw.random() < 0.25 else "NVT"
        subject = draw.choice(FIELDS[field][1])
        words = [
            draw.choice(FILLERS),
            draw.choice(LEVELS[level][1]) if draw.random() < 0.88 else "",
            VAGUE.get(field[:2], subject) if draw.random() < 0.12 else subject,
            draw.choice(TRACKS[track][1]),
        ]
        text = " ".join(filter(None, words))
        if draw.random() < 0.3:
            lost = draw.randrange(len(text))
            text = text[:lost] + text[lost + 1 :]
        if draw.random() < 0.02:
            field = draw.choice(list(FIELDS))
        code = f"{level}{field}-1-{track}-NVT"
        if draw.random() < 0.01:
            text, code = draw.choice(["no idea", "don't know", "cannot remember"]), UNKNOWN
        rows.append((f"{seed}-{number:05}", text, code))
    return rows


def write_table(path, header, rows):
    """Write a CSV file, and any folders that it needs."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def write(folder):
    """Write the training set, some new records, the code book and one night's inbox."""
    new = [row[:2] for row in records(500, seed=1)]
    write_table(Path(folder, "coded.csv"), ("id", "text", "code"), records(3000))
    write_table(Path(folder, "new.csv"), ("id", "text"), new)
    write_table(Path(folder, "codebook.csv"), ("code", "title"), codebook())
    write_table(Path(folder, "incoming/2025-01-31/answers.csv"), ("id", "text"), new)


if __name__ == "__main__":
    write(sys.argv[1])
