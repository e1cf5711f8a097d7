"""The loss on any graph in plain PyTorch, so that scores and φ stay on their device.

Whether some labels are unknown cannot be asked without a wait. So the batch is swept twice over,
side by side: with the margin, and held to the labels that are given.
"""

import math

import torch
from torch import Tensor

from maxsum.core.errors import InputError
from maxsum.learning.learners.margin_factors import LONGEST_STEP_WITH_EDGES
from maxsum.torch import tensors
from maxsum.torch.graphs import factors as constraints
from maxsum.torch.graphs.call import LossCall, graphs_of, penalty
from maxsum.torch.graphs.messages import EdgeScores
from maxsum.torch.graphs.padding import chain
from maxsum.torch.graphs.sweeps import Sweeps
from maxsum.torch.graphs.wavefronts import sweep_order
from maxsum.torch.memory import Id, Named, checksum, memory_of
from maxsum.torch.semiring import FORBIDDEN, finite, is_allowed
from maxsum.torch.tensors import insist

_FORBIDDEN_LABELS = "the labels are forbidden, by a score of -inf or by a constraint"


class PlainLoss:
    """With a graph for each example, they are swept as one, and the batch is a single row."""

    def __init__(self, call: LossCall) -> None:
        (size, n, k), given, device = call.unary.shape, graphs_of(call), call.unary.device
        graphs = tuple(given) if call.is_listed else (chain(n) if given == "chain" else given,)
        self._call, self._graphs = call, graphs * (size // len(graphs))
        self.has_cycles = not all(graph._adjacency.is_forest for graph in graphs)
        if self.has_cycles and not call.smoothing:
            raise InputError("a graph has a cycle, so smoothing must be more than 0")
        self._m = m = max(graph.n_edges for graph in graphs)
        self._order = order = sweep_order(graphs, n, m, device)
        self._dtype = dtype = tensors.plain_type(call.unary, call.pairwise)
        self._n_rows = 1 if call.is_listed else size
        is_real = tensors.as_flags(call.mask, call.unary) & order.is_node.reshape(-1, n)
        insist((call.unary < torch.inf) | ~is_real[..., None], f"unary: {tensors.SCORE_RULE}")
        self._allowed = tensors.allowed_by(call.labels.to(device), is_real, k, "labels")
        weight = (
            call.unary.new_ones((), dtype=dtype)
            if call.node_weight is None
            else call.node_weight.to(device, dtype)
        )
        insist(
            ((weight >= 0) & (weight < torch.inf)) | ~is_real,
            "node_weight must be finite and at least 0",
        )
        unary = finite(tensors.levelled(call.unary.to(dtype), is_real)[0])
        costs = torch.where(self._allowed, 0.0, call.margin * weight[..., None])
        self._unary = torch.cat([unary + costs, torch.where(self._allowed, unary, FORBIDDEN)])
        self._is_real, self._scores = is_real, EdgeScores(self._values(is_real), penalty(call), k)
        self._sweeps = Sweeps(
            order,
            self._scores,
            self._as_rows(self._unary).clone(),
            self._as_rows(is_real.repeat(2, 1)),
            n,
        )
        self._sweeps.set_temperature(call.smoothing, call.is_per_node)
        self._signs = self._as_rows(
            torch.cat([torch.ones_like(unary[..., 0]), -torch.ones_like(unary[..., 0])])
        )

    def _as_rows(self, by_example: Tensor) -> Tensor:
        n_rows = 2 * self._n_rows
        return by_example.reshape(
            n_rows, len(by_example) * by_example.shape[1] // n_rows, *by_example.shape[2:]
        )

    def _by_example(self, rows: Tensor) -> Tensor:
        size = 2 * len(self._graphs)
        return rows.reshape(size, len(rows) * rows.shape[1] // size, *rows.shape[2:])

    def _values(self, is_real: Tensor) -> Tensor:
        """The edges' scores, for both halves of the batch, and with 0 for those that are unused."""
        order, values = self._order, self._call.pairwise.to(is_real.device, self._dtype)
        has_edge = is_real.reshape(self._n_rows, -1)[:, order.ends].all(2) & order.is_edge
        is_used = has_edge.reshape(len(is_real), self._m).long().sum_to_size(values.shape[:2]) > 0
        values = torch.where(is_used.reshape(*is_used.shape, *[1] * (values.ndim - 2)), values, 0.0)
        insist(
            values < torch.inf if values.ndim > 2 else values.isfinite(),
            f"pairwise: {tensors.SCORE_RULE}, and a weight finite",
        )
        if self._call.is_listed and values.shape[:2] != (1, 1):
            return (
                finite(values).expand(len(is_real), self._m, *values.shape[2:]).flatten(0, 1)[None]
            )
        return (
            finite(values)
            if len(values) == 1
            else finite(values).repeat(2, *[1] * (values.ndim - 1))
        )

    def _gradient_of_pairwise(self, d_edges: Tensor) -> Tensor:
        shape = self._call.pairwise.shape
        if self._call.is_listed and shape[:2] != (1, 1):
            return d_edges.reshape(len(self._graphs), self._m, *shape[2:]).sum_to_size(shape)
        return d_edges if len(d_edges) == 1 else torch.unflatten(d_edges, 0, (2, -1)).sum(0)

    def _losses(self, bounds: Tensor) -> Tensor:
        free, held = bounds.chunk(2)
        insist(is_allowed(held), _FORBIDDEN_LABELS)
        losses = (free - held).sum() if self._call.is_summed else free - held
        return losses.to(tensors.working_type(*self._call[:2]))

    def differentiable_losses(self) -> Tensor:
        """On forests one sweep is exact, and so are all its derivatives."""
        if self.has_cycles or self._call.constraints:
            raise RuntimeError("MaxSumLoss cannot differentiate twice with cycles or constraints")
        if not self._call.smoothing:
            with torch.no_grad():
                labels = self._sweeps.maximise()
            return self._losses(self._score(labels)[0])
        return self._losses(self._by_example(self._sweeps.sweep(True)[0]).sum(1))

    def _score(self, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each example's score, the labels' indicators, and the gradient in the edges' values."""
        sweeps, ends, values = self._sweeps, self._order.ends, self._scores.values
        place, factor, scores = self._scores.at_labels(labels[:, ends[:, 0]], labels[:, ends[:, 1]])
        slopes = (factor * sweeps.has_edge * self._signs[:, ends[:, 0]]).flatten()
        d_edges = (
            values.new_zeros(values.numel())
            .index_add(0, place.flatten(), slopes)
            .reshape_as(values)
        )
        chosen = (
            labels[..., None] == torch.arange(self._unary.shape[2], device=labels.device)
        ) & sweeps.is_real[..., None]
        at_nodes = (self._unary * self._by_example(chosen)).sum((1, 2))
        return (
            at_nodes + self._by_example(scores * sweeps.has_edge).sum(1),
            chosen.to(values),
            d_edges,
        )

    def evaluate(self, names: list[Id] | None) -> tuple[Tensor, Tensor, Tensor]:
        if self._call.smoothing:
            bounds, mu, d_edges = self._smoothed(names)
        else:
            bounds, mu, d_edges = self._score(self._sweeps.maximise())
        free, held = self._by_example(mu).chunk(2)
        losses = self._losses(bounds)
        return (
            losses,
            (free - held).to(losses),
            self._gradient_of_pairwise(d_edges).to(losses).contiguous(),
        )

    def _smoothed(self, names: list[Id] | None) -> tuple[Tensor, Tensor, Tensor]:
        call, sweeps, (size, n, k) = self._call, self._sweeps, self._call.unary.shape
        factors = constraints.device_factors(
            call.constraints, n, k, self._unary.device, self._dtype
        )
        if factors.trellises and (call.mask is not None or call.is_listed):
            raise InputError(
                'with a mask or a list of graphs, a Table or an Automaton needs backend="kernels"'
            )
        factor_phi, memory = self._unary.new_zeros((2 * size, factors.size)), memory_of(call.memory)
        kept = self._kept(names, factor_phi) if names else []
        memory.recall(kept)
        # A mask may have changed since φ was kept.
        sweeps.phi *= sweeps.has_edge.repeat_interleave(2, 1)[..., None]

        at_factors = self._balance(factors, factor_phi) if factors.size else 0.0
        for _ in range(call.sweeps - 1 if self.has_cycles and not factors.size else 0):
            sweeps.sweep(True), sweeps.sweep(False)
        sweeps.sweep(True)
        terms, mu = sweeps.sweep(
            False, d_edges := torch.zeros_like(self._scores.values), self._signs
        )
        memory.keep(kept if call.keeps else [])
        return self._by_example(terms).sum(1) + at_factors, mu, d_edges

    def _kept(self, names: list[Id], factor_phi: Tensor) -> list[Named]:
        """For each example, views of its edges' φ and of its factors'."""
        size, k, kept = len(names), self._unary.shape[2], []
        edge_phi = self._sweeps.phi.view(2 * size, 2 * self._m * k)
        marks = {graph: checksum(graph, self._call.constraints) for graph in set(self._graphs)}
        for i, (name, graph) in enumerate(zip(names, self._graphs, strict=True)):
            length = 0 if graph._adjacency.is_forest else 2 * graph.n_edges * k
            kept.append((name, marks[graph], [edge_phi[i::size, :length], factor_phi[i::size]]))
        return kept

    def _balance(self, factors: constraints.DeviceFactors, phi: Tensor) -> Tensor:
        """Move the factors' φ, and take it from the node scores. Returns their terms."""
        call, sweeps, is_real = self._call, self._sweeps, self._is_real
        is_known = ((self._allowed.sum(2) == 1) | ~is_real).all(1)
        is_empty = ~is_real.any(1)
        is_still = torch.cat([is_empty, is_known])
        longest, before = LONGEST_STEP_WITH_EDGES if self._m else math.inf, 0.0 * self._unary
        for left in range(call.sweeps, -1, -1):
            phi *= ~is_still[:, None]
            taken = constraints.taken(factors, phi)
            sweeps.unary += self._as_rows(before - taken)
            if left:
                before, mu = taken, (sweeps.sweep(True), sweeps.sweep(False))[1][1]
                bound = constraints.rebalance(
                    factors, phi, self._by_example(mu), call.smoothing, longest
                )
        lost = constraints.paid(factors, (self._allowed & is_real[..., None]).to(phi))
        at_truth = torch.where(is_empty, 0.0, finite(-lost))
        insist(is_allowed(at_truth), _FORBIDDEN_LABELS)
        return torch.where(is_still, at_truth.repeat(2), bound)
