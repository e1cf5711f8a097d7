"""The best labels: by sweeps on the scores' device where those pay, and by the exact solver."""

import numpy as np
import torch
from torch import Tensor

from maxsum.core.arrays import Ints
from maxsum.core.errors import Located, renumber
from maxsum.learning.decoding.query import Query, warn_of_unproved
from maxsum.torch.autograd import is_transformed, untransformed
from maxsum.torch.backends import is_free_to_copy
from maxsum.torch.graphs.call import LossCall, graphs_of, term_of
from maxsum.torch.graphs.kernels import constraints_of
from maxsum.torch.graphs.operator import fused_plan
from maxsum.torch.graphs.outputs import Outputs

# The solver takes seconds on more node scores than this. So by default it is not asked for the
# last thousandth of such an example's cost.
_MOST_SOLVED_SCORES, _NEAR_ENOUGH = 100_000, 1e-3
# A batch with fewer is solved on the host before the sweeps would have been launched.
_LEAST_SWEPT_SCORES = 16_000
# Before the solver takes over, from a small example and from a large one.
_MOST_SWEEPS = 12, 500


def query_of(call: LossCall) -> tuple[Outputs, Query]:
    term = term_of(call.distance, call.limit)
    outputs = Outputs(call.unary, call.pairwise, term, graphs_of(call), call.mask)
    constraints = constraints_of(outputs, call.constraints)
    return outputs, Query(outputs.batch, outputs.graphs, None, 1, constraints=constraints)


def decode(call: LossCall, work_limit: float | None, n_threads: int) -> Tensor:
    if is_transformed():
        return untransformed(lambda *own: decode(LossCall(*own), work_limit, n_threads), *call)
    size, n, k = call.unary.shape
    is_small = size * n * k < _LEAST_SWEPT_SCORES and is_free_to_copy(call.backend, call.unary)
    # Planned in any case, since no plan can go to the device while a CUDA graph is recorded.
    if (plan := fused_plan(call)) is None or is_small:
        found, unproved = _solve(call, None, work_limit, n_threads)
        warn_of_unproved(unproved, size, "Solving `problems`")
        return torch.from_numpy(found).to(call.unary.device)
    from maxsum.torch.fused import decoding

    is_large = n * k > _MOST_SOLVED_SCORES
    share = _NEAR_ENOUGH if is_large and work_limit is None else 0.0
    labels, gaps, is_open = decoding.decode(call, plan, share, _MOST_SWEEPS[is_large])
    if is_open.any():
        left = np.flatnonzero(is_open)
        rest = call if is_open.all() else _some(call, left)
        try:
            found, unproved = _solve(rest, labels[left].cpu().numpy(), work_limit, n_threads)
        except Located as error:
            renumber(error, left)
            raise
        labels[left] = torch.from_numpy(found).to(labels.device)
        gaps[np.delete(left, unproved)] = 0.0
    gap = f"The largest gap is {gaps.max():.3g}. " if gaps.max() < np.inf else ""
    warn_of_unproved(np.flatnonzero(gaps).tolist(), size, f"{gap}Solving `problems`")
    return labels


def _solve(
    call: LossCall, swept: Ints | None, work_limit: float | None, n_threads: int
) -> tuple[Ints, list[int]]:
    """The labels, which are no worse than `swept`, and the examples that are not proved."""
    outputs, query = query_of(call)
    allowed, query.ruled_out = outputs.consistent(np.ones(outputs.unary.shape, bool))
    query.batch = outputs.batch._replace(allowed=allowed)
    query.work_limit, query.n_threads = work_limit, n_threads
    labels = np.full(outputs.is_real.shape, -1, np.int64)
    labels[outputs.is_real] = query.labels(outputs.w)
    if swept is not None:
        for i in query.unproved:
            score, is_real = query.problem(i, outputs.w).score, outputs.is_real[i]
            if score(swept[i, is_real]) > score(labels[i, is_real]):
                labels[i] = swept[i]
    return labels, sorted(query.unproved)


def _some(call: LossCall, examples: Ints) -> LossCall:
    pairwise, graphs = call.pairwise, graphs_of(call)
    if call.is_listed:
        graphs = tuple(graphs[i] for i in examples)
        pairwise = pairwise[:, : max(graph.n_edges for graph in graphs)]
    return call._replace(
        unary=call.unary[examples],
        pairwise=pairwise if len(pairwise) == 1 else pairwise[examples],
        mask=None if call.mask is None else call.mask[examples],
        edges=graphs,
    )
