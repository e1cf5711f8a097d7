"""Learning under constraints, beside no constraints, and constraints at prediction only."""

import statistics
import warnings
from functools import partial

from common import arguments, fitted, report, timed

# isort: split
import datasets
import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.base import clone
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import KFold

import maxsum as ms

PENALTIES = 0.3, 1, 3
N_ITEMS, N_FEATURES = 30, 10


def epoch_seconds(model):
    return statistics.median(np.diff([record["seconds"] for record in model.history_]))


def three_ways(train, X, constraints, penalties):
    """Predictions without the constraints, with them at prediction only, and with them in both."""
    for way, penalty in enumerate(penalties):
        model = ms.MultiLabelClassifier(unary_penalty=penalty, verbose=False)
        model.set_params(constraints=constraints if way == 2 else None).fit(*train)
        yield model.set_params(constraints=constraints if way else None).predict(X)


def exact_matches(predictions, Y):
    return np.array([(own == Y).all(axis=1).mean() for own in predictions])


def best_penalties(X, Y, constraints):
    """For each of the three ways, on folds of the training rows: one fold if they are many."""
    folds = [*KFold(4, shuffle=True, random_state=0).split(X)][: 1 if len(Y) > 2000 else 4]
    scores = [
        sum(
            exact_matches(three_ways((X[a], Y[a]), X[b], constraints, [penalty] * 3), Y[b])
            for a, b in folds
        )
        for penalty in PENALTIES
    ]
    return np.take(PENALTIES, np.argmax(scores, axis=0))


def compare(name, train, test, constraints, holds):
    """Returns the exact match under the constraints, and the better one of the other two."""
    for kind, penalties in ("default", [None] * 3), ("tuned", best_penalties(*train, constraints)):
        predictions = [*three_ways(train, test[0], constraints, penalties)]
        matches, broken = exact_matches(predictions, test[1]), [sum(~holds(Y)) for Y in predictions]
        print(
            f"{name}, {kind} penalties: {matches[0]:.2%} without, {matches[1]:.2%} at prediction "
            f"only, {matches[2]:.2%} in training too; {broken[0]} rows broken without"
        )
        report(f"{name}, violations", broken[2], 0, not broken[2])
    plain, told = (ms.MultiLabelClassifier(constraints=own) for own in (None, constraints))
    seconds = [fitted(model.set_params(unary_penalty=1), *train) for model in (plain, told)]
    seconds += [timed(partial(model.predict, test[0]))[1] for model in (plain, told)]
    print(f"{name}: seconds to fit and to predict, without and with:", np.round(seconds, 2))
    ratio = epoch_seconds(told) / epoch_seconds(plain)
    report(f"{name}, an epoch", f"{ratio:.2f}x", "2x", ratio <= 2)
    return matches[2], max(matches[:2])


def report_gain(name, ours, others):
    report(f"{name}, exact match", f"{ours:.2%}", f"above {others:.2%}", ours > others)


def exactly_one(folder):
    parts = datasets.multilabel(folder, "scene")
    train, test = ((X[Y.sum(axis=1) == 1], Y[Y.sum(axis=1) == 1]) for X, Y in parts)
    rule = ms.Count(None, 1, at_least=1, at_most=1)
    ours = compare("scene", train, test, [rule], lambda Y: Y.sum(axis=1) == 1)[0]
    softmax = LogisticRegressionCV(max_iter=1000).fit(train[0], train[1].argmax(axis=1))
    peer = softmax.score(test[0], test[1].argmax(axis=1))
    report("scene, accuracy", f"{ours:.2%}", f"softmax regression's {peer:.2%}", ours >= peer)


