"""The peers as whole programs: `python peers.py NAME TRAIN TEST OUT` trains, predicts and writes.

Each writes `id`, `predicted` and `confidence` to a Parquet file, and imports only what it needs.
"""

import os
import re
import sys
import tempfile

import numpy as np
import pandas as pd

THREADS = os.cpu_count()


def read(path):
    if path.endswith(".parquet") or os.path.isdir(path):
        return pd.read_parquet(path)
    if ".jsonl" in path:
        return pd.read_json(path, lines=True, dtype=False)
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def is_short(texts):
    return texts.str.len().mean() < 250


def tfidf(train, test, grams):
    """Sublinear tf-idf of words, with word pairs and character 3- to 5-grams if `grams`."""
    from scipy.sparse import hstack
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import normalize

    common = {"sublinear_tf": True, "dtype": np.float32}
    parts = [TfidfVectorizer(ngram_range=(1, 1 + grams), **common)]
    if grams:
        parts.append(TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), min_df=2, **common))
    fitted = hstack([part.fit_transform(train.text) for part in parts], format="csr")
    tested = hstack([part.transform(test.text) for part in parts], format="csr")
    return normalize(fitted), normalize(tested)


def best_and_gap(scores, classes):
    top = np.partition(scores, -2, axis=1)[:, -2:]
    return classes[scores.argmax(axis=1)], top[:, 1] - top[:, 0]


def sklearn_bayes(train, test):
    from sklearn.naive_bayes import MultinomialNB

    fitted, tested = tfidf(train, test, grams=False)
    model = MultinomialNB(alpha=0.01).fit(fitted, train.code)
    return best_and_gap(model.predict_joint_log_proba(tested), model.classes_)


def linear_svc(train, test):
    from sklearn.svm import LinearSVC

    fitted, tested = tfidf(train, test, grams=is_short(train.text))
    model = LinearSVC().fit(fitted, train.code)
    return best_and_gap(model.decision_function(tested), model.classes_)


def words(text):
    return " ".join(re.findall(r"\w+", text.lower()))


def fit_fast_text(train):
    import fasttext

    grams = {"wordNgrams": 2, "minn": 3, "maxn": 6} if is_short(train.text) else {}
    shuffled = train.sample(frac=1, random_state=0)
    with tempfile.NamedTemporaryFile("w") as file:
        pairs = zip(shuffled.code, shuffled.text, strict=True)
        file.writelines(f"__label__{code} {words(text)}\n" for code, text in pairs)
        file.flush()
        return fasttext.train_supervised(
            file.name, epoch=40, lr=0.8, dim=100, bucket=500_000, thread=THREADS, verbose=0, **grams
        )


def fast_text(train, test, model=None):
    model = model or fit_fast_text(train)
    labels, odds = model.predict([words(text) for text in test.text], k=2)
    return [one[0].removeprefix("__label__") for one in labels], [a - b for a, b in odds]


def topn_neighbours(train, test):
    from scipy.sparse import csr_matrix
    from sparse_dot_topn import sp_matmul_topn

    fitted, tested = tfidf(train, test, grams=is_short(train.text))
    classes, numbers = np.unique(train.code, return_inverse=True)
    near = sp_matmul_topn(tested, fitted.T.tocsr(), top_n=20, n_threads=THREADS)
    members = csr_matrix((np.ones(len(numbers), "f4"), numbers, np.arange(len(numbers) + 1)))
    return best_and_gap((near.power(4) @ members).toarray(), classes)


def hiclass_bayes(train, test):
    """One Bayes per parent. The levels are the prefixes whose lengths `LEVELS` lists."""
    from hiclass import LocalClassifierPerParentNode
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.naive_bayes import MultinomialNB

    grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), min_df=2, sublinear_tf=True)
    levels = [int(end) for end in os.environ["LEVELS"].split(",")]
    paths = [[code[:end] for end in levels] for code in train.code]
    model = LocalClassifierPerParentNode(MultinomialNB(alpha=0.01))
    model.fit(grams.fit_transform(train.text), paths)
    return model.predict(grams.transform(test.text))[:, -1], 0.0


if __name__ == "__main__":
    name, train_path, test_path, out = sys.argv[1:]
    test = read(test_path)
    predicted, confidence = globals()[name](read(train_path), test)
    pd.DataFrame({"id": test.id, "predicted": predicted, "confidence": confidence}).to_parquet(out)
