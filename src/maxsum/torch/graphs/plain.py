"""The loss on forests in plain PyTorch, where one pass is exact, and so are all its derivatives."""

import numpy as np
import torch
from torch import Tensor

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
    beliefs = _both_sides(call, is_real) / scale
    links, start = _links(wavefronts_of(graphs), size // len(graphs))
    example, child, parent, edge, is_backward = torch.from_numpy(links).to(device)
    has_edge = is_real[example, child] & is_real[example, parent]
    for own in map(slice, start[:-1], start[1:]):
        tables = _tables(call, example[own], edge[own], has_edge[own], beliefs.dtype) / scale
        tables = torch.where(is_backward[own, None, None] > 0, tables.mT, tables)
        messages = reduce(beliefs[:, example[own], child[own], :, None] + tables, 2)
        places = example[own] * n + parent[own]
        beliefs.flatten(1, 2).index_add_(1, places, messages * has_edge[own, None])
    is_root = is_real.clone()
    is_root[example, child] &= ~has_edge
    free, held = scale * (reduce(beliefs, 3) * is_root).sum(2)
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
    insist((weight >= 0) & (weight < torch.inf), "node_weight must be finite and at least 0")
    unary = finite(tensors.levelled(unary, is_real)[0])
    costs = torch.where(allowed, 0.0, call.margin * weight[..., None])
    return torch.stack([unary + costs, torch.where(allowed, unary, FORBIDDEN)])


def _links(fronts: Wavefronts, n_copies: int) -> tuple[np.ndarray, list[int]]:
    """Rows of example, child, parent, edge and `is_backward`, and where each wavefront starts."""
    graph, child, _, split, end, _ = fronts.places.T.astype(np.int64)
    is_child = split < end
    arc, parent = fronts.arcs[split[is_child]].T
    links = np.stack([graph[is_child], child[is_child], parent, arc >> 1, arc & 1]).repeat(
        n_copies, 1
    )
    links[0] += np.arange(links.shape[1]) % n_copies
    return links, (n_copies * np.append(0, is_child.cumsum())[fronts.start]).tolist()


def _tables(
    call: LossCall, example: Tensor, edge: Tensor, has_edge: Tensor, dtype: torch.dtype
) -> Tensor:
    given, k = call.pairwise.to(edge.device, dtype), call.unary.shape[2]
    values = given[example % given.shape[0], edge % max(given.shape[1], 1)]
    values = torch.where(has_edge.reshape(-1, *[1] * (values.ndim - 1)), values, 0.0)
    if (distances := penalty(call)) is None:
        insist(values < torch.inf, f"pairwise: {tensors.SCORE_RULE}")
        return finite(values)
    insist(values.isfinite(), "a penalty's weight must be finite")
    return values[:, None, None] * values.new_tensor(unit_table(distances).reshape(k, k))
