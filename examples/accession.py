"""The archive of docs/tutorial-archive.md, and its archivist. All the documents are made up.

python examples/accession.py write FOLDER      write FOLDER/unsorted
python examples/accession.py sample FOLDER     copy a random sample to FOLDER/sample/GENRE
python examples/accession.py review FOLDER     move FOLDER/sorted/review/* to their genres
"""

import random
import shutil
import sys
import zipfile
from pathlib import Path

DOCUMENTS, SAMPLE = 400, 120
SENTENCES = {
    "letter": [
        "Thank you for your letter about the {}.",
        "I am sorry that the {} has taken so long.",
        "Please let me know what you think of the {}.",
        "I hope to see you when the {} is finished.",
    ],
    "minutes": [
        "The committee discussed the {}.",
        "It was resolved that the {} be approved.",
        "The chair reported on the {}.",
        "The motion on the {} was carried.",
    ],
    "invoice": [
        "Repairs to the {}, 3 hours at 40.00",
        "Materials for the {}, net 125.50",
        "Payment for the {} is due in 30 days.",
        "Total for the {}, with tax 310.20",
    ],
}
SUBJECTS = ["roof", "library", "garden", "boiler", "exhibition", "car park", "kitchen", "organ"]


def genre_of(path):
    """The true genre. It follows from the number in the file's name, which no model sees."""
    return list(SENTENCES)[int(path.stem) % len(SENTENCES)]


def lines_of(path):
    """A document's text. A quarter of its sentences may come from any genre."""
    draw = random.Random(path.stem)
    genres = [
        genre_of(path) if draw.random() < 0.75 else draw.choice(list(SENTENCES))
        for _ in range(draw.randint(3, 12))
    ]
    return [draw.choice(SENTENCES[genre]).format(draw.choice(SUBJECTS)) for genre in genres]


def pdf_of(lines):
    """A PDF of one page."""
    content = "BT /F 12 Tf 18 TL 70 770 Td " + "".join(f"({line}) ' " for line in lines) + "ET"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Contents 4 0 R "
        "/Resources << /Font << /F 5 0 R >> >> >>",
        f"<< /Length {len(content)} >>\nstream\n{content}\nendstream",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    body, offsets = "%PDF-1.7\n", "xref\n0 6\n0000000000 65535 f \n"
    for number, text in enumerate(objects, start=1):
        offsets += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{text}\nendobj\n"
    trailer = f"trailer\n<< /Size 6 /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF\n"
    return (body + offsets + trailer).encode()


def write(folder):
    """Write PDFs, a ZIP of two more, a duplicate and a file that is cut short."""
    unsorted = Path(folder, "unsorted")
    unsorted.mkdir(parents=True, exist_ok=True)
    *loose, packed, also_packed = (unsorted / f"{number:03}.pdf" for number in range(DOCUMENTS))
    for path in loose:
        path.write_bytes(pdf_of(lines_of(path)))
    with zipfile.ZipFile(unsorted / "box.zip", "w") as box:
        for path in packed, also_packed:
            box.writestr(path.name, pdf_of(lines_of(path)))
    (unsorted / "copies").mkdir(exist_ok=True)
    shutil.copy(loose[0], unsorted / "copies")
    (unsorted / "copies" / "torn.pdf").write_bytes(loose[1].read_bytes()[:100])


def sample(folder):
    """Do the archivist's first task: sort copies of a random sample."""
    for path in random.Random(0).sample(sorted(Path(folder, "unsorted").glob("*.pdf")), SAMPLE):
        genre_folder = Path(folder, "sample", genre_of(path))
        genre_folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, genre_folder)


def review(folder):
    """Do the archivist's second task: move each document in `review` to its genre."""
    waiting = Path(folder, "sorted", "review")
    paths = sorted(waiting.rglob("*.pdf"))
    for path in paths:
        moved = Path(folder, "sorted", genre_of(path), path.relative_to(waiting))
        moved.parent.mkdir(parents=True, exist_ok=True)
        path.rename(moved)
    print(f"Moved {len(paths)} documents.")


if __name__ == "__main__":
    {"write": write, "sample": sample, "review": review}[sys.argv[1]](*sys.argv[2:])
