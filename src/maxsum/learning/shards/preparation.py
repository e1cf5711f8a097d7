"""The driver's part in reading: agreeing on the classes, and on which features get weights."""

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.errors import InputError
from maxsum.learning.batch.shard_group import Each, ShardGroup
from maxsum.learning.batch.storage import Store
from maxsum.learning.features.keys import INTERCEPT, NO_KEY, KeyIndex
from maxsum.learning.features.vocabulary import Vocabulary, in_order
from maxsum.learning.inputs.joint import JointFeatures
from maxsum.learning.inputs.samples import read_weights
from maxsum.learning.model import Model
from maxsum.learning.options import SOFT_LEARNERS
from maxsum.learning.parametrisation.linear import Factored, Parametrisation, choose_parametrisation
from maxsum.learning.shards.reading import EncodedShard, ReadingPlan, read_shard
from maxsum.learning.shards.source import Source, numbering

Options = Mapping[str, Any]


def plan_reading(
    shards: ShardGroup, options: Options, previous: Model | None, store: Store
) -> ReadingPlan:
    """Takes a crew of `Source`."""
    label_counts = shards.each(_labels_of)
    distinct = list(dict.fromkeys(label for labels, _ in label_counts for label in labels))
    if not distinct:
        raise InputError("there is nothing to learn from: no node has a label")
    if previous is None:
        # Only a shard with an edge can tell what kind the edge features are.
        for shard in (p for p, (labels, _) in enumerate(label_counts) if labels):
            classes, base, has_edges = shards.one(shard, _choose, distinct, options)
            if has_edges:
                break
    else:
        classes, base = previous.classes, previous.parametrisation
    counts = sum((counts for _, counts in label_counts), Counter[Any]())
    return ReadingPlan(classes, base, _class_costs(classes, counts, options), options, store)


def read(shards: ShardGroup, plan: ReadingPlan) -> Parametrisation:
    """Turn a crew of `Source` into one of `Examples`. Returns the base, with their features."""
    options = plan.options
    shards.become(read_shard, plan)
    if shards.may_rebuild:
        shards.become(EncodedShard.unchanged, Each(shards.each(EncodedShard.checksum)))
    forms, counts, has_weights = zip(
        *shards.each(EncodedShard.report, options["min_count"] > 1), strict=True
    )
    if options["learner"] not in SOFT_LEARNERS and (any(has_weights) or options["class_weight"]):
        warnings.warn(f'"{options["learner"]}" ignores class_weight and node_weight', stacklevel=5)
    form = forms[0]
    if isinstance(form, Factored):
        maps = [(None, None), *map(form.absorb, forms[1:])]
        form.tables.check_declared()
        node_maps = [nodes for nodes, _ in maps]
        if options["min_count"] > 1:
            node_maps[0], n_old = np.arange(len(counts[0])), plan.base.n_node_groups
            form, node_maps = _without_rare(form, node_maps, counts, options["min_count"], n_old)
        shards.become(EncodedShard.renumbered, Each(node_maps), Each(tables for _, tables in maps))
        if form.pairs is not None:
            seen = shards.each(EncodedShard.seen_pairs, form.n_node_groups)
            pairs = np.unique(np.concatenate([form.pairs, *seen]))
            if form.n_node_groups and not len(pairs):
                raise InputError(
                    "seen_pairs_only leaves no weights: no labelled node has a feature"
                )
            form = replace(form, pairs=pairs)
    shards.become(EncodedShard.examples, form)
    return form


def _labels_of(source: Source) -> tuple[list[Any], Counter[Any]]:
    return source.label_counts.distinct, source.label_counts.counts


def _choose(
    source: Source, distinct: list[Any], options: Options
) -> tuple[Vocabulary, Parametrisation, bool]:
    first, samples, labels = source.opening()
    if options["classes"] is not None:
        classes = Vocabulary(options["classes"], "label")
    elif isinstance(samples.features[0], JointFeatures):
        classes = Vocabulary(range(samples.features[0]._n_labels), "label")
    else:
        classes = Vocabulary(in_order(distinct), "label")
    with numbering(source.numbers[first:]):
        base = choose_parametrisation(samples, labels, classes, options)
    return classes, base, bool(samples.edge_start[-1])


def _class_costs(classes: Vocabulary, counts: Counter[Any], options: Options) -> Floats:
    costs, weights = np.ones(len(classes)), options["class_weight"]
    if options["learner"] not in SOFT_LEARNERS or not weights:
        return costs
    if isinstance(weights, str):
        seen = np.array([counts[label] for label in classes.values])
        return seen.sum() / (max(np.count_nonzero(seen), 1) * np.maximum(seen, 1))
    places = [classes.number(label, "class_weight") for label in weights]
    costs[places] = read_weights(list(weights.values()), len(weights), "class_weight")
    return costs


def _without_rare(
    form: Factored, maps: list[Any], counts: tuple[Ints, ...], min_count: int, n_old: int
) -> tuple[Factored, list[Any]]:
    """Drop the new groups that occur at too few nodes, and change each shard's map to match."""
    totals = np.zeros(form.n_node_groups + 1, np.int64)  # the last is for NO_KEY
    for groups, own in zip(maps, counts, strict=True):
        totals[groups] += own
    is_kept = (totals[:-1] >= min_count) | (form.index.keys == INTERCEPT)
    is_kept[:n_old] = True
    numbers = np.append(np.where(is_kept, np.cumsum(is_kept) - 1, NO_KEY), NO_KEY)
    return replace(form, index=KeyIndex(form.index.keys[is_kept])), [numbers[m] for m in maps]
