"""Choosing the tables' form, the margins and the penalties."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import kernel
from maxsum.learning.batch.examples import LARGE_GRAPH, Examples
from maxsum.learning.batch.shard_group import ShardGroup
from maxsum.learning.features.names import Discrete
from maxsum.learning.features.vocabulary import AMBIGUOUS, Vocabulary
from maxsum.learning.features.window import Window
from maxsum.learning.inputs.schemes import chunks, schemes_of
from maxsum.learning.options import Options
from maxsum.learning.parametrisation.linear import Factored, Parametrisation
from maxsum.learning.parametrisation.multilabel import MultiLabel
from maxsum.learning.parametrisation.stacked import Stacked
from maxsum.learning.tuning.choice import FORMS, Choice
from maxsum.learning.tuning.evidence import Evidence, count_pairs, weigh_forms
from maxsum.learning.tuning.folds import FEWEST_LABELS, TOO_LITTLE
from maxsum.learning.tuning.held_out import Chosen, are_long, search, search_multilabel
from maxsum.learning.tuning.judging import true_classes
from maxsum.learning.tuning.lone_graph import compare
from maxsum.learning.tuning.margins import are_assignments
from maxsum.learning.tuning.regularity import edge_steps, is_regular
from maxsum.learning.tuning.trials import TrialSetup

_STAGES = {"tables", "margins", "penalties"}
# Forms that are this close in log-likelihood are tied. On graphs with cycles, whose pairs are far
# from independent of each other, a freer form has to gain this share more.
_TIE, _LEAST_SHARE = 3.0, 0.1
# With more labels, a freer form is too slow to be given the benefit of a tie.
_FEW_LABELS = 32
# Tables whose entries have this prior variance, or more, get the formula's penalty.
_WIDE_VARIANCE, _CLEARLY_LOWER = 8.0, 50.0
_LEAST_BACKGROUND, _MOST_SHIFT = 0.6, 0.5
# With so many labelled nodes for each label, and for each feature or in all, the formula will do.
_PLENTY_PER_LABEL, _PLENTY_PER_FEATURE, _PLENTY = 128, 4, 10_000
# The node weights' penalty falls once there are so many nodes for each weight, but only so far.
_PLENTY_PER_WEIGHT, _LEAST_FACTOR = 4, 0.3
# On the tables of a multi-label graph that is kept whole, most of which have nothing to learn.
_UNPRUNED_FACTOR = 30.0
# An assignment depends on small differences between scores, so the scores must spread far wider.
_ASSIGNMENT_FACTOR = 0.02


class _Counts(NamedTuple):
    labels: Floats  # (classes,) by the samples' weights
    samples: int
    partial: int  # shards with unlabelled nodes
    cyclic: int  # distinct graphs
    directed: int  # shards whose edges have a direction

    @property
    def is_lone_graph(self) -> bool:
        return self.samples == self.cyclic == 1

    @property
    def is_network(self) -> bool:
        """Whether it is one graph whose nodes are the items to learn from, unlike one puzzle."""
        return self.is_lone_graph and (self.partial > 0 or self.labels.sum() >= LARGE_GRAPH)


def choose(
    shards: ShardGroup[Examples],
    form: Parametrisation,
    classes: Vocabulary,
    options: Options,
    skipped: Collection[str],
    setup: TrialSetup,
    earlier: Choice | None,
) -> Chosen:
    """Run the stages that are not `skipped`. An `earlier` choice is only ever loosened."""
    settings, choice = options.settings, Choice()
    if not isinstance(form, Factored) or form.k == 1 or ({*skipped} >= _STAGES and not earlier):
        return Chosen(choice.under(settings))
    parts = zip(*shards.each(_counts, setup.of_states), strict=True)
    totals: list[Any] = list(map(sum, parts))
    counts = _Counts(*totals)
    forms = _possible_forms(form, options, counts)
    if "tables" not in skipped and form.n_tables:
        # Pairs of states cannot be counted, and may depend on each other where classes do not.
        choice = (
            Choice(forms[-1])
            if setup.has_states
            else _supported(weigh_forms(count_pairs(shards, form.n_tables)), forms, counts)
        )
    if earlier is not None:
        choice = _loosened(earlier, choice, options)
    if "margins" not in skipped and not choice.margin_shift:
        choice = _with_margins(choice, form, classes, counts.labels, options.metric)
    may_drop = earlier.is_assignment if earlier else "margins" not in skipped
    may_drop &= settings.smoothing is None and not (choice.margin_shift or setup.has_states)
    may_drop = may_drop and _needs_no_margin(form, counts)
    choice = choice._replace(is_assignment=may_drop and all(shards.each(are_assignments)))
    if "penalties" in skipped:
        return Chosen(choice.under(settings))
    is_open = None in (settings.unary_penalty, settings.pairwise_penalty)
    if isinstance(form, MultiLabel):
        factor = _UNPRUNED_FACTOR if counts.cyclic and not options.chooses_form else 1.0
        choice = choice._replace(pairwise_penalty=factor).under(settings)
        return shards.one(0, search_multilabel, choice, setup) if is_open else Chosen(choice)
    factor, is_scarce = _unary_factor(counts, form.n_node_groups, form.k)
    if choice.is_assignment:  # which has data enough, and whose accuracy is flat in the penalty
        factor, is_scarce = factor * _ASSIGNMENT_FACTOR, False
    choice = choice._replace(unary_penalty=factor).under(settings)
    if not is_open:
        return Chosen(choice)
    notes = {}
    if counts.is_network:
        if not (why_not := shards.one(0, why_not_in_stages, options, setup)):
            return shards.one(0, compare, choice, setup, _may_hop(form))
        notes = {"comparison": why_not}
    # A node model's scores share one weight, which a high penalty would only make too small.
    if not (is_scarce or (not isinstance(form, Stacked) and shards.one(0, are_long, setup))):
        return Chosen(choice, notes | {"search": "there is data enough to trust the formula"})
    found = shards.one(0, search, choice, setup)
    return found._replace(skipped={**notes, **found.skipped})


def why_not_in_stages(examples: Examples, options: Options, setup: TrialSetup) -> str | None:
    """Why the node weights cannot be learned apart from the edges, if they cannot."""
    labels, batch = examples.labels, examples.batch
    causes = {
        "constraints": bool(examples.constraints),
        "allowed or forbidden labels": len(batch.allowed) > 0,
        "hidden_states or sets of labels": setup.has_states or (labels == AMBIGUOUS).any(),
        "supermodular": options.model.supermodular,
        "l1": options.settings.l1 > 0,
        "seen_pairs_only": options.model.seen_pairs_only,
        "memory": bool(setup.store.budget),
        "several samples": len(batch.graph) > 1,
    }
    if cause := next((cause for cause, is_so in causes.items() if is_so), None):
        return f"{cause}: that needs joint training"
    return TOO_LITTLE if np.count_nonzero(labels >= 0) < FEWEST_LABELS else None


def _may_hop(form: Factored) -> bool:
    """A window has its neighbours' words already, and a table for each node shares no input."""
    is_per_node = isinstance(form.encoder, Discrete) and form.encoder.n_nodes is not None
    return type(form) is Factored and not (is_per_node or isinstance(form.encoder, Window))


