"""AND/OR branch and bound with caching, guided by mini-buckets (Marinescu and Dechter, 2009).

The search follows the tree of an elimination order. Once a node and its ancestors have labels, its
children's subtrees are independent, and each depends only on its *context*: the ancestors that it
touches. So each is solved by itself, and what is found is cached under its context's labels.
"""

from collections.abc import Generator
from itertools import chain
from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints, starts_of
from maxsum.core.kernels.jit import inline, kernel
from maxsum.core.layout import Layout, unshared
from maxsum.core.normalisation import without_hopeless
from maxsum.inference.elimination.mini_buckets import MiniBuckets, Term
from maxsum.inference.elimination.pseudo_tree import PseudoTree, pseudo_tree, tree_work
from maxsum.inference.runtime.run import Run, Steps

_FIRST_TABLE, _GROWTH, _MOST_ENTRIES = 1 << 10, 8, 1 << 25
_CACHE_BITS = 21
# A subproblem that took less work than this is not worth a place in the cache.
_WORTH_CACHING = 600
_NODE, _IS_ENTERING, _CLOCK = range(3)


class _Tree(NamedTuple):
    """Node v owns the lists of terms 2v, its own edges, and 2v + 1, which bound its subtree."""

    label_start: Ints
    unary: Floats
    tables: Floats
    list_start: Ints
    lists: Ints  # a term's start, its step for the node whose labels vary, a count, (node, step)s
    context_start: Ints  # a node with an empty context, the root aside, is not cached
    context: Ints  # (node, step) rows
    parent: Ints
    child_start: Ints
    children: Ints
    is_exact: Flags  # whether no bucket in the subtree was split
    row_start: Ints  # where a node's subtree has a bound for each label of its parent


class _Search(NamedTuple):
    labels: Ints
    best_label: Ints
    need: Floats  # only values above this are of interest
    best: Floats  # the highest value or bound of the labels that have been tried
    running: Floats  # the present label's bound, with the values of the children that are solved
    bounds: Floats  # of each label, or -inf once it has been tried
    rows: Floats
    next_child: Ints
    began: Ints
    keys: Ints
    cache: Ints  # rows of a key, a node, the work that it took, and the best label or -1
    cached: Floats  # its value, or without a label a bound
    state: Ints


