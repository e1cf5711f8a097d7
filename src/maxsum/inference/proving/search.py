"""Depth-first search with the optimum known. It works on the checker's own state, so a step is
checked as it is written, and a fault in the solvers can only make the proof fail."""

import io
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from maxsum.core.adjacency import Adjacency, build_adjacency
from maxsum.core.arrays import Floats, Ints, split_at, starts_of
from maxsum.core.layout import most_labels
from maxsum.core.normalisation import normalised
from maxsum.core.packed import PackedProblem
from maxsum.core.proofs import steps
from maxsum.core.proofs.checker import Checker
from maxsum.core.proofs.leaves import MOST_LEAF_ENTRIES, joined_factors, leaf_bound
from maxsum.inference.csp.domains import FINITE, build_network
from maxsum.inference.elimination.ordering import GENEROUS, EliminationPlan, plan_elimination
from maxsum.inference.elimination.rotations import annealed
from maxsum.inference.proving.relaxation import by_dual, by_sweeps
from maxsum.inference.runtime.budget import Budget

MOST_PROOF_BYTES = 1 << 30
# A leaf may cost as much as this many nodes. At the root, it may cost this much work.
_NODES_PER_LEAF, _ROOT_LEAF = 30, 4e9
_FIRST_EFFORT, _LAST_EFFORT = 2e7, 6e8
# Beyond this many leaves' worth, branching goes by the gap, not by the width.
_NEARLY_NARROW = 1000


class _Undecided(NamedTuple):
    graph: Adjacency
    label_start: Ints


class _Leaf(NamedTuple):
    nodes: Ints  # the undecided ones, which the plan numbers afresh
    plan: EliminationPlan
    work: float  # of the checker


