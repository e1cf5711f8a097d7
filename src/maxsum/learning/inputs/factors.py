"""The factors that constrain samples, from users' own labels to a model's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Ints
from maxsum.core.errors import InputError, in_sample, located
from maxsum.core.factors.base import Factor
from maxsum.core.factors.linear import Sum
from maxsum.core.factors.statements import (
    AllDifferent,
    Automaton,
    Count,
    Table,
    bind,
    require_statement,
    titled,
)
from maxsum.learning.batch.constraints import FIXED, Constraint, SampleConstraints
from maxsum.learning.features.vocabulary import Vocabulary
from maxsum.learning.inputs.samples import Samples

LEARN = "learn"


class LabelNames(NamedTuple):
    names: Vocabulary
    meaning: Ints  # (nodes, k) or (1, k): the name of each of the model's labels


def is_learned(statement: Any) -> bool:
    return isinstance(penalty := getattr(statement, "penalty", None), str) and penalty == LEARN


def count_learned(statements: Any) -> int:
    return sum(map(is_learned, statements or ()))


def require_statements(given: Any, what: str) -> None:
    """An iterator would be used up by the first call, and constrain no other."""
    if not isinstance(given, list | tuple):
        raise InputError(f"constraints must be a list, not {type(given).__name__}")
    for j, statement in enumerate(given):
        require_statement(statement, f"{what} {j}")


def read_constraints(shared: Any, samples: Samples, labels: LabelNames) -> SampleConstraints:
    """Each sample gets the estimator's constraints, and then its own."""
    if shared is not None:
        require_statements(shared, "constraint")
    if not shared and all(own is None for own in samples.constraints):
        return SampleConstraints()
    common: dict[int, list[Constraint]] = {}
    numbers: dict[tuple[int, int], int] = {}
    sets: list[list[Constraint]] = []
    set_of = []
    for i, (graph, own) in enumerate(zip(samples.graphs, samples.constraints, strict=True)):
        if (n := graph.n_nodes) not in common:
            common[n] = in_sample(i, bound_constraints, shared or (), n, labels, True)
        if (n, id(own)) not in numbers:
            numbers[n, id(own)] = len(sets)
            extra = [] if own is None else in_sample(i, bound_constraints, own, n, labels, False)
            sets.append(common[n] + extra)
        set_of.append(numbers[n, id(own)])
    return SampleConstraints(sets, np.array(set_of))


def bound_constraints(
    statements: Any, n: int, labels: LabelNames, is_shared: bool
) -> list[Constraint]:
    what = "constraint" if is_shared else "its own constraint"
    require_statements(statements, what)
    constraints, n_learned = [], 0
    meaning = np.broadcast_to(labels.meaning, (n, labels.meaning.shape[1]))
    for j, statement in enumerate(statements):
        if is_learned(statement) and not is_shared:
            raise InputError(f"{what} {j}: only the estimator's constraints can learn a penalty")
        learned = n_learned if is_learned(statement) else FIXED
        n_learned += learned != FIXED
        if not n and statement.nodes is None:
            continue
        title = f"{what} {j} ({titled(statement)})"
        numbered = _numbered(statement, labels.names, title if statement.name else f"{what} {j}")
        numbered = numbered if learned == FIXED else replace(numbered, penalty=1.0)
        (factor,) = bind([numbered], np.full(n, len(labels.names)), 1.0, what, j)
        own = meaning[factor.nodes]
        is_same = own.shape[1] == len(labels.names) and (own == np.arange(own.shape[1])).all()
        constraints += [
            Constraint(part, learned, title)
            for part in ([factor] if is_same else factor.relabelled(own))
        ]
    return constraints


def _numbered(statement: Any, names: Vocabulary, where: str) -> Any:
    def number(label: Any) -> int:
        return names.number(label, where)

    if isinstance(statement, AllDifferent) and statement.except_label is not None:
        return replace(statement, except_label=number(statement.except_label))
    if isinstance(statement, Count):
        is_several = isinstance(statement.label, set | frozenset | list)
        return replace(
            statement, label=[*map(number, statement.label if is_several else [statement.label])]
        )
    if isinstance(statement, Table) and isinstance(statement.scores, Mapping):
        is_lone = statement.nodes is not None and np.size(statement.nodes) == 1
        keys = (
            key if isinstance(key, tuple) and not (is_lone and key in names.values) else (key,)
            for key in statement.scores
        )
        numbered = [tuple(map(number, key)) for key in keys]
        return replace(
            statement, scores=dict(zip(numbered, statement.scores.values(), strict=True))
        )
    if isinstance(statement, Automaton) and isinstance(statement.transitions, Mapping):
        transitions = {
            (key[0], number(key[1])) if isinstance(key, tuple) and len(key) == 2 else key: state
            for key, state in statement.transitions.items()
        }
        return replace(statement, transitions=transitions)
    return statement


def with_true_labels(
    constraints: SampleConstraints,
    labels: Ints,
    completions: Flags,
    node_start: Ints,
    n_learned: int,
) -> SampleConstraints:
    """Check the training labels, of which the unknown are negative, and note what they pay."""
    paid = np.zeros((len(constraints.set_of), 1 + n_learned))
    for i, number in enumerate(constraints.set_of.tolist()):
        first, own = node_start[i], labels[node_start[i] : node_start[i + 1]]
        for factor, learned, name in constraints.sets[number]:
            if (taken := own[factor.nodes]).min() >= 0:
                if (score := factor.score(taken)) == -np.inf:
                    raise located(i, f"its labels break {name}")
                paid[i, 1 + learned] -= score
            elif not _may_hold(factor, completions.reshape(len(labels), -1)[first + factor.nodes]):
                raise located(i, f"no labelling that agrees with its labels keeps {name}")
    return replace(constraints, paid=paid)


def _may_hold(factor: Factor, allowed: Flags) -> bool:
    if not isinstance(factor, Sum):
        return factor.peak_among(np.zeros(allowed.size), allowed.ravel()) > -np.inf
    terms = np.where(allowed, factor.terms.reshape(allowed.shape), np.nan)
    least, greatest = np.nanmin(terms, axis=1).sum(), np.nanmax(terms, axis=1).sum()
    return bool(factor.score_at(np.clip(factor.at_least, least, greatest)) > -np.inf)


def joined(pieces: list[SampleConstraints], sizes: list[int], n_learned: int) -> SampleConstraints:
    """Those of several runs of samples, end to end."""
    if not any(pieces):
        return SampleConstraints()
    sets: list[list[Constraint]] = [[]]
    set_of, paid = [], []
    for piece, size in zip(pieces, sizes, strict=True):
        set_of.append(len(sets) + piece.set_of if piece else np.zeros(size, np.int64))
        paid.append(piece.paid if piece else np.zeros((size, 1 + n_learned)))
        sets += piece.sets if piece else []
    return SampleConstraints(sets, np.concatenate(set_of), np.vstack(paid))
