"""Choosing the tables' form, the margins and the penalties."""

from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.kernels.jit import kernel
from maxsum.learning.batch.examples import Examples
from maxsum.learning.batch.shard_group import ShardGroup
from maxsum.learning.batch.storage import Store
from maxsum.learning.options import Options
from maxsum.learning.parametrisation.linear import Factored, Parametrisation
from maxsum.learning.parametrisation.multilabel import MultiLabel
from maxsum.learning.tuning.choice import FORMS, Choice
from maxsum.learning.tuning.evidence import Evidence, count_pairs, weigh_forms
from maxsum.learning.tuning.held_out import search

# Forms that are this close in log-likelihood are tied. On graphs with cycles, whose pairs are far
# from independent of each other, a freer form has to gain this share more.
_TIE, _LEAST_SHARE = 3.0, 0.1
# With more labels, a freer form is too slow to be given the benefit of a tie.
_FEW_LABELS = 32
# Tables whose entries have this prior variance, or more, get the formula's penalty.
_WIDE_VARIANCE = 8.0
_LEAST_BACKGROUND, _MOST_SHIFT = 0.6, 0.5
# With so many labelled nodes for each label, and for each feature or in all, the formula will do.
_PLENTY_PER_LABEL, _PLENTY_PER_FEATURE, _PLENTY = 128, 4, 10_000
# Where no rows can be held out. On the public sets, the best is between 0.2 and 1.1.
_MULTILABEL_TEMPERATURE = 0.5


class _Counts(NamedTuple):
    labels: Floats  # (k,) by the samples' weights
    samples: int
    cyclic: int
    descending: int  # edges whose first node has the higher number

    @property
    def is_lone_graph(self) -> bool:
        return self.samples == self.cyclic == 1


def choose(
    shards: ShardGroup[Examples], form: Parametrisation, options: Options, size: float, store: Store
) -> Choice:
    """`size` is the total of the sample weights."""
    choice, settings = Choice(), options.settings
    if not isinstance(form, Factored) or form.tables.structure is not None or form.k == 1:
        return choice.under(settings)
    totals: list[Any] = [sum(parts) for parts in zip(*shards.each(_counts), strict=True)]
    counts = _Counts(*totals)
    forms, n = _possible_forms(form, options, counts), counts.labels.sum()
    is_multilabel = isinstance(form, MultiLabel)
    if form.n_tables and not form.tables.distance and not is_multilabel:
        evidence = weigh_forms(count_pairs(shards, form.n_tables))
        choice = _supported(evidence, forms, counts)
    if (most := counts.labels.max()) > _LEAST_BACKGROUND * n and options.class_weight is None:
        # The fewer the rare nodes are for each weight, the further new ones fall short.
        scarcity = form.n_node_groups * form.group_width / form.k / max(n - most, 1)
        shift = _MOST_SHIFT * float((2 * most / n - 1) * min(scarcity, 1))
        choice = choice._replace(background=int(counts.labels.argmax()), margin_shift=shift)
    choice = choice.under(settings)
    plenty = max(_PLENTY_PER_LABEL * form.k, min(_PLENTY_PER_FEATURE * form.n_node_groups, _PLENTY))
    choice = choice._replace(temperature=_MULTILABEL_TEMPERATURE) if is_multilabel else choice
    is_given = None not in (settings.unary_penalty, settings.pairwise_penalty)
    if is_given or (n >= plenty and not is_multilabel):
        return choice
    return shards.one(
        0,
        search,
        choice,
        settings,
        form.n_tables,
        size / counts.samples,
        store,
        may_be_potts="potts" in forms,
        calibrates=is_multilabel,
    )


def _counts(examples: Examples) -> _Counts:
    batch, ends = examples.batch, examples.batch.graphs.ends
    labels = np.zeros(batch.k)
    _count_labels(examples.labels, batch.node_start, examples.importance, labels)
    return _Counts(
        labels,
        len(batch.graph),
        int(np.count_nonzero(~batch.graphs.is_forest)),
        int(np.count_nonzero(ends[::2] > ends[1::2])),
    )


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
    # In a lone graph, edges that all run upwards tell how its nodes were numbered and no more.
    has_no_direction = counts.is_lone_graph and not counts.descending
    return FORMS[:-1] if has_no_direction else FORMS


def _supported(evidence: dict[str, Evidence], forms: tuple[str, ...], counts: _Counts) -> Choice:
    """A freer form wins a tie, since its penalty then keeps it small, but not on a lone graph."""
    may_be_free = len(counts.labels) <= _FEW_LABELS and not counts.is_lone_graph
    best, *freer = forms
    for name in freer:
        gain = evidence[best].gain
        gain += _LEAST_SHARE * max(gain, 0) if counts.cyclic else 0.0
        if evidence[name].gain > gain + (-_TIE if may_be_free else _TIE):
            best = name
    # A form that is freer than the labels need hides how strong their dependence is.
    variance = max(evidence[best].variance, max(evidence.values()).variance)
    return Choice(best, pairwise_penalty=max(_WIDE_VARIANCE / variance, 1.0))