def counted(folder, name):
    """The limits are the fewest and the most labels of a training row."""
    train, test = datasets.multilabel(folder, name)
    least, most = train[1].sum(axis=1).min(), train[1].sum(axis=1).max()
    rule = ms.Count(None, 1, at_least=least, at_most=most)

    def holds(Y):
        return (least <= Y.sum(axis=1)) & (Y.sum(axis=1) <= most)

    report_gain(name, *compare(f"{name}, {least} to {most} labels", train, test, [rule], holds))


def with_parents(folder):
    """Each pair of neighbouring labels gets a parent, which is on if either is."""
    parts = datasets.multilabel(folder, "yeast")
    train, test = ((X, np.hstack([Y, Y[:, ::2] | Y[:, 1::2]])) for X, Y in parts)
    parents = 14 + np.arange(14) // 2
    implies = [[0, 1], [0, -1]]
    rules = [ms.Linear([child, parents[child]], implies, at_most=0) for child in range(14)]

    def holds(Y):
        return (Y[:, :14] <= Y[:, parents]).all(axis=1)

    report_gain("yeast", *compare("yeast", train, test, rules, holds))


def assigned(scores):
    return linear_sum_assignment(scores, maximize=True)[1]


def perceptron(X, Y, epochs):
    """The averaged perceptron, with SciPy's solver as its oracle. Yields after each epoch."""
    (w, lag), rng, steps = np.zeros((2, N_ITEMS, N_FEATURES)), np.random.default_rng(0), 0
    for _ in range(epochs):
        for i in rng.permutation(len(X)):
            change = np.zeros_like(w)
            change[Y[i]] = X[i]
            change[assigned(X[i] @ w.T)] -= X[i]
            w, lag, steps = w + change, lag + steps * change, steps + 1
        yield (w - lag / steps).T


def matching(n_samples, noise):
    """The perceptron runs for as many epochs as suit a validation set, which is not timed."""
    rng = np.random.default_rng(1)
    w = rng.normal(size=(N_FEATURES, N_ITEMS))
    X = rng.normal(size=(n_samples + 1000, N_ITEMS, N_FEATURES))
    Y = np.array([assigned(x @ w + noise * rng.normal(size=(N_ITEMS, N_ITEMS))) for x in X])
    train, held, test = zip(*(np.split(own, [-1000, -500]) for own in (X, Y)), strict=True)

    def accuracy(weights, X, Y):
        return np.mean([assigned(x @ weights) for x in X] == Y)

    scores = np.array([accuracy(own, *held) for own in perceptron(*train, 50)])
    epochs = 1 + int(np.argmax(scores >= scores.max() - 0.001))
    weights, peer_seconds = timed(lambda: [*perceptron(*train, epochs)][-1], 3)
    model = ms.MaxSumClassifier(ms.Graph(N_ITEMS, []), constraints=[ms.AllDifferent(None)])
    seconds, name = fitted(model, *train, repeats=3), f"matching, {n_samples} at noise {noise}"
    (ours, to_predict), peer = timed(lambda: model.score(*test)), accuracy(weights, *test)
    plain = clone(model).set_params(constraints=None)
    fitted(plain, *train)
    late = plain.set_params(constraints=model.constraints).score(*test)
    print(f"{name}: {late:.2%} at prediction only; {to_predict / 0.5:.1f} ms a prediction")
    print(f"{name}: the true weights get {accuracy(w, *test):.2%}")
    report(name, f"{ours:.2%}", f"{peer:.2%}, from {epochs} epochs", ours >= peer)
    ratio = seconds / peer_seconds
    report(f"{name}, time", f"{seconds:.3f} s, {ratio:.2f}x", "0.5x", ratio <= 0.5)
    ratio = epoch_seconds(model) / epoch_seconds(plain)
    report(f"{name}, an epoch", f"{ratio:.2f}x", "2x", ratio <= 2)


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    data = arguments(__doc__).data
    exactly_one(data)
    counted(data, "medical")
    counted(data, "bibtex")
    with_parents(data)
    for size in 100, 1000:
        for spread in 0, 0.3, 1:
            matching(size, spread)
