"""Hidden states: crosses on a grid beside pystruct's latent model, and handwriting."""

from common import arguments, fitted, report

# isort: split
import datasets
import numpy as np
from cycles import pystruct

import maxsum as ms

# Chosen on fold 0, after training on the other eight.
OCR_STATES = 3


def crosses(given):
    """Ten draws, each of 10 images to learn from and 200 to test on."""
    rows = []
    for seed in range(10):
        X, Y = datasets.crosses(seed, 210)
        row = []
        for states in None, [1, 2]:
            model = ms.MaxSumClassifier(hidden_states=states)
            row += [fitted(model, X[:10], Y[:10]), model.score(X[10:], Y[10:])]
        peer = pystruct(given, f"crosses {seed}")
        rows.append(row + ([peer[0], np.mean(peer[1] == Y[10:])] if peer else []))
    _, plain, seconds, ours, *peer = np.mean(rows, axis=0)
    print(f"crosses: {plain:.2%} without hidden states, {ours:.2%} with, in {seconds:.2f} s")
    if peer:
        report("crosses, pixels", f"{ours:.2%}", f"pystruct's {peer[1]:.2%}", ours >= peer[1])
        speed = peer[0] / seconds
        report("crosses, speed", f"{speed:.0f}× pystruct's {peer[0]:.1f} s", "10×", speed >= 10)


def handwriting(folder):
    test, train = datasets.ocr(folder)
    for states in None, OCR_STATES:
        model = ms.MaxSumClassifier(hidden_states=states)
        seconds, accuracy = fitted(model, *train), model.score(*test)
        print(f"handwriting, {states or 1} for each letter: {accuracy:.2%} in {seconds:.1f} s")
    report("handwriting, nine folds", f"{accuracy:.2%}", "90%", accuracy >= 0.9)


if __name__ == "__main__":
    given = arguments(__doc__, pystruct="a Python 3.6 with pystruct 0.3.2 and ad3")
    crosses(given)
    handwriting(given.data)
