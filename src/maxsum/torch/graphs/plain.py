"""The loss on forests in plain PyTorch, where one pass is exact, and so are all its derivatives."""

from collections import Counter

import numpy as np
import torch
from torch import Tensor

from maxsum.core.arrays import Ints, split_at
from maxsum.core.distances import unit_table
from maxsum.torch import tensors
from maxsum.torch.graphs.call import LossCall, distinct_graphs, penalty
from maxsum.torch.graphs.wavefronts import Wavefronts, wavefronts_of
from maxsum.torch.semiring import FORBIDDEN, finite, hard_max, is_allowed, soft_max
from maxsum.torch.tensors import insist


def is_forests(call: LossCall) -> bool:
    return not call.constraints and all(own._adjacency.is_forest for own in distinct_graphs(call))


def losses(call: LossCall) -> Tensor:
    """Each node sends its belief to its parent, a wavefront at a time."""
    if not is_forests(call):
        raise RuntimeError("MaxSumLoss cannot differentiate twice with cycles or constraints")
    graphs, (size, n, _), device = distinct_graphs(call), call.unary.shape, call.unary.device
    sizes = torch.tensor([[graph.n_nodes] for graph in graphs]).to(device)
    is_real = tensors.as_flags(call.mask, call.unary) & (torch.arange(n, device=device) < sizes)
    scale, reduce = call.smoothing or 1.0, soft_max if call.smoothing else hard_max
    links, runs = _links(wavefronts_of(graphs), size // len(graphs))
    example, node, parent, edge, is_backward, row = torch.from_numpy(links).to(device)
    has_edge = is_real[example, node] & is_real[example, parent] & (node != parent)
    scores = _both_sides(call, is_real)[:, example, node] / scale
    tables = _tables(call, example, edge, has_edge, scores.dtype) / scale
    tables = torch.where(is_backward[:, None, None] > 0, tables.mT, tables)

    # Each wavefront has tensors of its own. Writing into one for all would make the backward pass
    # take time in the square of the depth.
    widths, tops = [sum(own.values()) for own in runs], []
    inboxes: list[list[tuple[Tensor, Tensor]]] = [[] for _ in runs]
    by_front = zip(*(torch.split(own, widths) for own in (tables, has_edge, row)), strict=True)
    for beliefs, (table, sends, rows), inbox, run in zip(
        torch.split(scores, widths, 1), by_front, inboxes, runs, strict=True
    ):
        for places, messages in inbox:
            beliefs = beliefs.index_add(1, places, messages)
        tops.append(reduce(beliefs, 2))
        sent, counts = reduce(beliefs[..., None] + table, 2) * sends[:, None], [*run.values()]
        for front, places, messages in zip(
            run, torch.split(rows, counts), torch.split(sent, counts, 1), strict=True
        ):
            inboxes[front].append((places, messages))
    at_roots = torch.cat(tops, 1) * (is_real[example, node] & ~has_edge)
    free, held = scale * scores.new_zeros((2, size)).index_add(1, example, at_roots)
    insist(is_allowed(held), tensors.FORBIDDEN_LABELS)
    found = (free - held).sum() if call.is_summed else free - held
    return found.to(tensors.working_type(call.unary, call.pairwise))


def _both_sides(call: LossCall, is_real: Tensor) -> Tensor:
    """(2, batch, n, k): the node scores with the margin, and those held to the labels."""
    assert call.labels is not None
    unary = call.unary.to(tensors.plain_type(call.unary, call.pairwise))
    insist((unary < torch.inf) | ~is_real[..., None], f"unary: {tensors.SCORE_RULE}")
    allowed = tensors.allowed_by(call.labels.to(unary.device), is_real, unary.shape[2], "labels")
    weight = unary.new_ones(()) if call.node_weight is None else call.node_weight.to(unary)
    weight = torch.where(is_real, weight, 0.0)
    insist((weight >= 0) & (weight < torch.inf), f"node_weight {tensors.WEIGHT_RULE}")
    unary = finite(tensors.levelled(unary, is_real)[0])
    costs = torch.where(allowed, 0.0, call.margin * weight[..., None])
    return torch.stack([unary + costs, torch.where(allowed, unary, FORBIDDEN)])


def _links(fronts: Wavefronts, n_copies: int) -> tuple[Ints, list[Counter[int]]]:
    """Each node's example, number, parent, edge and `is_backward`, and its parent's place in its
    wavefront. A root is its own parent. Also, for each wavefront, how many send to each other."""
    graph, node, _, split, end, _ = fronts.places.T.astype(np.int64)
    arc, parent = np.zeros_like(node), node.copy()
    arc[split < end], parent[split < end] = fronts.arcs[split[split < end]].T
    front = np.arange(len(fronts.start) - 1).repeat(np.diff(fronts.start))
    place_of = np.empty((len(fronts.ends), node.max(initial=0) + 1), np.int64)
    place_of[graph, node] = np.arange(len(node))
    above = place_of[graph, parent]
    order = np.lexsort((front[above], front))
    row = np.argsort(order)[above] - fronts.start[front[above]]
    links = np.stack([graph, node, parent, arc >> 1, arc & 1, n_copies * row])[:, order].repeat(
        n_copies, 1
    )
    links[[0, -1]] += np.arange(links.shape[1]) % n_copies
    receivers = split_at(front[above][order].repeat(n_copies), n_copies * fronts.start)
    return links, [Counter(own.tolist()) for own in receivers] or [Counter({0: 0})]


def _tables(
    call: LossCall, example: Tensor, edge: Tensor, has_edge: Tensor, dtype: torch.dtype
) -> Tensor:
    given, k = call.pairwise.to(edge.device, dtype), call.unary.shape[2]
    given = given if given.shape[1] else given.sum(1, keepdim=True)  # roots read an edge too
    values = given[example % given.shape[0], edge % given.shape[1]]
    values = torch.where(has_edge.reshape(-1, *[1] * (values.ndim - 1)), values, 0.0)
    if (distances := penalty(call)) is None:
        insist(values < torch.inf, f"pairwise: {tensors.SCORE_RULE}")
        return finite(values)
    insist(values.isfinite(), "a penalty's weight must be finite")
    return values[:, None, None] * values.new_tensor(unit_table(distances).reshape(k, k))
