"""Constraints in plain PyTorch: the rows and the chains of `margin_factors`.

All rows move at once here, so φ takes another path than in the kernels to the same minimum.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from maxsum.learning.batch.constraints import SampleConstraints, flattened
from maxsum.torch.graphs.call import constraints_on
from maxsum.torch.semiring import FORBIDDEN, finite

_NEWTON_STEPS, _LONGEST_NEWTON_STEP, _FLOOR = 8, 2.0, 1e-9
# Where edges tie the nodes, a row's whole step overshoots, and φ would swing for ever.
DAMPING = 0.4


class _TrellisLayer(NamedTuple):
    """One layer of a trellis."""

    node: int
    slots: slice  # in φ
    group: Tensor  # of each label
    source: Tensor
    reads: Tensor
    target: Tensor
    scores: Tensor
    n_states: tuple[int, int]  # before and after


class DeviceFactors(NamedTuple):
    terms: Tensor  # (rows, n, k)
    limit: Tensor
    most: Tensor  # the multiplier at which a row gives way
    overlap: float  # the most rows that share a label
    trellises: list[list[_TrellisLayer]]
    size: int  # of φ: the multipliers, and then the slots


@lru_cache(maxsize=64)
def device_factors(
    text: str, n: int, k: int, device: torch.device, dtype: torch.dtype
) -> DeviceFactors:
    rows, chains = flattened(SampleConstraints([constraints_on(text, n, k)]), k, has_rows=True)
    n_rows = len(rows.limit)

    def moved(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(device, dtype if array.dtype.kind == "f" else None)

    def arcs_of(layer: int) -> _TrellisLayer:
        own, slots = slice(*chains.arc_start[layer : layer + 2]), chains.slot[layer]
        source, reads, target = (
            chains.arcs[own] - [chains.arcs[own, 0].min(), slots.min(), chains.arcs[own, 2].min()]
        ).T.copy()
        place = slice(n_rows + slots.min(), n_rows + slots.max() + 1)
        arrays = slots - slots.min(), source, reads, target, chains.scores[own]
        return _TrellisLayer._make(
            [
                int(chains.node[layer]),
                place,
                *map(moved, arrays),
                (source.max() + 1, target.max() + 1),
            ]
        )

    terms = np.zeros((n_rows, n * k))
    terms[np.arange(n_rows).repeat(np.diff(rows.start)), rows.place] = rows.term
    trellises = [
        [*map(arcs_of, range(*chains.start[i : i + 2]))] for i in range(len(chains.start) - 1)
    ]
    overlap = float((terms != 0).sum(axis=0).max(initial=1) * min(max(n_rows, 1), 2))
    dense = terms.reshape(n_rows, n, k), rows.limit, rows.scale * rows.penalty
    return DeviceFactors._make(
        [*map(moved, dense), overlap, trellises, n_rows + int(chains.n_slots[0])]
    )


def taken(factors: DeviceFactors, phi: Tensor) -> Tensor:
    """What φ, (examples, size), takes from the node scores."""
    amounts = torch.einsum("er,rnk->enk", phi[:, : len(factors.limit)], factors.terms)
    for trellis in factors.trellises:
        for layer in trellis:
            amounts[:, layer.node] += phi[:, layer.slots][:, layer.group]
    return amounts


def rebalance(
    factors: DeviceFactors, phi: Tensor, mu: Tensor, temperature: float, longest: float
) -> Tensor:
    """Move φ towards agreeing with the node marginals, as if the nodes were independent, and by at
    most `longest` temperatures. Returns the factors' terms of the bound."""
    n_rows, terms, is_real = len(factors.limit), factors.terms, mu.sum(2, keepdim=True) > 0
    logs, old = finite(mu.log()), phi[:, :n_rows] / temperature
    step, lowest = torch.zeros_like(old), (-old).clamp(min=-longest)
    highest = (factors.most / temperature - old).clamp(max=longest)
    for left in range(_NEWTON_STEPS if n_rows else 0, -1, -1):
        mu = (logs - torch.einsum("er,rnk->enk", step, terms)).softmax(2) * is_real
        if left:
            means = torch.einsum("enk,rnk->ern", mu, terms)
            variance = torch.einsum("enk,rnk->er", mu, terms**2) - (means**2).sum(2)
            newton = (means.sum(2) - factors.limit) / (factors.overlap * variance.abs() + 1e-12)
            step = (
                (step + newton.clamp(-_LONGEST_NEWTON_STEP, _LONGEST_NEWTON_STEP))
                .maximum(lowest)
                .minimum(highest)
            )
    step = step * (1.0 if longest == np.inf else DAMPING)
    phi[:, :n_rows] = (old + step).clamp(min=0) * temperature
    bound = phi[:, :n_rows] @ factors.limit
    for trellis in factors.trellises:
        bound = bound + _move_trellis(trellis, phi, mu, temperature, longest)
    return bound


