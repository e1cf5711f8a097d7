"""The kernels' smoothed sweeps, a wavefront at a time. Nothing here reads a value on the host.

Arrays have a row for each copy of a `SweepOrder`.
"""

import torch
from torch import Tensor

from maxsum.torch.graphs.messages import EdgeScores
from maxsum.torch.graphs.wavefronts import Arcs, SweepOrder, Wavefront
from maxsum.torch.semiring import FORBIDDEN, is_allowed, soft_max


class Sweeps:
    """`unary` loses the labels that turn out to have no partner across some edge."""

    def __init__(
        self, order: SweepOrder, scores: EdgeScores, unary: Tensor, is_real: Tensor, n: int
    ) -> None:
        self._order, self._scores, self.unary, self._n = order, scores, unary, n
        self.is_real, self.has_edge = is_real, is_real[:, order.ends].all(2) & order.is_edge
        self.phi = unary.new_zeros((len(unary), 2 * len(order.ends), unary.shape[2]))
        # The arcs at each node that lead to earlier nodes, and those that lead to later.
        places = order.ends + is_real.shape[1] * order.is_earlier
        counts = unary.new_zeros((len(unary), 2 * is_real.shape[1]))
        counts = counts.index_add(
            1, places.flatten(), self.has_edge.repeat_interleave(2, 1).to(unary)
        )
        self._n_arcs = counts.chunk(2, 1)
        is_forest = order.is_forest.repeat_interleave(n)
        self._chains = torch.where(is_forest, 1.0, torch.maximum(*self._n_arcs).clamp(min=1))
        self.temperature = torch.ones_like(self._chains)

    def set_temperature(self, smoothing: float, is_per_node: bool) -> None:
        """As `chains_per_node` does, for each example."""
        self.temperature = torch.full_like(self._chains, smoothing)
        if is_per_node:
            chains = self._chains.reshape(-1, self._n)
            mean = (chains * (chains > 1)).sum(1) / (chains > 1).sum(1).clamp(min=1)
            self.temperature /= (
                mean.clamp(min=1).repeat_interleave(self._n).reshape_as(self._chains)
            )

    def sweep(
        self, forward: bool, d_edges: Tensor | None = None, signs: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Returns each node's term of the bound, and its marginals. The edges' gradient, times
        each row's sign, is added to `d_edges`."""
        beliefs = torch.zeros_like(self.unary)
        for front in self._order.fronts if forward else reversed(self._order.fronts):
            behind, ahead = (
                (front.earlier, front.later) if forward else (front.later, front.earlier)
            )
            if len(behind.arcs):
                self._pull(front, behind, d_edges, signs)
            beliefs[:, front.nodes] = belief = self._belief(front)
            share = (belief - belief.amax(2, keepdim=True)) / self._chains[:, front.nodes, None]
            pushed = torch.where(is_allowed(belief), share, 0.0)[:, ahead.rows]
            self.phi.index_add_(1, ahead.arcs, pushed * self.has_edge[:, ahead.edges, None])
        peaks, kept = beliefs.amax(2), self._chains - self._n_arcs[forward]
        logs = (beliefs - peaks[..., None]) / (self._chains * self.temperature)[..., None]
        terms = peaks + kept * self.temperature * soft_max(logs, 2)
        return torch.where(self.is_real, terms, 0.0), logs.softmax(2) * self.is_real[..., None]

    def _belief(self, front: Wavefront) -> Tensor:
        belief = self.unary[:, front.nodes]
        for side in front.earlier, front.later:
            belief = belief.index_add(1, side.rows, self.phi[:, side.arcs], alpha=-1)
        return belief

    def _sent(self, arcs: Tensor, nodes: Tensor) -> Tensor:
        return torch.where(is_allowed(self.unary[:, nodes]), self.phi[:, arcs], FORBIDDEN)

    def _receive(self, nodes: Tensor, side: Arcs, message: Tensor) -> None:
        has_edge, has_partner = self.has_edge[:, side.edges, None], is_allowed(message)
        self.phi[:, side.arcs] = torch.where(has_edge & has_partner, -message, 0.0)
        self.unary = self.unary.index_add_(
            1, nodes, (has_edge & ~has_partner).to(message), alpha=FORBIDDEN
        )

    def _pull(
        self, front: Wavefront, side: Arcs, d_edges: Tensor | None, signs: Tensor | None
    ) -> None:
        nodes = front.nodes[side.rows]
        temperature = self.temperature[:, nodes, None]
        sent, old = self._sent(side.others, side.neighbours) / temperature, self.phi[:, side.arcs]
        terms, distances = self._scores.terms(side, sent, 1 / temperature)
        self._receive(nodes, side, soft_max(terms, 2) * temperature)
        if d_edges is not None and signs is not None:
            own = torch.where(is_allowed(self.unary[:, nodes]), old, FORBIDDEN) / temperature
            gradient = self._scores.gradient(side, terms, distances, own)
            factor = self.has_edge[:, side.edges] * signs[:, nodes]
            gradient = gradient * factor.reshape(*factor.shape, *[1] * (gradient.ndim - 2))
            gradient = gradient.sum_to_size(
                len(d_edges), gradient.shape[1] if d_edges.shape[1] > 1 else 1, *gradient.shape[2:]
            )
            d_edges.index_add_(
                1, side.edges if d_edges.shape[1] > 1 else side.edges[:1] * 0, gradient
            )

    def maximise(self) -> Tensor:
        """The best labels of forests, by the Viterbi algorithm."""
        for front in self._order.fronts:
            if len((side := front.earlier).arcs):
                terms = (
                    self._scores.tables(side) + self._sent(side.others, side.neighbours)[:, :, None]
                )
                self._receive(front.nodes[side.rows], side, terms.amax(3))
            belief, side = self._belief(front), front.later
            self.phi[:, side.arcs] = torch.where(is_allowed(belief), belief, 0.0)[:, side.rows]
        self.phi.masked_fill_(self._order.is_earlier.flatten()[:, None], 0.0)
        labels = torch.zeros_like(self.is_real, dtype=torch.int64)
        for front in reversed(self._order.fronts):
            belief, side, k = self._belief(front), front.later, self.unary.shape[2]
            if len(side.arcs):
                there = labels[:, side.neighbours, None, None].expand(-1, -1, k, 1)
                tables = self._scores.tables(side).expand(len(labels), len(side.arcs), k, k)
                belief.index_add_(
                    1,
                    side.rows,
                    tables.gather(3, there)[..., 0] * self.has_edge[:, side.edges, None],
                )
            labels[:, front.nodes] = belief.argmax(2)
        return labels