def and_or_search(run: Run, rng: np.random.Generator) -> Steps:
    """For a connected problem with a labelling. The tables grow whenever the search has cost as
    much as the next ones will."""
    most, tree = float(_FIRST_TABLE), None
    while not run.is_over:
        for _ in range(min(int(most) // _FIRST_TABLE, 12)):
            run.budget.spent += tree_work(run.layout)
            other = pseudo_tree(run.layout, rng)
            tree = other if tree is None or (other and other.size < tree.size) else tree
            yield
        if tree is None:
            return
        layout = unshared(without_hopeless(run.layout, -run.value), run.modest_phi)
        buckets, before = MiniBuckets(layout, tree.order, most), run.budget.spent
        while buckets.n_entries > _MOST_ENTRIES + len(layout.pool):
            buckets = MiniBuckets(layout, tree.order, most := most / 2)
        run.budget.spent += 10 * len(layout.pool) + 15_000 * len(layout.table)
        if (tables := (yield from buckets.fill(run.budget))) is None:
            return
        is_last = 2 * buckets.n_entries > _MOST_ENTRIES
        until = np.inf if is_last else run.budget.spent + (run.budget.spent - before)
        for _ in _deepen(run, _compiled(layout, tree, buckets, tables), int(tree.order[-1])):
            if run.budget.spent > until:
                break
            yield
        else:
            return
        most *= min(_GROWTH, _MOST_ENTRIES / buckets.n_entries * 1.5)


def _deepen(run: Run, tree: _Tree, root: int) -> Steps:
    """Ask for ever lower values, so that the bound falls and a poor labelling does no harm."""
    search, rounding = _new_search(tree), (run.target - run.value) / 4
    _decode(tree, search, root)
    run.offer_labels(search.labels)
    bound, step, last_work = run.ceiling, run.gap / 16, 0.0
    while not run.is_over:
        need, before = max(bound - step, run.target - rounding), run.budget.spent
        if (found := (yield from _solve(run, tree, search, root, need))) is None:
            return
        run.offer_searched_bound((bound := found) + rounding)
        if bound > need:
            yield from _recover(run, tree, search, root)
            return
        work = run.budget.spent - before
        step, last_work = (
            step * (1.5 if work < 2 * last_work else 0.7 if work > 4 * last_work > 4e6 else 1),
            work,
        )
        yield


def _solve(
    run: Run, tree: _Tree, search: _Search, v: int, need: float
) -> Generator[None, None, float | None]:
    """The value of v's subtree if that is above `need`, and otherwise a bound that is not."""
    search.need[v], search.state[_NODE], search.state[_IS_ENTERING] = need, v, True
    while work := run.budget.next_slice():
        before = search.state[_CLOCK]
        is_done = _advance(tree, search, v, before + work)
        run.budget.spent += search.state[_CLOCK] - before + 5000
        if is_done:
            return float(search.best[v])
        yield
    return None


def _recover(run: Run, tree: _Tree, search: _Search, root: int) -> Steps:
    """Label the nodes from the root down. Most of their subproblems are still in the cache."""
    waiting = [root]
    while waiting:
        v = waiting.pop()
        if v != root and (yield from _solve(run, tree, search, v, -np.inf)) is None:
            return
        search.labels[v] = search.best_label[v]
        waiting += tree.children[tree.child_start[v] : tree.child_start[v + 1]].tolist()
    run.offer_labels(search.labels)


def _compiled(layout: Layout, tree: PseudoTree, buckets: MiniBuckets, tables: Floats) -> _Tree:
    n, parent, counts = len(tree.order), tree.parent, buckets.counts
    crossing: list[list[Term]] = [[] for _ in range(n)]
    is_exact = np.array([len(parts) == 1 for parts in buckets.parts])
    for v in buckets.order[:-1]:
        crossing[v] += [part.message for part in buckets.parts[v]]
        crossing[parent[v]] += [term for term in crossing[v] if term.scope[-1:] != (parent[v],)]
        is_exact[parent[v]] &= is_exact[v]

    def words(terms: list[Term], varying: int) -> list[int]:
        found: list[int] = []
        for term in terms:
            steps = buckets.steps_of(term)
            found += term.start, steps.pop(varying, 0), len(steps), *chain(*steps.items())
        return found

    lists = [
        own for v in range(n) for own in (words(buckets.own[v], v), words(crossing[v], parent[v]))
    ]
    contexts = [list(buckets.steps_of(Term(context, 0)).items()) for context in tree.contexts]
    children = np.argsort(parent, kind="stable")[1:]
    return _Tree(
        label_start=layout.label_start,
        unary=layout.unary,
        tables=tables,
        list_start=starts_of([*map(len, lists)]),
        lists=np.fromiter(chain(*lists), np.int64),
        context_start=starts_of([*map(len, contexts)]),
        context=np.array([*chain(*contexts)], np.int64).reshape(-1, 2),
        parent=np.array(parent),
        child_start=starts_of(np.bincount(np.array(parent)[children], minlength=n)),
        children=children,
        is_exact=is_exact,
        row_start=starts_of([counts[u] for u in parent]),
    )


def _new_search(tree: _Tree) -> _Search:
    n = len(tree.parent)
    (labels, best_label, next_child, began, keys), values = (
        np.zeros((5, n), np.int64),
        np.zeros((3, n)),
    )
    slots = 1 << min(_CACHE_BITS, len(tree.tables).bit_length())
    return _Search(
        labels=labels,
        best_label=best_label,
        need=values[0],
        best=values[1],
        running=values[2],
        bounds=np.empty(len(tree.unary)),
        rows=np.empty(tree.row_start[-1]),
        next_child=next_child,
        began=began,
        keys=keys,
        cache=np.zeros((slots, 4), np.int64),
        cached=np.empty(slots),
        state=np.zeros(3, np.int64),
    )


@inline
def _add_terms(tree: _Tree, search: _Search, number: int, out: Floats) -> None:
    at, lists = tree.list_start[number], tree.lists
    while at < tree.list_start[number + 1]:
        place, step, end = lists[at], lists[at + 1], at + 3 + 2 * lists[at + 2]
        for i in range(at + 3, end, 2):
            place += search.labels[lists[i]] * lists[i + 1]
        for a in range(len(out)):
            out[a] += tree.tables[place + a * step]
        search.state[_CLOCK] += 15 + len(out) + (end - at) // 2
        at = end


@inline
def _expand(tree: _Tree, search: _Search, v: int) -> int:
    """Bound each label of v, and return the best."""
    bounds = search.bounds[tree.label_start[v] : tree.label_start[v + 1]]
    for a in range(len(bounds)):
        bounds[a] = tree.unary[tree.label_start[v] + a]
    _add_terms(tree, search, 2 * v, bounds)
    for child in tree.children[tree.child_start[v] : tree.child_start[v + 1]]:
        row = search.rows[tree.row_start[child] : tree.row_start[child + 1]]
        for a in range(len(row)):
            row[a] = 0.0
        _add_terms(tree, search, 2 * child + 1, row)
        for a in range(len(row)):
            bounds[a] += row[a]
    return _most_promising(tree, search, v)


@inline
def _most_promising(tree: _Tree, search: _Search, v: int) -> int:
    first = best = tree.label_start[v]
    for label in range(first + 1, tree.label_start[v + 1]):
        if search.bounds[label] > search.bounds[best]:
            best = label
    return int(best - first)


@kernel
def _decode(tree: _Tree, search: _Search, root: int) -> None:
    """Give each node the label with the best bound."""
    waiting, count = search.next_child, 1
    waiting[0] = root
    for i in range(len(waiting)):
        v = waiting[i]
        search.labels[v] = _expand(tree, search, v)
        for child in tree.children[tree.child_start[v] : tree.child_start[v + 1]]:
            waiting[count], count = child, count + 1


@inline
def _slot(search: _Search, v: int) -> int:
    """The first of the two places in the cache that v's subproblem may have."""
    mixed = (search.keys[v] + v * 0x2545F4914F6CDD1D) * 0x5851F42D4C957F2D
    return int(((mixed ^ (mixed >> 29)) * 0x2545F4914F6CDD1D >> 32) & (len(search.cached) - 2))


@inline
def _is_cached(tree: _Tree, search: _Search, v: int) -> bool:
    """If the cache settles v's subproblem, take its answer."""
    key = 0
    for i in range(tree.context_start[v], tree.context_start[v + 1]):
        key += search.labels[tree.context[i, 0]] * tree.context[i, 1]
    search.keys[v], search.began[v] = key, search.state[_CLOCK]
    search.state[_CLOCK] += 100
    first = _slot(search, v)
    for slot in range(first, first + 2):
        row = search.cache[slot]
        if (
            row[0] == key
            and row[1] == v
            and row[2]
            and (row[3] >= 0 or search.cached[slot] <= search.need[v])
        ):
            search.best[v], search.best_label[v] = search.cached[slot], row[3]
            return True
    return False


@inline
def _remember(search: _Search, v: int) -> None:
    """The first place keeps what took the most work, and the second what came last."""
    if (work := search.state[_CLOCK] - search.began[v]) >= _WORTH_CACHING:
        slot = _slot(search, v)
        is_own = search.cache[slot, 0] == search.keys[v] and search.cache[slot, 1] == v
        slot += not is_own and work < search.cache[slot, 2]
        row, search.cached[slot] = search.cache[slot], search.best[v]
        row[0], row[1], row[2] = search.keys[v], v, work
        row[3] = search.best_label[v] if search.best[v] > search.need[v] else -1


@inline
def _next_open_child(tree: _Tree, search: _Search, v: int) -> int:
    """Go on through v's labels until a child has to be solved. -1 if v is finished."""
    while True:
        threshold = max(search.need[v], search.best[v])
        while search.running[v] > threshold and search.next_child[v] < tree.child_start[v + 1]:
            child = tree.children[search.next_child[v]]
            search.next_child[v] += 1
            if not tree.is_exact[child]:
                search.running[v] -= search.rows[tree.row_start[child] + search.labels[v]]
                search.need[child] = threshold - search.running[v]
                return int(child)
        if search.running[v] > search.best[v]:
            search.best[v], search.best_label[v] = search.running[v], search.labels[v]
        a = _most_promising(tree, search, v)
        bound = search.bounds[tree.label_start[v] + a]
        if bound <= max(search.need[v], search.best[v]):
            search.best[v] = max(search.best[v], bound)
            return -1
        search.bounds[tree.label_start[v] + a], search.labels[v] = -np.inf, a
        search.running[v], search.next_child[v] = bound, tree.child_start[v]


@kernel
def _advance(tree: _Tree, search: _Search, top: int, until: int) -> bool:
    """Returns whether the subproblem of `top` is finished."""
    state = search.state
    while state[_CLOCK] < until:
        v, child = state[_NODE], -1
        if not (state[_IS_ENTERING] and _is_cached(tree, search, v)):
            if state[_IS_ENTERING]:
                _expand(tree, search, v)
                search.best[v] = search.running[v] = -np.inf
            child = _next_open_child(tree, search, v)
            if child < 0:
                _remember(search, v)
        if child >= 0:
            state[_NODE], state[_IS_ENTERING] = child, True
        elif v == top:
            return True
        else:
            u = tree.parent[v]
            search.running[u] += search.best[v]
            if search.best[v] <= search.need[v]:
                # Rounding must not pass a bound off as a value.
                search.running[u] = min(search.running[u], max(search.need[u], search.best[u]))
            state[_NODE], state[_IS_ENTERING] = u, False
    return False
