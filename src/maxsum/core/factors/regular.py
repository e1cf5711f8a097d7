"""The regular constraint: the nodes' labels, in order, spell a word that an automaton accepts."""

from dataclasses import dataclass, replace

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.errors import InputError
from maxsum.core.factors.base import Factor
from maxsum.core.factors.trellis import (
    ANY_LABEL,
    ARC_WORK,
    LAYER_WORK,
    Layer,
    best_path,
    trimmed,
)
from maxsum.core.system.caching import cached_property
from maxsum.core.system.metering import metered_by, metered_cache, paced, require_room, spend

# A solve builds no larger trellis: 1 GiB.
_MOST_ARCS = 1 << 25


@dataclass(frozen=True, eq=False)
class Regular(Factor):
    """A word scores what its best run does. A run may misread a label, at the penalty."""

    first: Floats  # (states,) the score of starting there, or -inf
    last: Floats  # (states,) and of ending there
    transitions: Ints  # (t, 3) a state, a label and the next state
    scores: Floats  # (t,) finite
    penalty: float = np.inf

    def score(self, labels: Ints) -> float:
        (source, reads, target), best = self.transitions.T, self.first
        for label, count in zip(paced(labels.tolist()), self.counts.tolist(), strict=True):
            misread = np.where(reads < count, self.penalty, np.inf)
            through = best[source] + self.scores - np.where(reads == label, 0.0, misread)
            best = np.full(len(best), -np.inf)
            np.maximum.at(best, target, through)
        return float((best + self.last).max())

    def violation(self, labels: Ints) -> float:
        """The fewest labels that must change, which is infinite if it accepts no word."""
        changes = 0.0 - self._unweighted(penalty=1.0).score(labels)
        return int(changes) if changes < np.inf else changes

    def peak(self, phi: list[Floats]) -> float:
        return best_path(self.layers, phi)

    @metered_cache
    def layers(self) -> list[Layer]:
        layers: list[Layer] = []
        is_reached, n_arcs = self.first > -np.inf, 0
        for count in paced(self.counts.tolist(), LAYER_WORK + 5 * len(self.scores)):
            fits = is_reached[self.transitions[:, 0]] & (self.transitions[:, 1] < count)
            arcs, scores = self.transitions[fits], self.scores[fits]
            require_room(n_arcs := n_arcs + len(arcs) * (1 + (self.penalty < np.inf)), _MOST_ARCS)
            if self.penalty < np.inf:
                spend(2 * LAYER_WORK + 25 * ARC_WORK * len(arcs))
                misread = np.column_stack([arcs[:, 0], np.full(len(arcs), ANY_LABEL), arcs[:, 2]])
                _, kept = np.unique(np.column_stack([misread, scores]), axis=0, return_index=True)
                arcs = np.vstack([arcs, misread[kept]])
                scores = np.append(scores, scores[kept] - self.penalty)
            source, reads, target = arcs.T
            is_reached = np.bincount(target, minlength=len(is_reached)) > 0
            if not layers:
                scores, source = scores + self.first[source], 0 * source
            if len(layers) == len(self.nodes) - 1:
                # State 1 leads nowhere, so those arcs are trimmed.
                scores, target = scores + self.last[target], 1 * (self.last[target] == -np.inf)
            layers.append(Layer(np.arange(count), source, reads, target, scores))
        return trimmed(layers)

    @cached_property
    def has_weights(self) -> bool:
        """Only a file's automaton may score a run by anything but the penalty."""
        numbers = np.concatenate([self.first, self.last, self.scores])
        return bool(numbers[numbers > -np.inf].any())

    @cached_property
    def extent(self) -> tuple[float, float]:
        if not self.has_weights:
            return (0.0 - self.penalty * len(self.nodes) if self.penalty < np.inf else 0.0), 0.0
        with metered_by(None):  # the answer at a limit needs it too
            if not len(self.layers[0].scores):
                return 0.0, 0.0
            lowest = sum(layer.scores.min() for layer in self.layers)
            return float(lowest), self.peak([np.zeros(count) for count in self.counts])

    @cached_property
    def is_whole(self) -> bool:
        numbers = np.concatenate([self.first, self.last, self.scores, [self.penalty]])
        return bool((numbers == np.floor(numbers)).all())

    def trellis(self, most_arcs: float) -> list[Layer] | None:
        layers = self.layers
        return layers if sum(len(layer.source) for layer in layers) <= most_arcs else None

    def relabelled(self, meaning: Ints) -> list[Factor]:
        if (meaning != meaning[0]).any():
            raise InputError("the nodes of an Automaton must all have the same classes")
        rows, labels = np.nonzero(self.transitions[:, 1, None] == meaning[0])
        transitions, counts = self.transitions[rows], np.full(len(meaning), meaning.shape[1])
        transitions[:, 1] = labels
        return [replace(self, counts=counts, transitions=transitions, scores=self.scores[rows])]

    def hard_part(self) -> Factor | None:
        if self.penalty < np.inf and len(self.layers[0].scores):
            return None
        return self._unweighted(penalty=np.inf)

    def _unweighted(self, penalty: float) -> "Regular":
        first, last = (np.where(ends > -np.inf, 0.0, -np.inf) for ends in (self.first, self.last))
        return replace(self, first=first, last=last, scores=0.0 * self.scores, penalty=penalty)
