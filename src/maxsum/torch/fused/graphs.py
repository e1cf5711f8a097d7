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
from maxsum.torch.fused.plan import Plan, plan_for
from maxsum.torch.fused.scores import WIDEST, Truth, launching, power_of_two, read_scores
from maxsum.torch.fused.tables import differentiate_tables, edges_in_a_part
from maxsum.torch.graphs.call import TABLES, LossCall, distinct_graphs, penalty
from maxsum.torch.memory import Id, Named, checksum, memory_of
from maxsum.torch.tensors import as_flags

# Enough programs to fill a large GPU.
_PROGRAMS = 1024
# With more, too few programs run at once to hide each other's waits.
_REGISTERS = 128


def plan_of(call: LossCall) -> Plan:
    sides = 1 if call.labels is None else 2
    return plan_for(distinct_graphs(call), call.unary, sides, call.distance == 0)


class Sweeps:
    """A batch's scores and φ, which is (sides, batch, m, 2, width)."""

    def __init__(self, call: LossCall, plan: Plan) -> None:
        self._call, self._plan, self._turn = call, plan, 0
        (size, n, k), (n_graphs, m, _), shared = call.unary.shape, plan.ends.shape, call.pairwise
        mask = plan.is_node
        if call.mask is not None:
            mask = as_flags(call.mask, call.unary)
            mask = mask if plan.is_node is None else mask & plan.is_node
        self._mask, is_used = mask, None
        self._degrees = None if call.mask is None else self._count_arcs()
        if shared.shape[:2] != (1, 1) and (mask is not None or call.is_listed):
            is_used = self.real_edges().sum_to_size(shared.shape[:2]) > 0
        self._coldest = (call.smoothing or 1.0) / (plan.most_dilution if call.is_per_node else 1)
        truth = None if call.labels is None else Truth(call.labels, call.margin, call.node_weight)
        distances = penalty(call)
        largest = None if distances is None else float(distances.profile[-1])
        self.scores = read_scores(call.unary, shared, mask, truth, self._coldest, is_used, largest)

        nodes = self.scores.nodes
        sides, width = len(nodes), nodes.shape[3]
        self.phi = nodes.new_zeros((sides, size, m, 2, width))
        self._counters = nodes.new_zeros(
            (plan.n_groups * (plan.n_fronts + 3) + 1, sweeps.SPACING.value), dtype=torch.int64
        )
        self._strides = (shared.shape[0] > 1) * shared.shape[1], int(shared.shape[1] > 1)
        self._labels = k, width, power_of_two(width)
        if plan.has_cycles and call.distance == TABLES:
            n_arcs, N = 2 * sides * size * m, max(1024 // self._labels[2], 1)
            make_arc_consistent[(min(-(-n_arcs // N), _PROGRAMS),)](
                *self._inputs(),
                plan.ends,
                self._counters[-1],
                *(size, n, m, n_graphs, n_arcs),
                *self._strides,
                *self._labels,
                N,
            )

    def _inputs(self) -> tuple[Tensor, ...]:
        return self.scores.nodes, self.scores.is_real, self.scores.edges, self.scores.flags

    def real_edges(self) -> Tensor:
        """(batch, m)"""
        ends = self._plan.ends.expand(len(self._call.unary), -1, -1)
        exists = ends[..., 0] != ends[..., 1]
        if self._mask is None:
            return exists
        return exists & self._mask.gather(1, ends.flatten(1).long()).view_as(ends).all(2)

    def _count_arcs(self) -> Tensor:
        """(batch, n, 2): each node's real arcs to later nodes, and to earlier ones."""
        plan, (size, n, _) = self._plan, self._call.unary.shape
        is_later = torch.stack([plan.is_backward, ~plan.is_backward], 2)
        places = (2 * plan.ends.long() + is_later).flatten(1).expand(size, -1)
        is_real = self.real_edges()[..., None].expand(-1, -1, 2).flatten(1).int()
        return is_real.new_zeros((size, 2 * n)).scatter_add_(1, places, is_real).view(size, n, 2)

    def _temperatures(self) -> Tensor:
        """(batch,). A mask changes how many chains meet at a node."""
        call, plan, size = self._call, self._plan, len(self._call.unary)
        if not (call.is_per_node and plan.has_cycles):
            return self.scores.edges.new_full((size,), call.smoothing or 1.0)
        dilution = plan.dilution.expand(size)
        if self._degrees is not None:
            chains = self._degrees.amax(2)
            meets = (chains > 1) & ~plan.is_forest[:, None]
            dilution = ((chains * meets).sum(1).double() / meets.sum(1).clamp(min=1)).clamp(min=1)
        return (call.smoothing / dilution).to(self.scores.edges.dtype)

    def _sweep(
        self,
        terms: Tensor,
        temperatures: Tensor | None = None,
        pulled: Tensor | None = None,
        at_edges: Tensor | None = None,
        labels: Tensor | None = None,
        is_last: bool = False,
    ) -> None:
        call, plan, (sides, size, n, _) = self._call, self._plan, self.scores.nodes.shape
        n_graphs, m, _ = plan.ends.shape
        sweeps.sweep[(plan.n_programs,)](
            *self._inputs(),
            *(temperatures, self._degrees),
            *(plan.tiles, plan.places, plan.arcs, self._counters),
            *(self.phi, pulled, terms, at_edges, labels),
            *(size, n, m, n_graphs, sides * size // n_graphs),
            *self._strides,
            call.limit,
            *(len(plan.tiles), plan.n_fronts, self._turn, int(is_last)),
            call.distance,
            *self._labels,
            *plan.shape,
            num_warps=plan.n_warps,
            maxnreg=_REGISTERS,
        )
        self._turn += 1

    def maximise(self, n_sweeps: int) -> tuple[Tensor, Tensor, Tensor]:
        """TRW-S, so many times each way. Returns the last labelling, (sides, batch, n), a bound
        and its score. On a forest once is the Viterbi algorithm, and the score is the bound."""
        shape = self.scores.nodes.shape[:3]
        terms = self.phi.new_zeros((*shape, 2))
        labels = self.phi.new_full(shape, -1, dtype=torch.int64)
        for _ in range(2 * n_sweeps):
            self._sweep(terms, labels=labels)
        bound, score = terms.sum(2).unbind(2)
        return labels, torch.where(self._plan.is_forest, score, bound), score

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
        for left in range(2 * call.sweeps - 1 if self._plan.has_cycles else 1, -1, -1):
            self._sweep(terms, temperatures, pulled, at_edges, is_last=not left)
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
        if self._mask is not None:
            d_unary.masked_fill_(~self._mask[..., None], 0.0)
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
        parts, sent = temperatures.new_empty(shape), (self.phi, 0, 1, 2)
        differentiate_tables(
            self.scores, sent, at_edges, temperatures, parts, n_edges, self._strides
        )
        return parts.sum_to_size(self._call.pairwise.shape)


def evaluate(call: LossCall, plan: Plan, names: list[Id] | None) -> Evaluated:
    with launching(call.unary):
        return Sweeps(call, plan).evaluate(names)
