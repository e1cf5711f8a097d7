"""Hierarchical labels: rows wholly right beside classifiers over whole label sets; calibration."""

from common import arguments, report

# isort: split
import time
import warnings

import numpy as np
from datasets import hierarchy
from learning.calibration import calibration_error, figures
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import maxsum as ms

RBF_TARGETS = {"imclef07d": 0.822, "cellcycle": 0.059, "eisen": 0.081, "enron": 0.076}


def synthetic(n_train=4000, n_test=3000, n_features=30):
    """A tree of 5 × 6 × 10 leaves. Each tag moves its parent's mean, and a row adds noise."""
    rng, parents, level = np.random.default_rng(0), [], [-1]
    for n_children in 5, 6, 10:
        first = len(parents)
        parents += np.repeat(level, n_children).tolist()
        level = np.arange(first, len(parents))
    paths = np.eye(len(parents), dtype=int)
    for tag, parent in enumerate(parents):
        paths[tag] += paths[parent] if parent >= 0 else 0
    Y = paths[rng.choice(level, n_train + n_test)]
    X = Y @ rng.normal(scale=0.5, size=(len(parents), n_features))
    X += rng.normal(size=X.shape)
    return (X[:n_train], Y[:n_train]), (X[n_train:], Y[n_train:]), parents


def prepared(name, classifier):
    """Enron's features say which words occur, and do better unscaled."""
    steps = [] if name == "enron" else [SimpleImputer(), StandardScaler()]
    return make_pipeline(*steps, classifier)


def timed_fit(model, *data):
    began = time.process_time()
    return model.fit(*data), time.process_time() - began


def over_sets(model, train, test):
    """The share of rows right, and the seconds of the fit, with a class for each label set."""
    sets, numbers = np.unique(train[1], axis=0, return_inverse=True)
    model, seconds = timed_fit(model, train[0], numbers)
    return (sets[model.predict(test[0])] == test[1]).all(axis=1).mean(), seconds


def compare(name, kind, folder):
    train, (X, Y), parents = synthetic() if name == "synthetic" else hierarchy(folder, name)
    node_model = peer = prepared(name, SVC(C=10))
    if kind == "linear":
        grid, fold = {"C": [0.01, 0.1, 1, 10]}, ShuffleSplit(1, test_size=0.3, random_state=0)
        node_model, peer = None, prepared(name, GridSearchCV(LogisticRegression(), grid, cv=fold))
    theirs, their_seconds = over_sets(peer, train, (X, Y))
    ours = ms.MultiLabelClassifier(hierarchy=parents, node_model=node_model)
    model, seconds = timed_fit(ours, *train)
    predicted, ones = model.predict(X), model.predict_proba(X).ravel()
    right = (is_right := (predicted == Y).all(axis=1)).mean()
    print(f"{name}, {kind}: {seconds:.1f} s. The peer gets {theirs:.2%} in {their_seconds:.1f} s")
    least = theirs
    if kind == "rbf" and name in RBF_TARGETS:
        least = RBF_TARGETS[name] - np.sqrt(RBF_TARGETS[name] * (1 - RBF_TARGETS[name]) / len(Y))
    report("  rows wholly right", f"{right:.2%}", f"{least:.2%}", right >= least)
    entries = figures(np.column_stack([1 - ones, ones]), Y.ravel())
    error, loss = calibration_error(*entries[:2]), entries[2].mean()
    report("  calibration error", f"{error:.4f}, log loss {loss:.4f}", "0.03", error <= 0.03)
    of_rows = calibration_error(np.exp(model.log_likelihood(X, predicted)), is_right)
    shares = np.tile((train[1].sum(axis=0) + 0.5) / (len(train[1]) + 1), len(Y))
    blind = figures(np.column_stack([1 - shares, shares]), Y.ravel())[2].mean()
    print(f"  of whole rows {of_rows:.3f}. The tags' frequencies alone have log loss {blind:.4f}")


if __name__ == "__main__":
    given = arguments(__doc__, only="the sets to run, with commas", kind='"linear" or "rbf" alone')
    warnings.simplefilter("ignore")
    for name in given.only.split(",") if given.only else [*RBF_TARGETS, "synthetic"]:
        # An SVC of 300 classes has 45,000 pairs to fit and to ask.
        kinds = ["linear"] if name == "synthetic" else ["linear", "rbf"]
        for kind in [given.kind] if given.kind else kinds:
            compare(name, kind, given.data)
