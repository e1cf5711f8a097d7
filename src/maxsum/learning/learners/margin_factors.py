"""The factors' part in the margin loss: their φ, and their terms of the smoothed bound.

A row with the multiplier λ takes λ × terms from the node scores, and adds λ × limit. For a count
that is the same LP bound as the whole factor's. A chain takes its φ, and adds the soft maximum of
its paths. Each is moved in turn to agree with the nodes' marginals, and those move with it.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints, starts_of
from maxsum.core.kernels.jit import inline, kernel
from maxsum.learning.batch.constraints import FIXED, Chains, Rows, flattened
from maxsum.learning.batch.examples import Examples
from maxsum.learning.batch.storage import Store

# A row is settled once its expected sum is this near to its limit, in units of its largest term.
_SETTLED = 0.01
_MOST_STEPS = 12
_FAR = 30.0  # a step that settles any row, and whose exponential is still finite
# A step treats the nodes as independent. Where edges tie them, long steps overshoot and diverge.
LONGEST_STEP_WITH_EDGES = 0.2
# Probabilities count as at least this, so that φ stays finite beside a label that is ruled out.
_FLOOR = 1e-9


class FactorTargets(NamedTuple):
    rows: Rows
    chains: Chains
    set_of: Ints
    paid: Floats
    phi: Floats  # each sample's multipliers and slots, twice if some of its nodes are unlabelled
    phi_start: Ints
    penalties: Floats  # those that are learned
    slopes: Floats  # (samples, penalties) of the loss
    longest: Floats  # (samples,) step, in units of the temperature
    damping: float  # of a row's step where there are edges; scores that stand still need some
    rounds: int  # the most at one visit, over the factors of a sample that has several
    mass: Floats  # (n,) scratch: the sum of each node's marginals; like the rest, for one thread
    forward: Floats
    backward: Floats
    at_slots: Floats  # (2, slots)


def new_factor_targets(examples: Examples, is_partial: Flags, store: Store) -> FactorTargets:
    constraints, batch = examples.constraints, examples.batch
    rows, chains = flattened(constraints, batch.k, has_rows=True)
    sizes = (np.diff(rows.set_start) + chains.n_slots)[constraints.set_of] * (1 + is_partial)
    paid, (forward, backward) = constraints.paid, np.empty((2, chains.n_states.max()))
    return FactorTargets(
        rows=rows,
        chains=chains,
        set_of=constraints.set_of,
        paid=paid,
        phi=store.zeros(int(sizes.sum())),
        phi_start=starts_of(sizes),
        penalties=np.zeros(paid.shape[1] - 1),
        slopes=np.zeros((len(paid), paid.shape[1] - 1)),
        longest=np.where(np.diff(batch.edge_start) > 0, LONGEST_STEP_WITH_EDGES, np.inf),
        damping=1.0,
        rounds=2,
        mass=np.empty(np.diff(batch.node_start).max()),
        forward=forward,
        backward=backward,
        at_slots=np.empty((2, chains.n_slots.max())),
    )


def for_another_thread(factors: FactorTargets) -> FactorTargets:
    return FactorTargets._make((*factors[:-4], *map(np.empty_like, factors[-4:])))


@inline
def has_factors(factors: FactorTargets, i: int) -> bool:
    return factors.phi_start[i + 1] > factors.phi_start[i]


@inline
def pay_for_truth(factors: FactorTargets, i: int) -> float:
    """What the true labelling loses at the factors."""
    paid = factors.paid[i, 0]
    for j in range(len(factors.penalties)):
        paid += factors.penalties[j] * factors.paid[i, j + 1]
        factors.slopes[i, j] += factors.paid[i, j + 1]
    return float(paid)


@inline
def phi_of(factors: FactorTargets, i: int, is_second: bool) -> Floats:
    own, rows = factors.set_of[i], factors.rows
    size = rows.set_start[own + 1] - rows.set_start[own] + factors.chains.n_slots[own]
    return factors.phi[factors.phi_start[i] + is_second * size :][:size]


@kernel
def take_slots(chains: Chains, own: int, phi: Floats, unary: Floats) -> None:
    k = chains.slot.shape[1]
    for layer in range(
        chains.start[chains.set_start[own]], chains.start[chains.set_start[own + 1]]
    ):
        for a in range(k):
            unary[chains.node[layer] * k + a] -= phi[chains.slot[layer, a]]


@kernel
def take_phi(factors: FactorTargets, i: int, phi: Floats, unary: Floats) -> None:
    rows, own = factors.rows, factors.set_of[i]
    first, last = rows.set_start[own], rows.set_start[own + 1]
    for row in range(first, last):
        for j in range(rows.start[row], rows.start[row + 1] if phi[row - first] else 0):
            unary[rows.place[j]] -= phi[row - first] * rows.term[j]
    take_slots(factors.chains, own, phi[last - first :], unary)


@kernel
def rebalance(
    factors: FactorTargets,
    i: int,
    phi: Floats,
    temperature: float,
    sign: float,
    mu: Floats,
    unary: Floats,
) -> float:
    """Update φ and `unary` from the node marginals `mu`. Returns the factors' terms of the bound,
    and adds their slopes in the learned penalties, times `sign`."""
    rows, chains, own, bound = factors.rows, factors.chains, factors.set_of[i], 0.0
    first, last = rows.set_start[own], rows.set_start[own + 1]
    longest = factors.longest[i]
    for v in range(len(unary) // chains.slot.shape[1]):
        factors.mass[v] = 1.0
    n_factors = last - first + chains.set_start[own + 1] - chains.set_start[own]
    for left in range(factors.rounds - 1 if n_factors > 1 else 0, -1, -1):
        bound, has_moved = 0.0, n_factors > last - first
        for row in range(first, last):
            learned, old = rows.learned[row], phi[row - first]
            most = rows.scale[row] * (
                rows.penalty[row] if learned == FIXED else factors.penalties[learned]
            )
            highest = min((most - old) / temperature, longest)
            lowest = min(max(-old / temperature, -longest), highest)
            step, excess = _best_step(factors, row, lowest, highest, mu)
            if learned != FIXED and not left and (most - old) / temperature > longest:
                # The penalty is paid only on what is still exceeded once λ has risen to it.
                excess = _moments(factors, row, min((most - old) / temperature, _FAR), mu)[0]
                excess -= rows.limit[row]
            step *= factors.damping if longest < np.inf else 1.0
            if step:
                _move_row(factors, row, step, temperature, mu, unary)
                has_moved = True
            phi[row - first] = max(old + step * temperature, 0.0)
            bound += phi[row - first] * rows.limit[row]
            if learned != FIXED and not left and excess > _SETTLED:
                factors.slopes[i, learned] -= sign * excess * rows.scale[row]
        for chain in range(chains.set_start[own], chains.set_start[own + 1]):
            learned = chains.learned[chain]
            weight = 1.0 if learned == FIXED else factors.penalties[learned]
            peak, score = _move_chain(
                factors, chain, phi[last - first :], weight, temperature, longest, mu, unary
            )
            bound += peak
            if learned != FIXED and not left:
                factors.slopes[i, learned] += sign * score
        if not has_moved and not len(factors.penalties):  # whose slopes the last round adds
            break
    return bound


@inline
def _moments(factors: FactorTargets, row: int, step: float, mu: Floats) -> tuple[float, float]:
    """The mean and the variance of a row's sum, once its multiplier has risen by `step`."""
    rows, mean, variance, term, ratio = factors.rows, 0.0, 0.0, 0.0, 1.0
    before = after = first = second = 0.0
    for j in range(rows.start[row], rows.start[row + 1]):
        if rows.term[j] != term:
            term, ratio = rows.term[j], np.exp(-step * rows.term[j])
        moved = mu[rows.place[j]] * ratio
        before, after = before + mu[rows.place[j]], after + moved
        first, second = first + term * moved, second + term * term * moved
        if j + 1 == rows.start[row + 1] or rows.node[j + 1] != rows.node[j]:
            share = 1 / (max(factors.mass[rows.node[j]] - before, 1e-14 * before) + after)
            mean += first * share
            variance += (second - first * first * share) * share
            before = after = first = second = 0.0
    return mean, variance


