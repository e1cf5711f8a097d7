"""Small seeded training sets."""

import numpy as np

import maxsum as ms


def separable(graph, seed, *, table=None, n_samples=8, k=3, d=4):
    """Samples whose labels a hidden linear model prefers clearly."""
    rng = np.random.default_rng(seed)
    weights = rng.normal(size=(d, k))
    table = rng.normal(size=(k, k)) / 2 if table is None else table
    X, Y = [], []
    while len(X) < n_samples:
        features = rng.normal(size=(graph.n_nodes, d))
        problem = ms.Problem(graph, features @ weights, table)
        labels = ms.solve(problem).labels
        handicapped = ms.solve(problem.with_unary(problem.unary - 0.2 * np.eye(k)[labels]), "lp")
        if handicapped.status == "optimal" and (handicapped.labels == labels).all():
            X.append(features)
            Y.append(labels)
    return X, Y


def noisy_chains(seed, n_samples=60, k=3):
    """Labels tend to repeat, and each node sees its own through noise."""
    rng = np.random.default_rng(seed)
    Y = [
        np.cumsum(rng.random(rng.integers(3, 12)) < 0.15) + rng.integers(k)
        for _ in range(n_samples)
    ]
    Y = [labels % k for labels in Y]
    return [np.eye(k)[labels] + rng.normal(scale=0.7, size=(len(labels), k)) for labels in Y], Y


def all_scores(problem):
    return {labels: problem.score(labels) for labels in np.ndindex(*problem.n_labels)}


def assert_separates(classifier, X, Y):
    """By brute force, each true labelling beats every other."""
    for problem, labels in zip(classifier.problems(X), Y, strict=True):
        scores = all_scores(problem)
        truth = scores.pop(tuple(classifier.classes_.tolist().index(label) for label in labels))
        assert truth > max(scores.values(), default=-np.inf)
