"""Made-up documents of three genres, as PDFs."""

import random

from matplotlib import rc_context
from matplotlib.figure import Figure

WORDS = {
    "letter": "dear thank you for your kind note we hope that this will reach sincerely",
    "slides": "agenda goals roadmap summary questions overview next steps results",
    "form": "name address date signature tick box number postcode applicant office",
}


def write_pdf(path, genre, seed):
    draw, words = random.Random(seed), WORDS[genre].split()
    figure = Figure(figsize=(10, 6) if genre == "slides" else (8.3, 11.7))
    lines, size, length = {"letter": (24, 11, 13), "slides": (5, 26, 4), "form": (10, 11, 2)}[genre]
    for line in range(lines + draw.randrange(3)):
        height = 0.88 - line * 0.6 / lines
        text = " ".join(draw.choices(words, k=length - draw.randrange(2)))
        figure.text(0.1, height, text, fontsize=size, family="Helvetica", weight="medium")
        if genre == "form":
            figure.add_axes((0.45, height - 0.01, 0.4, 0.035), xticks=[], yticks=[])
    path.parent.mkdir(parents=True, exist_ok=True)
    with rc_context({"pdf.use14corefonts": True}):
        figure.savefig(path, format="pdf")
    return path