def paid(factors: DeviceFactors, truth: Tensor) -> Tensor:
    """The least that each factor takes from the labels in `truth`, (examples, n, k) indicators."""
    least = torch.where(truth[:, None] > 0, factors.terms, torch.inf).amin(3)
    excess = least.nan_to_num(posinf=0.0).sum(2) - factors.limit
    lost = torch.where(excess > 1e-5, excess * factors.most, 0.0).sum(1)
    for trellis in factors.trellises:
        best = truth.new_zeros((len(truth), 1))
        for layer in trellis:
            is_read = truth[:, layer.node] @ (layer.group[:, None] == layer.reads).to(truth) > 0
            through = best[:, layer.source] + torch.where(is_read, layer.scores, FORBIDDEN)
            best = _maxima(through, layer.target, layer.n_states[1])
        lost = lost - best[:, 0]
    return lost


def _maxima(values: Tensor, index: Tensor, size: int) -> Tensor:
    tops = values.new_full((len(values), size), 100 * FORBIDDEN)
    return tops.scatter_reduce(1, index.expand_as(values), values, "amax")


def _sums(values: Tensor, index: Tensor, size: int) -> Tensor:
    return values.new_zeros((len(values), size)).index_add(1, index, values)


def _soft_maxima(values: Tensor, index: Tensor, size: int) -> Tensor:
    tops = _maxima(values, index, size)
    return tops + _sums((values - tops[:, index]).exp(), index, size).clamp(min=1).log()


def _move_trellis(
    trellis: list[_TrellisLayer], phi: Tensor, mu: Tensor, temperature: float, longest: float
) -> Tensor:
    """At each node in turn, the trellis and the node meet half way. Returns its soft maximum."""

    def scores(layer: _TrellisLayer) -> Tensor:
        return (layer.scores + phi[:, layer.slots][:, layer.reads]) / temperature

    before = phi.new_zeros((len(phi), 1))
    after = [before]
    for layer in trellis[:0:-1]:
        after.append(
            _soft_maxima(
                scores(layer) + after[-1][:, layer.target], layer.source, layer.n_states[0]
            )
        )
    for layer, rest in zip(trellis, reversed(after), strict=True):
        shares = (before[:, layer.source] + scores(layer) + rest[:, layer.target]).softmax(1)
        size = layer.slots.stop - layer.slots.start
        of_trellis, of_node = (
            _sums(shares, layer.reads, size),
            _sums(mu[:, layer.node], layer.group, size),
        )
        step = (((of_trellis + _FLOOR) / (of_node + _FLOOR)).log() / 2).clamp(-longest, longest)
        phi[:, layer.slots] -= temperature * step
        mu[:, layer.node] = (finite(mu[:, layer.node].log()) + step[:, layer.group]).softmax(1)
        before = _soft_maxima(
            before[:, layer.source] + scores(layer), layer.target, layer.n_states[1]
        )
    return temperature * before[:, 0]
