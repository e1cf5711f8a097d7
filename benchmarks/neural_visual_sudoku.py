"""Sudoku whose clues are MNIST images. The graph is given; digits and rules are learned at once."""

from collections import Counter

from common import arguments, report, timed
from neural_common import convolution, count_parameters, distort, read_sudoku, train

# isort: split
import numpy as np
import torch
from torch import nn

import maxsum as ms
from maxsum.tasks import sudoku
from maxsum.torch import MaxSumLoss

N_TRAINING = 9000
# Shares of the images for training, validation and testing.
POOLS = 0.7, 0.1, 0.2
WORK_LIMIT = 3e8


class Model(nn.Module):
    """An image scores its cell's labels, a blank cell scores nothing, and edges share a table."""

    def __init__(self, width=16):
        super().__init__()
        self.digit = nn.Sequential(
            convolution(1, width),
            convolution(width, 2 * width, stride=2),
            convolution(2 * width, 2 * width),
            convolution(2 * width, 4 * width, stride=2),
            convolution(4 * width, 4 * width, stride=2),
            nn.Flatten(),
            nn.Dropout(0.2),
            nn.Linear(64 * width, 9),
        ).to(memory_format=torch.channels_last)
        self.table = nn.Parameter(torch.zeros(9, 9))

    def forward(self, images, shown):
        """`shown` is the number of each cell's image, or -1."""
        clues = images[shown[shown >= 0]]
        if self.training:
            clues = distort(clues, linear=0.1, shift=0.07)
        unary = torch.zeros(*shown.shape, 9)
        unary[shown >= 0] = self.digit(clues)
        return unary, self.table + self.table.T


def load(folder):
    """The images, and (shown, labels) for training, validation and testing. These share no puzzle
    and no image. The images' own labels serve only to draw the puzzles."""
    arrays, rng = np.load(folder / "learning/mnist/mnist_test.npz"), np.random.default_rng(0)
    digits, order = arrays["labels"], rng.permutation(len(arrays["labels"]))
    pools = np.split(order, np.round(np.cumsum(POOLS)[:-1] * len(order)).astype(int))
    clues, labels = read_sudoku(folder, "satnet-test")
    rows = slice(N_TRAINING - 1000), slice(N_TRAINING - 1000, N_TRAINING), slice(N_TRAINING, None)
    parts = []
    for some, pool in zip(rows, pools, strict=True):
        shown = np.full(clues[some].shape, -1)
        for digit in range(1, 10):
            cells = clues[some].numpy() == digit
            shown[cells] = rng.choice(pool[digits[pool] == digit], cells.sum())
        parts.append((torch.tensor(shown), labels[some]))
    return torch.tensor(arrays["images"])[:, None] / 255, *parts


def learn(images, shown, labels, epochs=1, smoothing=1.0, margin=1.0, table_rate=0.1, sweeps=5, pen=0.0, rate=5e-3):
    torch.manual_seed(0)
    model, loss = Model(), MaxSumLoss(sudoku.GRAPH, smoothing=smoothing, margin=margin, sweeps=sweeps)
    groups = [
        {"params": model.digit.parameters()},
        {"params": [model.table], "lr": table_rate, "weight_decay": 0.0},
    ]

    def loss_of(ids):
        unary, table = model(images, shown[ids])
        return loss(unary, table, labels[ids]) + pen * unary.square().mean()

    train(groups, loss_of, len(shown), epochs=epochs, batch=4, rate=rate, decay=0.05)
    return model.eval()
