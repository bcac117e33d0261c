"""What a scikit-learn user would write for our other jobs: `python peer_jobs.py NAME PATH...`."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import joblib
import numpy as np
from peers import read
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from sklearn.pipeline import make_pipeline, make_union


def validate(model, inputs, labels):
    from sklearn.model_selection import StratifiedKFold, cross_val_predict

    warnings.simplefilter("ignore")
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    print((cross_val_predict(model, inputs, labels, cv=folds, n_jobs=2) == labels).mean())


def grid(path):
    """Words, pairs and character grams, as we use on short answers."""
    from sklearn.neighbors import KNeighborsClassifier

    frame = read(path)
    for idf in False, True:
        common = {"use_idf": idf, "sublinear_tf": idf, "dtype": np.float32}
        features = make_union(
            TfidfVectorizer(ngram_range=(1, 2), **common),
            TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), **common),
        )
        near = KNeighborsClassifier(20, weights="distance", metric="cosine")
        for learner in MultinomialNB(alpha=0.003), near:
            validate(
                make_pipeline(features, learner), frame.text.tolist(), frame.code.to_numpy(str)
            )


def parse(path):
    """The same pages and characters as we read."""
    import pypdfium2

    document, text = pypdfium2.PdfDocument(path), ""
    for number in range(min(len(document), 6)):
        if len(text) < 10_000:
            text += document[number].get_textpage().get_text_range()
    page = document[0].render(grayscale=True).to_pil().resize((496, 496))
    return text, (np.asarray(page).reshape(62, 8, 62, 8).min(axis=(1, 3)) < 200).ravel()


class StyleWords(CountVectorizer):
    """Counts of the words in three quarters of some genre's documents."""

    def fit_transform(self, texts, labels):
        counts = super().fit_transform(texts)
        shares = [(counts[labels == genre] > 0).mean(axis=0).A1 for genre in set(labels)]
        self.kept_ = np.max(shares, axis=0) >= 0.75
        return counts[:, self.kept_]

    def transform(self, texts):
        return super().transform(texts)[:, self.kept_]


def documents(folder):
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.svm import LinearSVC

    paths = sorted(Path(folder).glob("*/*.pdf"))
    texts, grids = zip(*joblib.Parallel(2)(map(joblib.delayed(parse), paths)), strict=True)
    labels = np.array([path.parent.name for path in paths])
    for learner in BernoulliNB(), LinearSVC(), RandomForestClassifier():
        validate(learner, np.array(grids, np.float32), labels)
    for features in StyleWords(), TfidfVectorizer(sublinear_tf=True):
        for learner in MultinomialNB(alpha=0.01), LinearSVC(), RandomForestClassifier():
            validate(make_pipeline(features, learner), list(texts), labels)


def tesseract(path):
    one_thread = os.environ | {"OMP_THREAD_LIMIT": "1"}  # It is fastest with a process per core.
    return subprocess.run(["tesseract", path, "-"], capture_output=True, env=one_thread).stdout


def scans(train, test):
    from sklearn.svm import LinearSVC

    train, test = (sorted(Path(folder).glob("*/*")) for folder in (train, test))
    texts = joblib.Parallel(2, prefer="threads")(map(joblib.delayed(tesseract), train + test))
    model = make_pipeline(TfidfVectorizer(sublinear_tf=True), LinearSVC())
    model.fit(texts[: len(train)], [path.parent.name for path in train])
    print(model.predict(texts[len(train) :]))


def encode(model, path):
    from sentence_transformers import SentenceTransformer

    print(SentenceTransformer(model, device="cpu").encode(list(read(path).text)))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
