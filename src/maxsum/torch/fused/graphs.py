"""The loss on any graph, its marginals and its best labels, with scores and φ on their device.

Whether some labels are unknown cannot be asked without a wait. So each example is swept twice over,
side by side: with the margin, and held to the labels that are given.
"""

import math

import torch
from torch import Tensor

from maxsum.torch.autograd import Evaluated
from maxsum.torch.fused import faults, sweeps
from maxsum.torch.fused.consistency import make_arc_consistent
from maxsum.torch.fused.masks import real_edges, remains_of
from maxsum.torch.fused.plan import Plan, plan_for
from maxsum.torch.fused.scores import WIDEST, Truth, launching, power_of_two, read_scores
from maxsum.torch.fused.tables import Sent, differentiate_tables, edges_in_a_part
from maxsum.torch.graphs.call import POTTS, TABLES, LossCall, distinct_graphs, penalty
from maxsum.torch.memory import Id, Named, checksum, memory_of
from maxsum.torch.tensors import as_flags

# Enough programs to fill a large GPU.
_PROGRAMS = 1024
# With more, too few programs run at once to hide each other's waits.
_REGISTERS = 128


def plan_of(call: LossCall) -> Plan:
    sides = 1 if call.labels is None else 2
    return plan_for(distinct_graphs(call), call.unary, sides, call.distance == POTTS)


class _Course:
    """The sweeps along one plan, over the nodes that `is_real` marks."""

    def __init__(
        self, plan: Plan, is_real: Tensor, degrees: Tensor | None, counts: Tensor | None = None
    ) -> None:
        self.plan, self.turn = plan, 0
        # The last row is for arc consistency.
        shape = plan.n_groups * (plan.n_fronts + 3) + 1, sweeps.SPACING.value
        self.counters = is_real.new_zeros(shape, dtype=torch.int64)
        self.arrays = is_real, degrees, plan.tiles, plan.places, plan.arcs, counts, self.counters