def _needs_no_margin(form: Factored, counts: _Counts) -> bool:
    """With few nodes for each weight, a margin guards against overfitting even in assignments."""
    is_plenty = counts.labels.sum() >= _PLENTY_PER_WEIGHT * form.n_node_groups * form.k
    return bool(is_plenty) and not isinstance(form, MultiLabel | Stacked)


def _unary_factor(counts: _Counts, d: int, k: int) -> tuple[float, bool]:
    """For d features and k labels. Also says whether the data is too little to trust it."""
    n = max(counts.labels.sum(), 1)
    if counts.is_lone_graph and counts.partial:
        return 1.0, True
    plenty = max(_PLENTY_PER_LABEL * k, min(_PLENTY_PER_FEATURE * d, _PLENTY))
    return float(np.clip(_PLENTY_PER_WEIGHT * d * k / n, _LEAST_FACTOR, 1)), n < plenty


def _loosened(earlier: Choice, now: Choice, options: Options) -> Choice:
    """New samples may need freer tables than the old ones did."""
    if options.metric == "accuracy":
        earlier = earlier._replace(margin_shift=0.0)
    is_freer = FORMS.index(now.pairwise) > FORMS.index(earlier.pairwise)
    if not is_freer and now.pairwise_penalty * _CLEARLY_LOWER > earlier.pairwise_penalty:
        return earlier
    form = now.pairwise if is_freer else earlier.pairwise
    return earlier._replace(pairwise=form, pairwise_penalty=now.pairwise_penalty)


