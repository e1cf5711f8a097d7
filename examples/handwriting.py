"""Train a handwriting recogniser, and compare it with reading each character alone.

With no argument, it reads times of day, put together from the handwritten digits that
scikit-learn ships. Given the OCR letters (see docs/benchmarks/index.md), it reads words.
"""

import argparse

import numpy as np
from sklearn.datasets import load_digits

import maxsum as ms


def times_of_day():
    """Quarter hours such as 0945. No image is used for both training and testing."""
    images, digits = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    for part in np.array_split(np.arange(len(digits)), 2):
        Y = [list(f"{rng.integers(24):02}{15 * rng.integers(4):02}") for _ in range(500)]
        by_digit = {str(digit): part[digits[part] == digit] for digit in range(10)}
        yield [images[[rng.choice(by_digit[digit]) for digit in time]] for time in Y], Y


def words(path):
    """One fold to train on, and nine to test on."""
    letters = np.load(path)
    X = np.split(letters["X"], letters["offsets"][1:-1])
    for part in (letters["folds"] == 1, letters["folds"] != 1):
        yield [X[i] for i in np.flatnonzero(part)], [list(word) for word in letters["words"][part]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("letters", nargs="?", help="the path of letters.npz")
    path = parser.parse_args().letters
    (X, Y), (X_test, Y_test) = words(path) if path else times_of_day()

    chain = ms.MaxSumClassifier(graph="chain").fit(X, Y)
    alone = ms.MaxSumClassifier().fit([ms.Sample(x, edges=[]) for x in X], Y)
    X_alone = [ms.Sample(x, edges=[]) for x in X_test]
    print(f"each character alone: {alone.score(X_alone, Y_test):.1%} right")
    print(f"in a chain:           {chain.score(X_test, Y_test):.1%} right")


if __name__ == "__main__":
    main()