class Sweeps:
    """A batch's scores and φ, which is (sides, batch, m, 2, width)."""

    def __init__(self, call: LossCall, plan: Plan) -> None:
        (size, n, k), m, pairwise = call.unary.shape, plan.ends.shape[1], call.pairwise
        mask, is_used = plan.is_node, None
        if call.mask is not None:
            mask = as_flags(call.mask, call.unary)
            mask = mask if plan.is_node is None else mask & plan.is_node
        if pairwise.shape[:2] != (1, 1) and (mask is not None or call.is_listed):
            is_used = real_edges(plan, mask, size).sum_to_size(pairwise.shape[:2]) > 0
        self._call, self._plan, self.mask = call, plan, mask
        self._coldest = (call.smoothing or 1.0) / (plan.most_dilution if call.is_per_node else 1)
        truth = None if call.labels is None else Truth(call.labels, call.margin, call.node_weight)
        distances = penalty(call)
        largest = None if distances is None else float(distances.profile[-1])
        scores = read_scores(call.unary, pairwise, mask, truth, self._coldest, is_used, largest)

        sides, width = len(scores.nodes), scores.nodes.shape[3]
        self.scores, self.phi = scores, scores.nodes.new_zeros((sides, size, m, 2, width))
        self._strides = (len(pairwise) > 1) * pairwise.shape[1], int(pairwise.shape[1] > 1)
        self._widths, self._dilution = (k, width, power_of_two(width)), plan.dilution
        is_real, degrees, self._is_forest = scores.is_real, None, plan.is_forest
        self._courses: list[_Course] = []
        if mask is not None and call.mask is not None:
            degrees, self._dilution, forests, counts = remains_of(plan, mask, sides)
            if forests is not None and counts is not None:
                self._courses.append(_Course(forests, is_real, None, counts))
                self._is_forest = plan.is_forest | (counts > 0)
                is_real = is_real * (counts == 0)[:, None]
        self._courses.append(_Course(plan, is_real, degrees))
        if plan.has_cycles and call.distance == TABLES:
            n_arcs, N = 2 * sides * size * m, max(1024 // self._widths[2], 1)
            make_arc_consistent[(min(-(-n_arcs // N), _PROGRAMS),)](
                *(scores.nodes, is_real, scores.edges, scores.flags),
                *(plan.ends, self._courses[-1].counters[-1]),
                *(size, n, m, plan.n_graphs, n_arcs, *self._strides),
                *(*self._widths, N),
            )

    def _sweep(self, n_sweeps: int, *outputs: Tensor | None) -> None:
        """So many times each way, or on forests once. `outputs` are as `sweep` takes them."""
        call, scores, (sides, size, m, _, _) = self._call, self.scores, self.phi.shape
        for course in self._courses:
            plan = course.plan
            for left in range(2 * n_sweeps - 1 if plan.has_cycles else 1, -1, -1):
                sweeps.sweep[(plan.n_programs,)](
                    *(scores.nodes, scores.edges, scores.flags, *course.arrays, self.phi, *outputs),
                    *(size, call.unary.shape[1], m, plan.n_graphs, sides * size // plan.n_graphs),
                    *(*self._strides, call.limit),
                    *(len(plan.tiles), plan.n_fronts, course.turn, int(not left)),
                    *(call.distance, *self._widths, *plan.shape),
                    num_warps=plan.n_warps,
                    maxnreg=_REGISTERS,
                )
                course.turn += 1

    def _temperatures(self) -> Tensor:
        call, size = self._call, len(self._call.unary)
        if not (call.is_per_node and self._plan.has_cycles):
            return self.scores.edges.new_full((size,), call.smoothing or 1.0)
        return (call.smoothing / self._dilution.expand(size)).to(self.scores.edges.dtype)

    def maximise(self, n_sweeps: int) -> tuple[Tensor, Tensor, Tensor]:
        """TRW-S, so many times each way. Returns the last labelling, (sides, batch, n), a bound
        and its score. On a forest once is the Viterbi algorithm, and the score is the bound."""
        shape = self.scores.nodes.shape[:3]
        terms = self.phi.new_zeros((*shape, 2))
        labels = self.phi.new_full(shape, -1, dtype=torch.int64)
        self._sweep(n_sweeps, None, None, terms, None, labels)
        bound, score = terms.sum(2).unbind(2)
        return labels, torch.where(self._is_forest, score, bound), score

    def evaluate(self, names: list[Id] | None) -> Evaluated:
        """The losses and both gradients. Without labels, the first gradient is the marginals."""
        call, scores, k = self._call, self.scores, self.scores.k
        if not call.smoothing:
            # Where each side has only its best labelling, the smoothed loss is the hinge.
            scores.hold_to(self.maximise(1)[0])
            self.phi.zero_()
        memory, pulled = memory_of(call.memory), None
        if names and self._plan.has_cycles:
            sides, size, m, *_ = self.phi.shape
            kept = self.phi.new_zeros((size, sides, m, 2, k))
            memory.recall(named := self._named(names, kept))
            self.phi[..., :k] = kept.transpose(0, 1)
            scores.flags[faults.WIDE.value] |= kept.abs().amax() > WIDEST * self._coldest
            pulled = torch.zeros_like(self.phi) if call.keeps else None

        temperatures, terms = self._temperatures(), self.phi.new_zeros(scores.nodes.shape[:3])
        at_edges = self.phi.new_full(self.phi.shape[:3], math.inf if call.distance == TABLES else 0)
        self._sweep(call.sweeps, temperatures, pulled, terms, at_edges, None)
        dtype = temperatures.dtype
        losses = faults.conclude(terms.sum(2), scores.flags, k, dtype, call.is_summed)
        if pulled is not None:
            kept.copy_(pulled[..., :k].transpose(0, 1)).nan_to_num_(0.0, 0.0, 0.0)
            memory.keep(named)

        mu = scores.nodes[..., :k]
        if call.labels is None:
            marginals = mu[0].to(dtype).masked_fill(scores.is_real[..., None] == 0, 0.0)
            return losses, marginals.contiguous(), marginals.new_zeros(call.pairwise.shape)
        d_unary = torch.sub(*mu, out=mu.new_empty(mu.shape[1:], dtype=dtype))
        if self.mask is not None:
            d_unary.masked_fill_(~self.mask[..., None], 0.0)
        if call.distance == TABLES:
            return losses, d_unary, self._differentiate_tables(temperatures, at_edges)
        return losses, d_unary, torch.sub(*at_edges).sum_to_size(call.pairwise.shape).to(dtype)

    def _named(self, names: list[Id], phi: Tensor) -> list[Named]:
        """`phi` is (batch, sides, m, 2, k). An example's own edges come first."""
        graphs, rows = distinct_graphs(self._call), phi.flatten(2).unbind()
        marks = [checksum(own, "") for own in graphs]
        if not self._call.is_listed:
            return [(name, marks[0], [own]) for name, own in zip(names, rows, strict=True)]
        kept = [0 if own._adjacency.is_forest else 2 * own.n_edges * phi.shape[4] for own in graphs]
        return [
            (name, mark, [own[:, :length]])
            for name, mark, own, length in zip(names, marks, rows, kept, strict=True)
        ]

    def _differentiate_tables(self, temperatures: Tensor, at_edges: Tensor) -> Tensor:
        (_, size, m), k, (by_example, by_edge) = at_edges.shape, self.scores.k, self._strides
        n_edges = 1 if by_edge else edges_in_a_part(size, m, k)
        shape = 1 if by_edge and not by_example else size, -(-m // n_edges), k, k
        parts, sent = temperatures.new_empty(shape), Sent(self.phi, first=0, second=1, step=2)
        differentiate_tables(
            self.scores, sent, at_edges, temperatures, parts, n_edges, self._strides
        )
        return parts.sum_to_size(self._call.pairwise.shape)


def evaluate(call: LossCall, plan: Plan, names: list[Id] | None) -> Evaluated:
    with launching(call.unary):
        return Sweeps(call, plan).evaluate(names)