@inline
def _best_step(
    factors: FactorTargets, row: int, least: float, most: float, mu: Floats
) -> tuple[float, float]:
    """By Newton's method within a bracket. Also returns by how much the limit is then exceeded."""
    step, reach, excess, below, above = min(0.0, most), 2.0, 0.0, -np.inf, np.inf
    for _ in range(_MOST_STEPS):
        mean, variance = _moments(factors, row, step, mu)
        excess = mean - factors.rows.limit[row]
        if abs(excess) < _SETTLED or step == (most if excess > 0 else least):
            break
        below, above = (step, above) if excess > 0 else (below, step)
        tried = step + min(max(excess / (abs(variance) + 1e-12), -reach), reach)
        step = min(max(tried if below < tried < above else (below + above) / 2, least), most)
        reach = min(2 * reach, 8.0)
    return step, excess


@inline
def _move_row(
    factors: FactorTargets, row: int, step: float, temperature: float, mu: Floats, unary: Floats
) -> None:
    rows, term, ratio = factors.rows, 0.0, 1.0
    for j in range(rows.start[row], rows.start[row + 1]):
        if rows.term[j] != term:
            term, ratio = rows.term[j], np.exp(-step * rows.term[j])
        v, old = rows.node[j], mu[rows.place[j]]
        mu[rows.place[j]] = old * ratio
        factors.mass[v] = max(factors.mass[v] - old, 1e-14 * old) + old * ratio
        unary[rows.place[j]] -= step * temperature * term


