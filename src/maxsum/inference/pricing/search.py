"""Branch and price (Barnhart et al., 1998), with dives and neighbourhoods for labellings."""

import heapq
from collections.abc import Generator
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints, pieces, ranges
from maxsum.core.layout import heaviest_labels
from maxsum.inference.pricing.master import Master, Relaxed
from maxsum.inference.runtime.run import Run, Steps

_WHOLE = 1e-6
# See `Master.relax`.
_DIVE_SLACK, _TREE_SLACK = 0.02, 0.05
# A step of a dive takes this share of the nodes that have fractions.
_STRIDE = 0.1
# The rounds of the LP that a dive in a neighbourhood should take.
_ROUNDS = 30


class _Part(NamedTuple):
    bits: Any  # the packed mask of the labels that it allows
    parent: Relaxed
    label: int = 0  # by which it differs from its parent
    side: int = 0  # 1 if it takes that label, and 0 if it forbids it
    change: float = 0.0  # of that label's share


class BranchAndPrice:
    """A *part* of the search is a mask over the labels, which says those that it allows."""

    def __init__(self, run: Run, master: Master) -> None:
        self._run, self._master, self._starts = run, master, run.layout.label_start
        self._node_of = np.arange(len(self._starts) - 1).repeat(np.diff(self._starts))
        self._all = run.layout.unary > -np.inf
        self._rng = np.random.default_rng(0)
        self.root = Relaxed(0.0, master.no_prices)
        self._falls, self._n_falls = np.zeros((2, 2, len(self._all)))
        self._regrets = np.zeros(len(self._all))

    def relax_root(self) -> Steps:
        run, master = self._run, self._master

        def report(found: Relaxed) -> None:
            run.offer_searched_bound(found.bound)
            self._offer_rounding(found)

        self.root = yield from master.relax(self._all, master.no_prices, 0.0, report)
        report(self.root)
        if self.root.shares is not None and not run.is_over:
            self._regrets = master.regrets(self._all, self.root.prices)

    @property
    def hopeful(self) -> Flags:
        """The labels that a better labelling may have, by the prices at the root."""
        return self._all & (self.root.bound - self._regrets > self._run.target)

    @property
    def fractional_share(self) -> float:
        """Of the nodes, at the root."""
        if (shares := self.root.shares) is None:
            return 1.0
        return float(np.mean(np.maximum.reduceat(shares, self._starts[:-1]) < 1 - _WHOLE))

    def _relax(
        self, allowed: Flags, prices: Floats, slack: float
    ) -> Generator[None, None, Relaxed]:
        found = yield from self._master.relax(allowed, prices, slack)
        self._offer_rounding(found)
        yield
        return found

    def _offer_rounding(self, found: Relaxed) -> None:
        if found.shares is not None:
            self._run.offer_labels(self._master.rounding(found.shares))

    def _taking(self, allowed: Flags, labels: Ints) -> Flags:
        part = allowed.copy()
        part[pieces(self._starts, self._node_of[labels])[1]] = False
        part[labels] = allowed[labels]
        return part

    def dive(self, allowed: Flags | None = None, most_retreats: int = 5) -> Steps:
        """Take what the LP nearly takes and solve again, until it takes whole labels only.

        After a step that leaves nothing better than the best labelling, it tries a shorter one.
        """
        run, allowed = self._run, self.hopeful if allowed is None else allowed & self.hopeful
        found, boldness = (yield from self._relax(allowed, self.root.prices, _DIVE_SLACK)), 1.0
        while found.shares is not None and not run.is_over and found.bound > run.target:
            if not len(labels := self._step(found.shares, boldness)):
                return
            part = self._taking(allowed, labels)
            further = yield from self._relax(part, found.prices, _DIVE_SLACK)
            if further.shares is None:
                if (most_retreats := most_retreats - 1) < 0:
                    return
                if len(labels) > 1:
                    boldness /= 4
                    continue
                part = allowed.copy()
                part[labels] = False
                further = yield from self._relax(part, found.prices, _DIVE_SLACK)
            allowed, found = part, further

    def _step(self, shares: Floats, boldness: float) -> Ints:
        """The labels that a dive takes next."""
        labels = self._starts[:-1] + heaviest_labels(self._starts, shares)
        labels = labels[np.argsort(-shares[labels], kind="stable")]
        whole, labels = np.split(labels, [np.count_nonzero(shares[labels] >= 1 - _WHOLE)])
        is_first = np.arange(len(labels)) <= _STRIDE * len(labels)
        if not len(self._master.paths.nodes):
            is_apart = np.isin(labels, self._master.unrelated(labels))
            labels = labels[is_apart | (is_first & (shares[labels] > 0.6))]
            return labels[: 1 + int(boldness * len(labels))]
        # Holding the whole labels too leaves few paths to price.
        labels = labels[: 1 + int(boldness * (is_first.sum() - 1))]
        return np.append(labels, whole) if boldness == 1 and len(labels) else labels

    def branch(self) -> Steps:
        """Go down from the part with the best bound, until none is left."""
        run, order, n = self._run, count(), len(self._all)
        waiting = [(-self.root.bound, 0, _Part(np.packbits(self._all), self.root))]
        while waiting and not run.is_over:
            minus_bound, _, part = heapq.heappop(waiting)
            bound = -minus_bound
            while bound > run.target:
                allowed = (np.unpackbits(part.bits, count=n) > 0) & self.hopeful
                found = yield from self._relax(allowed, part.parent.prices, _TREE_SLACK)
                if run.is_over:
                    return
                self._learn(part, found)
                if self._master.is_closed(bound := min(bound, found.bound)):
                    break
                allowed &= found.bound - self._master.regrets(allowed, found.prices) > run.target
                if (label := self._branching_label(allowed, found.shares)) is None:
                    run.offer_labels(heaviest_labels(self._starts, 1 * allowed))
                    break
                share = 0.0 if found.shares is None else found.shares[label]
                taking, found = (
                    self._taking(allowed, np.array([label])),
                    found._replace(shares=None),
                )
                allowed[label] = False
                part = _Part(np.packbits(taking), found, label, 1, 1 - share)
                other = _Part(np.packbits(allowed), found, label, 0, share)
                heapq.heappush(waiting, (-bound, -1 - next(order), other))
            run.offer_searched_bound(-waiting[0][0] if waiting else -np.inf)

    def _learn(self, part: _Part, found: Relaxed) -> None:
        """Pseudo-costs: how far the LP's value falls for each unit that a label's share moves."""
        value = found.value if found.shares is not None else max(found.bound, self._run.target)
        if part.change > _WHOLE and np.isfinite(fall := part.parent.value - value):
            self._falls[part.side, part.label] += max(fall, 0.0) / part.change
            self._n_falls[part.side, part.label] += 1

    def _branching_label(self, allowed: Flags, shares: Floats | None) -> int | None:
        """The one whose two parts are expected to fall most. `None` if no node has a choice."""
        n_allowed = np.add.reduceat(allowed, self._starts[:-1], dtype=np.int64)
        if not len(labels := np.flatnonzero(allowed & (n_allowed > 1)[self._node_of])):
            return None
        own = np.zeros(len(labels)) if shares is None else shares[labels]
        mean = (self._falls.sum() or 1.0) / (self._n_falls.sum() or 1.0)
        rates = (self._falls[:, labels] + mean) / (self._n_falls[:, labels] + 1)
        return int(labels[((rates + 0.01 * mean) * [own, 1 - own]).prod(axis=0).argmax()])

    def polish(self) -> Steps:
        """Dive again and again in parts that keep most of the best labelling.

        A part frees more nodes if the last dive was short, and fewer if it was long.
        """
        run, size = self._run, 0.3
        while not run.is_over:
            if run.labels is None:
                part = self._rng.random(len(self._all)) < 0.98
            else:
                part = self._taking(self._all, (self._starts[:-1] + run.best)[~self._freed(size)])
            n_rounds = 0
            for _ in self.dive(part, most_retreats=2):
                n_rounds += 1
                yield
            size = min(size * 1.1, 0.9) if n_rounds < _ROUNDS else size / 1.1
            yield

    def _freed(self, size: float) -> Flags:
        """This share of the nodes: some blocks, or a stretch of each, or nodes that terms join."""
        paths, rng, n = self._master.paths, self._rng, len(self._starts) - 1
        if rng.random() * n >= len(paths.nodes):
            return self._master.neighbourhood(int(np.ceil(size * n)), rng)
        is_free, lengths = np.ones(n, bool), np.diff(paths.start)
        if rng.random() < 0.5:
            is_free[paths.nodes] = (rng.permutation(len(lengths)) < size * len(lengths)).repeat(
                lengths
            )
        else:
            along = ranges(0 * lengths, lengths) / lengths.repeat(lengths)
            is_free[paths.nodes] = (along - rng.random()) % 1 < size
        return is_free
