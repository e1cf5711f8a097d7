"""Train a small network to segment mosaics of textures, alone and with a grid, for three seeds.

It takes a GPU if there is one. The textures are parts of scikit-learn's two photographs, and no
pixel of a test mosaic is in any training mosaic.
"""

import time
import warnings

import torch
from sklearn.datasets import load_sample_images
from torch import nn
from torch.nn import functional

import maxsum as ms
from maxsum.torch import MaxSumLoss

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SIDE, BATCH, STEPS = 64, 16, 400
# The photograph and the corner of each class's patch, whose upper half is for training.
PATCHES = (0, 20, 400), (0, 140, 90), (0, 290, 300), (0, 295, 520), (1, 150, 250), (1, 20, 20)
K, GRID = len(PATCHES), ms.Graph.grid(SIDE, SIDE)
photos = [torch.tensor(own, device=DEVICE) / 255 - 0.5 for own in load_sample_images().images]
textures = torch.stack([photos[i][y : y + 2 * SIDE, x : x + 96] for i, y, x in PATCHES])
loss = MaxSumLoss(GRID)


def mosaics(size, is_test=False):
    """Noisy images, (size, 3, SIDE, SIDE), and their pixels' classes, (size, SIDE²)."""
    coarse = torch.randn(size, K, 3, 3, device=DEVICE)
    labels = functional.interpolate(coarse, SIDE, mode="bicubic").argmax(1)
    steps, shifts = (
        torch.arange(SIDE, device=DEVICE),
        torch.randint(96, (2, size, 1, 1), device=DEVICE),
    )
    rows, columns = (steps[:, None] + shifts[0]) % SIDE + is_test * SIDE, (steps + shifts[1]) % 96
    images = textures[labels, rows, columns].permute(0, 3, 1, 2)
    return images + 0.1 * torch.randn_like(images), labels.flatten(1)


def new_network():
    """It gives each pixel a score for each class, and a penalty for its edges right and down."""
    layers = []
    for n_in, dilation in (3, 1), (32, 2), (32, 4), (32, 1):
        layers += (
            nn.Conv2d(n_in, 32, 3, padding="same", dilation=dilation),
            nn.BatchNorm2d(32),
            nn.ReLU(),
        )
    return nn.Sequential(*layers, nn.Conv2d(32, K + 2, 1)).to(DEVICE)


def scores(outputs):
    across, down = outputs[:, K, :, :-1].flatten(1), outputs[:, K + 1, :-1].flatten(1)
    return outputs[:, :K].flatten(2).mT, ms.Potts(functional.softplus(torch.cat([across, down], 1)))


def loss_of(outputs, labels, has_grid):
    if has_grid:
        return loss(*scores(outputs), labels) / GRID.n_nodes
    return functional.cross_entropy(outputs[:, :K].flatten(2), labels)


def milliseconds(work, repeats):
    began = time.perf_counter()
    for _ in range(repeats):
        value = work()
    value.item()  # waits for the device
    return 1000 * (time.perf_counter() - began) / repeats


def experiment(seed, has_grid):
    torch.manual_seed(seed)
    test_images, truth = mosaics(64, is_test=True)
    network = new_network()
    optimiser = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, STEPS)

    def step():
        images, labels = mosaics(BATCH)
        optimiser.zero_grad()
        (value := loss_of(network(images), labels, has_grid)).backward()
        optimiser.step()
        schedule.step()
        return value

    milliseconds(step, 10)  # compiles
    whole = milliseconds(step, STEPS - 10)
    with torch.no_grad(), warnings.catch_warnings(action="ignore", category=ms.UnprovedWarning):
        outputs = network.eval()(test_images)
        found = loss.decode(*scores(outputs)) if has_grid else scores(outputs)[0].argmax(2)

    def loss_alone():
        (value := loss_of(outputs[:BATCH].requires_grad_(), truth[:BATCH], has_grid)).backward()
        return value

    return (found == truth).float().mean().item(), whole, milliseconds(loss_alone, 20) / whole


for has_grid, name in (False, "alone"), (True, "with the grid"):
    right, whole, share = torch.tensor([experiment(seed, has_grid) for seed in range(3)]).T
    print(
        f"{name}: {', '.join(f'{own:.1%}' for own in right)} of pixels right;",
        f"a step takes {whole.median():.1f} ms, of which the loss takes {share.median():.0%}",
    )