class Prover:
    def __init__(self, problem: PackedProblem, target: float, budget: Budget) -> None:
        self._checker, self._budget, self._file = Checker(problem, target), budget, io.BytesIO()
        self._state, self._rng = self._checker.state, np.random.default_rng(0)
        self._file.write(steps.header(target))
        self._saved: list[Floats] = []  # φ at each open split
        self._failures = np.zeros(len(self._state.counts))

    def prove(self, phi: Floats | None) -> tuple[bytes, float]:
        """The proof and its bound. `phi` is a good one to start from."""
        if phi is not None:
            self._offer_phi((np.arange(len(phi)), phi))
        self._prepare_root()
        while not self._checker.is_finished:
            self._visit()
        return self._file.getvalue(), self._checker.bound

    @property
    def _gap(self) -> float:
        total = self._state.energy.total
        return total - self._checker.target if total > -np.inf else -np.inf

    @property
    def _is_over(self) -> bool:
        """A leaf above the target has shown the claim to be false, or a limit is reached."""
        is_refuted = self._checker.bound > self._checker.target
        return is_refuted or bool(self._budget.stop_reason) or self._file.tell() > MOST_PROOF_BYTES

    @property
    def _step_work(self) -> float:
        state = self._state
        return (
            2e5 + 30.0 * state.n_entries + 40.0 * len(state.phi) + 1e5 * len(state.problem.factors)
        )

    def _take(self, kind: int, numbers: Any = (), values: Any = ()) -> None:
        self._checker.take(steps.ProofStep(kind, np.asarray(numbers, np.int64), np.asarray(values)))
        self._file.write(steps.encoded(kind, numbers, values))
        self._budget.spent += self._step_work

    def _offer_phi(self, change: tuple[Ints, Floats] | None) -> None:
        """It is written only if it lowers the energy."""
        if change is None or not (np.abs(change[1]) < 1e250).all():
            return
        state, slots = self._state, change[0][change[1] != self._state.phi[change[0]]]
        before, old, values = (
            state.energy.total,
            state.phi[slots],
            change[1][change[1] != state.phi[change[0]]],
        )
        state.set_phi(slots, values)
        if state.energy.total < before:
            self._file.write(steps.encoded(steps.PHI, slots, values))
        else:
            state.set_phi(slots, old)
        self._budget.spent += self._step_work

    def _reduce(self) -> None:
        if self._gap > 0:
            self._take(steps.REDUCE)

    def _prepare_root(self) -> None:
        """Ever more effort goes to φ and to the order, until elimination costs little more."""
        effort, has_stalled = _FIRST_EFFORT, False
        layout = self._state.problem.layout
        if self._gap > 0 and layout.pool.min(initial=0) == -np.inf and most_labels(layout) <= 64:
            network = build_network(normalised(layout), FINITE)
            self._reduce()
            for group in split_at(network.clique_nodes, network.clique_start):
                self._take(steps.DISTINCT, group)
        self._reduce()
        best: _Leaf | None = None
        while self._gap > 0 and not self._is_over and effort <= _LAST_EFFORT:
            leaf, before = self._leaf(), self._gap
            if (
                best is not None
                and np.array_equal(leaf.nodes, best.nodes)
                and best.work < leaf.work
            ):
                leaf = best
            if 3 * effort < leaf.work < 1e7 * _ROOT_LEAF:
                leaf = self._costed(
                    leaf.nodes, annealed(leaf.plan, self._budget, effort, self._rng)
                )
            if leaf.work <= (
                3 * effort if 4 * effort <= _LAST_EFFORT else _ROOT_LEAF
            ) and self._eliminate(leaf):
                return
            if not has_stalled:
                self._offer_phi(by_dual(self._state, effort, self._budget))
                self._reduce()
            best, effort, has_stalled = leaf, 3 * effort, self._gap > 0.97 * before

    def _visit(self) -> None:
        state, budget = self._state, self._budget
        if not self._is_over:
            self._reduce()
        while self._gap > 0 and not self._is_over:
            before = self._gap
            if state.problem.factors:
                self._offer_phi(by_dual(state, 10 * self._step_work, budget))
            else:
                self._offer_phi(by_sweeps(state, before, budget))
            if self._gap < before:
                self._reduce()
            if self._gap > 0.7 * before:
                break
        if self._gap <= 0 or self._is_over or state.n_live.max(initial=0) <= 1:
            self._close(np.zeros(0, np.int64), state.energy.total)
            return
        leaf, affordable = self._leaf(), _NODES_PER_LEAF * 5 * self._step_work
        if leaf.work > affordable or not self._eliminate(leaf):
            self._split(leaf, leaf.work < _NEARLY_NARROW * affordable)

    def _close(self, order: Ints, bound: float) -> None:
        self._file.write(steps.encoded(steps.CLOSE, order))
        self._checker.close(bound)
        if self._saved and not self._checker.is_finished:
            phi = self._saved.pop()
            slots = np.flatnonzero(phi != self._state.phi)
            self._take(steps.PHI, slots, phi[slots])

    def _leaf(self) -> _Leaf:
        state, is_open = self._state, self._state.n_live > 1
        edges = [state.problem.graph.edges[is_open[state.problem.graph.edges].all(axis=1)]]
        for i in joined_factors(state, is_open):
            nodes = state.problem.factors[i].nodes
            edges.append(
                np.array([*combinations(nodes[is_open[nodes]], 2)], np.int64).reshape(-1, 2)
            )
        ends = (is_open.cumsum() - 1)[np.concatenate(edges, axis=None)].astype(np.int32)
        shape = _Undecided(
            build_adjacency(int(is_open.sum()), ends), starts_of(state.n_live[is_open])
        )
        self._budget.spent += 2e5 + 2000 * is_open.sum()
        return self._costed(np.flatnonzero(is_open), plan_elimination(shape, limits=GENEROUS))

    @staticmethod
    def _costed(nodes: Ints, plan: EliminationPlan) -> _Leaf:
        work = (
            5 * plan.work.sum()
            + 4 * plan.size @ plan.counts[plan.order]
            + 1e4 * len(plan.graph.ends)
        )
        return _Leaf(nodes, plan, float(work + 4e3 * plan.counts.sum()))

    def _eliminate(self, leaf: _Leaf) -> bool:
        """Returns whether that closed the branch."""
        if leaf.plan.size.max(initial=0) > MOST_LEAF_ENTRIES / 4 or not self._budget.could_spend(
            leaf.work
        ):
            return False
        order, state = leaf.nodes[leaf.plan.order], self._state
        self._budget.spent += leaf.work
        try:
            bound = leaf_bound(state, order)
        except steps.FalseProof:  # too many large tables wait at once
            return False
        n_open = sum((state.n_live[own.nodes] > 1).any() for own in state.problem.factors)
        if (
            bound > self._checker.target
            and len([*joined_factors(state, state.n_live > 1)]) < n_open
        ):
            return False
        self._close(order, bound)
        return True

    def _split(self, leaf: _Leaf, by_width: bool) -> None:
        state, plan, energy = self._state, leaf.plan, self._state.energy
        n_live, merit = state.n_live, np.zeros(len(state.counts))
        if by_width and not state.problem.factors:
            is_member = np.arange(plan.limits.width) < plan.scope[:, :1]
            sizes = plan.size.repeat(plan.scope[:, 0])
            merit[leaf.nodes[plan.order]] = (
                np.bincount(plan.scope[:, 1:][is_member], sizes, len(plan.order)) + plan.size
            )
            merit[leaf.nodes] /= np.log(n_live[leaf.nodes] + 2)
        else:
            merit[leaf.nodes] = (self._tension()[leaf.nodes] + 1e-3) / n_live[leaf.nodes]
        v = int(merit.argmax())
        labels = slice(*state.label_start[v : v + 2])
        losses = (
            energy.nodes
            + np.bincount(state.slot_label[: len(energy.slots)], energy.slots, len(energy.nodes))
        )[labels]
        live = np.flatnonzero(state.is_live[labels])
        ranked = live[np.argsort(-losses[live], kind="stable")] if len(live) <= 10 else live
        self._saved.append(state.phi.copy())
        self._take(steps.SPLIT, [v, *ranked[: len(live) // 2 if len(live) > 10 else 1]])

    def _tension(self) -> Floats:
        """How much of the gap an average pair of labels loses, summed over a node's edges."""
        state, edges = self._state, self._state.problem.graph.edges
        sizes, gap = state.n_live[edges], min(self._gap, 1e300)
        kept = np.bincount(
            state.slot_edge[state.entries[1]],
            1 + state.energy.entries.clip(min=-gap) / gap,
            len(edges),
        )
        lost = (1 - kept / sizes.prod(axis=1)) * (sizes > 1).all(axis=1)
        tension = np.bincount(edges.ravel(), lost.repeat(2), len(state.counts)).astype(float)
        for factor in state.problem.factors:
            tension[factor.nodes] += 1 / max((state.n_live[factor.nodes] > 1).sum(), 1)
        return tension
