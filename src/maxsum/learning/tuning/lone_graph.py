"""The choices for one graph, large or partly labelled, by comparisons on held-out nodes.

1. Fits without edges, which read only the labelled nodes, choose the penalty of the node weights
   and how many hops of the neighbours' features to take.
2. Belief propagation on those fits chooses the coupling: how strong a table to add to them. If
   none helps, the edges are dropped, and no epoch ever reads them.
3. That fit in two stages is compared with joint training, which learns from unlabelled nodes too.
"""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from maxsum.core.system.metering import LimitReached
from maxsum.learning.batch.examples import Examples
from maxsum.learning.features.neighbours import hops_for_batch
from maxsum.learning.tuning.choice import Choice
from maxsum.learning.tuning.folds import Fold, make_folds
from maxsum.learning.tuning.graph_trials import GraphTrials
from maxsum.learning.tuning.held_out import Chosen, SearchInterrupted
from maxsum.learning.tuning.judging import is_gain
from maxsum.learning.tuning.margins import with_margins
from maxsum.learning.tuning.restriction import Restriction
from maxsum.learning.tuning.trials import TrialSetup

_ENOUGH_HELD_OUT = 1000


def compare(examples: Examples, start: Choice, setup: TrialSetup, may_hop: bool) -> Chosen:
    """If `may_hop`, the batch has a row of features for each node."""
    examples = Restriction(start.pairwise, examples.batch.k, setup.n_tables).examples(examples)
    examples = with_margins(examples, start, setup.store, setup.of_states)
    count = math.ceil(5 * _ENOUGH_HELD_OUT / np.count_nonzero(examples.labels >= 0))
    folds = list(islice(make_folds(examples, examples.labels, None), count))
    best = Chosen(start)
    try:
        for best in _ever_better(examples, folds, start, setup, may_hop):  # noqa: B007
            pass
    except LimitReached:
        return best._replace(skipped={"search": "time_limit"})
    except KeyboardInterrupt:
        raise SearchInterrupted(best.choice) from None
    return best


def _ever_better(
    examples: Examples, folds: list[Fold], start: Choice, setup: TrialSetup, may_hop: bool
) -> Iterator[Chosen]:
    """The best choice so far, after each comparison."""
    own = with_hops = GraphTrials(examples, folds, start, setup)
    yield own.alone.chosen
    for hops in range(hops_for_batch(examples.batch, setup.n_tables) if may_hop else 0, 0, -1):
        wider = GraphTrials(examples, folds, own.alone.choice._replace(hops=hops), setup)
        if is_gain(own.alone.losses - wider.alone.losses, n_errors=1):
            yield (with_hops := wider).alone.chosen
            break

    # The neighbours' labels may say all that their features do.
    winner = min(own, with_hops, key=lambda trials: trials.coupled.losses.sum())
    yield (staged := winner.coupled.chosen)
    if own.can_couple and not own.span and not winner.span:
        return
    # Known labels keep `predict` away from poor local optima. Joint training does so by itself.
    is_anchored = examples.labels.min() < 0 or not winner.span
    is_favourite = own.can_couple and is_anchored and not own.is_strong
    if is_favourite:
        yield (staged := winner.raised_to(own.span))
        if not with_hops.can_afford_joint:
            return

    joint = with_hops.joint(len(staged.trials))
    yield staged if is_favourite else joint
    if is_anchored and setup.settings.pairwise_penalty is None:
        lead = with_hops.hits(joint.trials) - winner.hits(staged.trials[: len(joint.trials)])
        if is_gain(lead if is_favourite else -lead, n_errors=2):
            yield joint if is_favourite else staged