@inline
def _log_add(a: float, b: float) -> float:
    return max(a, b) + np.log(1 + np.exp(-abs(a - b))) if min(a, b) > max(a, b) - 36 else max(a, b)


@inline
def _move_chain(
    factors: FactorTargets,
    chain: int,
    phi: Floats,
    weight: float,
    temperature: float,
    longest: float,
    mu: Floats,
    unary: Floats,
) -> tuple[float, float]:
    """At each node in turn, the chain and the node meet half way. Returns the chain's soft
    maximum, and its expected score before `weight`."""
    chains, forward, backward = factors.chains, factors.forward, factors.backward
    arcs, of_chain, of_node = chains.arcs, factors.at_slots[0], factors.at_slots[1]
    k, beta, widest = chains.slot.shape[1], 1 / temperature, np.exp(longest)
    first, last = chains.arc_start[chains.start[chain]], chains.arc_start[chains.start[chain + 1]]
    start, end = arcs[first, 0], arcs[last - 1, 2]
    for state in range(start, end + 1):
        forward[state] = backward[state] = -np.inf
    forward[start] = backward[end] = expected = 0.0
    for j in range(last - 1, first - 1, -1):
        score = (weight * chains.scores[j] + phi[arcs[j, 1]]) * beta
        backward[arcs[j, 0]] = _log_add(backward[arcs[j, 0]], score + backward[arcs[j, 2]])
    log_total = backward[start]
    for layer in range(chains.start[chain], chains.start[chain + 1]):
        v, slots = chains.node[layer], chains.slot[layer]
        for a in range(k):
            of_chain[slots[a]] = of_node[slots[a]] = 0.0
        for a in range(k):
            of_node[slots[a]] += mu[v * k + a] / factors.mass[v]
        for j in range(chains.arc_start[layer], chains.arc_start[layer + 1]):
            score = (weight * chains.scores[j] + phi[arcs[j, 1]]) * beta
            share = np.exp(forward[arcs[j, 0]] + score + backward[arcs[j, 2]] - log_total)
            of_chain[arcs[j, 1]] += share
            expected += share * chains.scores[j]
        growth = factors.mass[v] = 0.0
        for a in range(k):
            slot = slots[a]
            if of_node[slot] >= 0:
                # A slot is moved once, and then holds its ratio for the other labels of its group.
                ratio = np.sqrt((of_chain[slot] + _FLOOR) / (of_node[slot] + _FLOOR))
                ratio = min(max(ratio, 1 / widest), widest)
                growth += of_chain[slot] / ratio
                of_chain[slot], of_node[slot] = ratio, -1.0
                phi[slot] -= temperature * np.log(ratio)
            mu[v * k + a] *= of_chain[slot]
            factors.mass[v] += mu[v * k + a]
            unary[v * k + a] += temperature * np.log(of_chain[slot])
        log_total += np.log(growth)
        for j in range(chains.arc_start[layer], chains.arc_start[layer + 1]):
            score = (weight * chains.scores[j] + phi[arcs[j, 1]]) * beta
            forward[arcs[j, 2]] = _log_add(forward[arcs[j, 2]], forward[arcs[j, 0]] + score)
    return temperature * forward[end], expected
