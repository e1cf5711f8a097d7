"""A lower bound on log Z by structured mean field.

For any distribution Q, log Z ≥ E_Q f + H(Q). Here the nodes of a cutset are independent under Q,
and the rest are summed exactly, under the tables averaged over the cutset. Q starts at an allowed
labelling, so it never takes in a forbidden one.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints
from maxsum.core.kernels.jit import kernel
from maxsum.core.kernels.vectors import highest
from maxsum.inference.elimination.beliefs import Beliefs, find_beliefs
from maxsum.inference.elimination.blocks import new_bucket
from maxsum.inference.elimination.buckets import fill_tables, new_tree, root_entries
from maxsum.inference.elimination.factor_graph import FactorGraph
from maxsum.inference.elimination.ordering import GENEROUS, plan_in_order, planning_work
from maxsum.inference.elimination.projection import (
    WORK_PER_ENTRY,
    View,
    changed_factors,
    locate,
    next_tuple,
    project,
    projected,
    table_size,
    view_of,
)
from maxsum.inference.runtime.budget import Budget
from maxsum.inference.sums.estimates import entropies
from maxsum.inference.sums.loopy import SETTLED


class Cutset(NamedTuple):
    is_cut: Flags
    rank: Ints  # orders the other nodes,
    width: int  # at no more than this width


def mean_field(
    factors: FactorGraph, cutset: Cutset, labels: Ints, budget: Budget, until: float
) -> float:
    is_cut, rank, width = cutset
    share = (is_kept := ~is_cut.repeat(factors.counts)).astype(float)
    share[factors.label_start[:-1] + labels] = 1.0
    view = view_of(factors, share, is_kept)
    changed = changed_factors(factors, view)
    work = WORK_PER_ENTRY * float((factors.sizes * factors.arity)[changed].sum()) + 1e5
    if not budget.could_spend(work + planning_work(factors)):
        return -np.inf
    rest, cut, best = projected(factors, view), np.flatnonzero(is_cut), -np.inf
    plan = plan_in_order(rest, rank, GENEROUS._replace(width=width))
    tree, positions = new_tree(rest, plan, np.arange(len(plan.work)), 1.0)
    bucket, scores = new_bucket(rest, plan), np.empty(factors.counts.max())
    start = rest.table_starts(np.bincount(changed, minlength=len(rest.weight)) > 0)
    budget.spent += planning_work(factors)
    while fill_tables(tree, positions, bucket, budget) == len(positions):
        value = float(tree.arena[root_entries(tree, positions)].sum()) + rest.constant
        value += float(entropies(share, factors.label_start).sum())
        gain, best = value - best if value > best else 0.0, max(best, value)
        if gain < SETTLED or budget.spent >= until or not budget.could_spend(2 * work):
            break
        if not (beliefs := find_beliefs(tree, positions, bucket, start, budget)):
            break
        _update(factors, view, cut, beliefs, scores)
        project(factors, view, changed, rest)
        budget.spent += work
    return best


@kernel
def _update(factors: FactorGraph, view: View, cut: Ints, rest: Beliefs, scores: Floats) -> None:
    for v in cut:
        first, k = factors.label_start[v], factors.label_start[v + 1] - factors.label_start[v]
        for a in range(k):
            scores[a] = factors.unary[first + a]
        for slot in factors.slots[factors.start[v] : factors.start[v + 1]]:
            f = factors.owner[slot]
            for entry in range(table_size(factors, f)):
                place, share = locate(factors, f, view, slot)
                if rest.start[f] < rest.start[f + 1]:
                    share *= rest.factors[rest.start[f] + place]
                if share > 0:
                    score = factors.weight[f] * factors.pool[factors.table_at[f] + entry]
                    scores[view.digits[slot - factors.scope_start[f]]] += share * score
                next_tuple(factors, f, view.digits)
        top, mass = highest(scores, 0, k), 0.0
        for a in range(k if top > -np.inf else 0):
            scores[a] = np.exp(scores[a] - top)
            mass += scores[a]
        for a in range(k if top > -np.inf else 0):
            view.share[first + a] = scores[a] / mass
