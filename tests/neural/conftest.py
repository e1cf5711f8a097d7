"""Without PyTorch, each file here skips itself."""

import numpy as np
import pytest


@pytest.fixture
def draw():
    """Seeded scores in double precision that ask for gradients."""
    torch, rng = pytest.importorskip("torch"), np.random.default_rng(0)
    return lambda *shape: torch.tensor(rng.normal(size=shape), requires_grad=True)
