"""OCR letters, trained on fold 1 and tested on the other nine, beside CRFsuite's perceptron."""

import tempfile
import warnings
from pathlib import Path

from common import data_folder, report, timed

# isort: split
import numpy as np
import pycrfsuite
from sklearn.exceptions import ConvergenceWarning

import maxsum as ms

REPEATS = 9
PYSTRUCT_C, PYSTRUCT_INTERVAL = 0.1, (229.95, 248.19)


def load(folder):
    """Training and test words, each as (images, letters)."""
    letters = np.load(folder / "learning/ocr/letters.npz")
    X, Y = (np.split(letters[name], letters["offsets"][1:-1]) for name in "Xy")
    parts = np.flatnonzero(letters["folds"] == 1), np.flatnonzero(letters["folds"] != 1)
    return [([X[i] for i in part], [Y[i] for i in part]) for part in parts]


def accuracy(predictions, Y):
    return np.mean(np.concatenate(predictions).astype(int) == np.concatenate(Y))


def crfsuite(train, test):
    """Accuracy, and the seconds of training alone, with the data already handed over."""

    def attributes(word):
        return [["bias", *map(str, np.flatnonzero(letter))] for letter in word]

    trainer, tagger = pycrfsuite.Trainer("ap", verbose=False), pycrfsuite.Tagger()
    trainer.set_params({"max_iterations": 10})
    for word, letters in zip(*train, strict=True):
        trainer.append(attributes(word), list(map(str, letters)))
    with tempfile.TemporaryDirectory() as scratch:
        path = str(Path(scratch) / "model")
        _, seconds = timed(lambda: trainer.train(path), REPEATS)
        tagger.open(path)
        return accuracy([tagger.tag(attributes(word)) for word in test[0]], test[1]), seconds


def pystruct_objective(classifier, X, Y):
    """½‖w‖² + C Σ hinge, with the hinge from a Viterbi pass of its own."""
    table, hinge = classifier.pairwise_weights_, 0.0
    for word, y in zip(X, Y, strict=True):
        unary = word @ classifier.unary_weights_
        first, *rest = unary + 1 - np.eye(26)[y]
        for scores in rest:
            first = (first[:, None] + table).max(axis=0) + scores
        hinge += first.max() - unary[range(len(y)), y].sum() - table[y[:-1], y[1:]].sum()
    return classifier.weights_ @ classifier.weights_ / 2 + PYSTRUCT_C * hinge


def main():
    train, test = load(data_folder(__doc__))
    classifier = ms.MaxSumClassifier(verbose=False).fit(*train)  # compiles
    _, seconds = timed(lambda: classifier.fit(*train), REPEATS)
    right = accuracy(classifier.predict(test[0]), test[1])
    peer_right, peer_seconds = crfsuite(train, test)
    report("letters right", f"{right:.2%}; CRFsuite {peer_right:.2%}", "80.1%", right >= 0.801)
    measured = f"{seconds:.3f} s; CRFsuite {peer_seconds:.3f} s; ratio {seconds / peer_seconds:.2f}"
    report("training time", measured, "at most 1", seconds <= peer_seconds)

    alpha = 1 / (PYSTRUCT_C * len(train[0]))
    classifier.set_params(alpha=alpha, smoothing=0, fit_intercept=False, tol=0, max_epochs=200)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        _, seconds = timed(lambda: classifier.fit(*train))
    value, (low, high) = pystruct_objective(classifier, *train), PYSTRUCT_INTERVAL
    measured = f"{value:.2f} after 200 epochs, {seconds:.2f} s"
    report("pystruct's objective", measured, f"{low} to {high}", low <= value <= high)


if __name__ == "__main__":
    main()