def _with_margins(
    choice: Choice, form: Factored, classes: Vocabulary, counts: Floats, metric: str | None
) -> Choice:
    """Only where the metric is F1 against a background class, since they cost accuracy."""
    background, n, most = int(counts.argmax()), counts.sum(), counts.max()
    # Unless it is stated, the metric is the usual one for this kind of data.
    are_chunks = schemes_of(classes.values) and not any(chunks([classes.values[background]]))
    is_scored_by_f1 = metric == "f1" if metric else isinstance(form, MultiLabel) or are_chunks
    if not is_scored_by_f1 or most <= _LEAST_BACKGROUND * n:
        return choice
    # The fewer the rare nodes are for each weight, the further new ones fall short.
    scarcity = form.n_node_groups * form.group_width / form.k / max(n - most, 1)
    shift = _MOST_SHIFT * float((2 * most / n - 1) * min(scarcity, 1))
    return choice._replace(background=background, margin_shift=shift)


def _counts(examples: Examples, of_states: Ints) -> _Counts:
    batch, labels = examples.batch, np.zeros(of_states[-1] + 1)
    truth = true_classes(examples, of_states)
    _count_labels(truth, batch.node_start, examples.importance, labels)
    n, is_forest = len(batch.graph), batch.graphs.is_forest
    n_cyclic, is_partial = int(np.count_nonzero(~is_forest)), bool(truth.min(initial=0) < 0)
    is_directed = not n_cyclic or 2 * len(is_forest) <= n or _shows_direction(batch.graphs.ends)
    return _Counts(labels, n, is_partial, n_cyclic, is_directed)


def _shows_direction(ends: Ints) -> bool:
    """Irregular edges that all run upwards tell how their nodes were numbered, and no more."""
    return bool(edge_steps(ends).min(initial=0) < 0) or is_regular(ends)


@kernel
def _count_labels(labels: Ints, node_start: Ints, importance: Floats, counts: Floats) -> None:
    for i, weight in enumerate(importance):
        for label in labels[node_start[i] : node_start[i + 1]]:
            if label >= 0:
                counts[label] += weight


def _possible_forms(form: Factored, options: Options, counts: _Counts) -> tuple[str, ...]:
    """The simplest comes first."""
    tables = form.tables
    if not options.chooses_form or tables.supermodular or tables.symmetric or tables.antisymmetric:
        return ("full",)
    return FORMS if counts.directed else FORMS[:-1]


def _supported(evidence: dict[str, Evidence], forms: tuple[str, ...], counts: _Counts) -> Choice:
    """A freer form wins a tie, since its penalty then keeps it small, but not on a lone graph."""
    may_be_free = len(counts.labels) <= _FEW_LABELS and not counts.is_lone_graph
    best, *freer = forms
    for name in freer:
        needed = evidence[best].gain + (-_TIE if may_be_free else _TIE)
        needed += _LEAST_SHARE * max(evidence[best].gain, 0) if counts.cyclic else 0.0
        if evidence[name].gain > needed:
            best = name
    # A form that is freer than the labels need hides how strong their dependence is.
    variance = max(evidence[best].variance, max(evidence.values()).variance)
    return Choice(best, pairwise_penalty=max(_WIDE_VARIANCE / variance, 1.0))
