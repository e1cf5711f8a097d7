"""Counts, sums and all-different factors as running totals, which a change of label updates.

An all-different factor is a counter for each label, with a limit of 1.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints, ranges, starts_of
from maxsum.core.factors.assignment import Distinct
from maxsum.core.factors.linear import Sum
from maxsum.core.kernels.jit import inline
from maxsum.core.kernels.lanes import Lanes, if_greater, maximum, splat
from maxsum.core.system.metering import paced

LOW, HIGH, PENALTY, POWER, SCALE = range(5)
# Greater penalties are added up apart from the scores, whose digits they would swallow.
LARGE_PENALTY = 1e6


class Counters(NamedTuple):
    """An *entry* is what one label of one node adds to one counter."""

    start: Ints  # (labels + 1,) a label's entries, by rising counter
    counter: Ints
    term: Floats
    rules: Floats  # (counters, 5) SCALE is a power of two, near 1 / the usual term
    has_soft: bool


def new_counters(
    factors: Sequence[Sum | Distinct], label_start: Ints, temperature: float
) -> Counters:
    labels, counters, terms = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)], [np.zeros(0)]
    rules: list[tuple[float, ...]] = []
    for factor in paced(factors, 3e4):
        own, penalty = (
            ranges(label_start[factor.nodes], factor.counts),
            factor.penalty / temperature,
        )
        if isinstance(factor, Distinct):
            counters.append(len(rules) + ranges(0 * factor.counts, factor.counts))
            terms.append(np.ones(len(own)))
            limits = np.where(factor.is_limited, 1, len(factor.nodes)).tolist()
            rules += [(-np.inf, limit, penalty, 1, 1) for limit in limits]
        else:
            own = own[factor.terms != 0]
            counters.append(np.full(len(own), len(rules)))
            terms.append(factor.terms[factor.terms != 0].astype(float))
            scale = 2 ** -np.round(np.log2(np.abs(terms[-1]).mean() if len(own) else 1))
            rules.append((factor.at_least, factor.at_most, penalty, factor.power, scale))
        labels.append(own)
    order = np.argsort(label := np.concatenate(labels), kind="stable")
    start = starts_of(np.bincount(label, minlength=label_start[-1]))
    table = np.array(rules, float).reshape(-1, 5)
    entries = np.concatenate(counters)[order], np.concatenate(terms)[order]
    return Counters(start, *entries, table, bool((table[:, PENALTY] < np.inf).any()))


@inline
def cost_of(counters: Counters, c: int, totals: Lanes, heat: Floats) -> Lanes:
    """What counter c takes from the score. A violation costs at most the hardness, heat[1], and
    that again for each usual term by which the total is out."""
    rule = counters.rules[c]
    distance = maximum(maximum(rule[LOW] - totals, totals - rule[HIGH]), 0.0)
    size = distance * distance if rule[POWER] == 2 else distance if rule[POWER] else splat(1.0)
    soft, hard = heat[0] * rule[PENALTY] * size, heat[1] * (1 + rule[SCALE] * distance)
    return if_greater(distance, 0.0, if_greater(soft, hard, hard, soft), 0.0)
