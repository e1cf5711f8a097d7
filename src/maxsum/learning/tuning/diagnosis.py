"""Noticing a fit that its edges have spoiled.

On a forest the loss is exact, so the best weights are no worse than those with tables of zeros. On
cycles it is a smoothed bound, which can be far from the labels' own loss.
"""

import math
import warnings

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.learning.batch.examples import Examples
from maxsum.learning.decoding.forests import is_forest
from maxsum.learning.learners.base import LearnerSettings
from maxsum.learning.learners.margin import fewest_epochs
from maxsum.learning.tuning.trials import (
    Trials,
    quick_labels,
    sums_by_sample,
    without_edges,
    work_per_epoch,
)

# The samples that are labelled to judge by: as many as this much work takes for one epoch.
_WORK = 1e8
# Clearly worse is by this share of the mistakes of the commonest label, and by 3 standard errors.
_LEAST_SHARE = 0.15


def warn_if_edges_harm(
    examples: Examples, w: Floats, settings: LearnerSettings, size: float, n_tables: int
) -> None:
    """Compare `w` with a fit that has no edges, if it makes mistakes enough to lose to one."""
    batch, truth = examples.batch, examples.labels
    samples = np.flatnonzero(~is_forest(batch) & (examples.importance > 0))
    count = math.ceil(_WORK / work_per_epoch(batch) * len(batch.graph))
    samples = np.random.default_rng(0).permutation(samples)[:count]
    costs = examples.costs * (truth >= 0)

    def mistakes(labels: Ints | int) -> float:
        return float(sums_by_sample(batch, costs * (labels != truth))[samples].sum())

    least = _LEAST_SHARE * mistakes(int(np.bincount(truth.clip(-1) + 1, costs).argmax()) - 1)
    if (joint := mistakes(quick_labels(batch, w, samples))) <= least:
        return
    bare = without_edges(examples)
    trials = Trials(bare, settings, size, n_tables)
    w = trials.fit(settings, fewest_epochs(len(batch.graph)))
    alone = mistakes(quick_labels(bare.batch, w, samples))
    if joint - alone > max(least, 3 * math.sqrt((joint + alone) * costs.max())):
        from sklearn.exceptions import ConvergenceWarning

        warnings.warn(
            f"the edges make this fit worse: on {len(samples)} of its own training samples, its "
            f"mistakes cost {joint:,.0f}, and those of node scores alone {alone:,.0f}. Leave "
            "smoothing and alpha at their defaults, lower smoothing, or use fewer edges",
            ConvergenceWarning,
            stacklevel=4,
        )
