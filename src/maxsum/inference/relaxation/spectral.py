"""A bound from the largest eigenvalue, for dense problems with two labels.

With signs s for the labels and one more sign for the node scores, f = c + sᵀ W s / 2. For any
vector u that is at most c + (Σ u + len(s) λ_max(W − diag u)) / 2. The best u solves the dual of the
semidefinite relaxation, and a low-rank solution of its primal gives one that is close.
"""

import numpy as np

from maxsum.core.arrays import EPSILON, Floats
from maxsum.core.layout import Layout, is_binary
from maxsum.inference.relaxation.rounding import offer_after_icm
from maxsum.inference.runtime.run import Run, Steps

_LEAST_MEAN_DEGREE = 16
_MOST_NODES = 4096
_RANK, _ROUNDS, _BLOCKS = 16, 30, 8


def spectral_work(layout: Layout) -> float:
    """inf where the bound does not apply."""
    n, m = len(layout.graph.order), len(layout.table)
    if n > _MOST_NODES or 2 * m < _LEAST_MEAN_DEGREE * n or not is_binary(layout):
        return np.inf
    is_finite = min(layout.pool.min(), layout.unary.min()) > -np.inf
    return 5e6 + 100.0 * m + 100.0 * n**2 + n**3 / 12 if is_finite else np.inf


def spectral_bound(run: Run) -> Steps:
    if not run.budget.could_spend(work := spectral_work(run.layout)):
        return
    run.budget.spent += work
    constant, couplings = _quadratic_form(run.layout)
    vectors = np.random.default_rng(0).normal(size=(len(couplings), _RANK))
    blocks = [slice(first, None, _BLOCKS) for first in range(_BLOCKS)]
    for block in blocks * _ROUNDS:
        pull = couplings[block] @ vectors
        # Some of the old vector, since the nodes of a block move at once.
        pull += 0.2 * np.linalg.norm(pull, axis=1, keepdims=True) * vectors[block]
        vectors[block] = pull / (np.linalg.norm(pull, axis=1, keepdims=True) + 1e-300)
    shifts = (vectors * (couplings @ vectors)).sum(axis=1)
    np.fill_diagonal(couplings, -shifts)
    n, eigenvalues = len(shifts), np.linalg.eigvalsh(couplings)
    rounding = 8 * n * EPSILON * (n * np.abs(eigenvalues).max() - constant)
    run.offer_searched_bound(constant + (shifts.sum() + n * eigenvalues[-1]) / 2 + rounding)
    yield
    signs = vectors @ np.linalg.svd(vectors, full_matrices=False)[2][0] > 0
    offer_after_icm(run, (signs[:-1] == signs[-1]).astype(np.int64))


def _quadratic_form(layout: Layout) -> tuple[float, Floats]:
    """Label 1 has the same sign as the last entry."""
    n, (first, second) = len(layout.graph.order), layout.graph.ends.reshape(-1, 2).T
    signs = np.array([[1, 1, 1, 1], [-1, -1, 1, 1], [-1, 1, -1, 1], [1, -1, -1, 1]]) / 4
    corners = layout.pool.take(layout.table_start[:-1, None] + np.arange(4), mode="clip")
    mean, at_first, at_second, product = (signs @ corners.T)[:, layout.table] * layout.weight
    couplings, (low, high) = np.zeros((n + 1, n + 1)), layout.unary.reshape(n, 2).T
    couplings[first, second] = product
    couplings[n, :n] = (
        (high - low) / 2 + np.bincount(first, at_first, n) + np.bincount(second, at_second, n)
    )
    return float(mean.sum() + layout.unary.sum() / 2), couplings + couplings.T
