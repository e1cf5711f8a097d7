"""The large-margin learner (LP-M3N): minimise λ/2 ‖w‖² + the mean of `margin_loss`."""

import math
from collections.abc import Iterator

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.learning.batch.batch import SparseRows
from maxsum.learning.batch.examples import Summary
from maxsum.learning.batch.shard_group import Each, ShardGroup
from maxsum.learning.batch.storage import Store
from maxsum.learning.learners.base import Learner, Record, State
from maxsum.learning.learners.margin_pass import MarginPass, PassSettings
from maxsum.learning.optim.adagrad import RECENCY, AdaGrad, average, iterate_mass, set_schedule
from maxsum.learning.optim.mixing import BlockMomentum, mixed, own_generators
from maxsum.learning.optim.preconditioning import Preconditioner
from maxsum.learning.optim.supermodular import make_supermodular

_LARGEST_BLOCK = 16
_STEPS_PER_EPOCH = 50
_FEWEST_STEPS = 300
_FEWEST_EPOCHS = 5


class Margin(Learner):
    reads = ("objective",)
    advice = "Raise max_epochs or tol, or raise alpha, which makes the objective easier."

    def __init__(
        self,
        shards: ShardGroup,
        summary: Summary,
        start: AdaGrad,
        constraints: SparseRows,
        rng: np.random.Generator,
        store: Store,
        *,
        preconditioner: Preconditioner,
        rates: Floats,
        kept_share: float,
        smoothing: float,
        tol: float,
        gap_tol: float | None,
        n_threads: int,
    ) -> None:
        n = max(summary.n_samples // len(shards), 1)
        self._block = min(max(n // _STEPS_PER_EPOCH, 1), _LARGEST_BLOCK)
        settings = PassSettings(self._block, bool(smoothing), gap_tol is not None, n_threads)
        shards.become(MarginPass, constraints, settings, store)
        self._shards, self._summary, self._preconditioner = shards, summary, preconditioner
        self.adagrad, self._rngs = start, own_generators(rng, len(shards))
        self._constraints, self._smoothing, self._gap_tol = constraints, smoothing, gap_tol
        self._momentum = BlockMomentum.of(len(shards), len(start.w))
        set_schedule(
            start, rates * math.sqrt(1 - self._momentum.share), preconditioner.penalties, kept_share
        )
        self._best_plane = np.zeros(0 if gap_tol is None else len(start.w) + 1)
        self._least_progress = tol * summary.cost / summary.n_samples
        self._fewest_epochs = max(_FEWEST_EPOCHS, _FEWEST_STEPS * self._block // n)
        self.default_epochs = (40 if gap_tol is None else 400) * self._fewest_epochs

    def weights(self) -> Floats:
        w = average(self.adagrad)
        make_supermodular(self._constraints, w, 0.0, w)
        return self._preconditioner.model_weights(w)

    def state(self) -> State:
        rngs = {f"rng{p}": rng for p, rng in enumerate(self._rngs)}
        arrays = {"plane": self._best_plane, "basis": self._preconditioner.basis}
        return self.adagrad._asdict() | arrays | rngs | {"inertia": self._momentum}

    def epochs(self, history: list[Record]) -> Iterator[Record]:
        objectives = [record["objective"] for record in history]
        while True:
            temperature = self._temperature()
            parts = self._shards.each(MarginPass.epoch, self.adagrad, Each(self._rngs), temperature)
            self.adagrad = mixed([part.adagrad for part in parts], RECENCY)
            if len(parts) > 1:
                self._momentum.push(self.adagrad)
                make_supermodular(
                    self._constraints, self.adagrad.w, iterate_mass(self.adagrad), self.adagrad.lag
                )
            self._rngs, loss = [part.rng for part in parts], sum(part.loss for part in parts)
            penalty = sum(part.penalty for part in parts) / len(parts)
            objectives.append(loss / self._summary.n_samples + penalty)
            record = {"objective": objectives[-1]}
            if self._gap_tol is not None:
                plane = np.sum([part.plane for part in parts], axis=0)
                primal, dual = self.primal(temperature), self._dual(plane, loss)
                record |= {"primal": primal, "dual": dual}
                has_converged = primal - dual <= self._gap_tol * primal
            else:
                has_converged = self._has_levelled(objectives)
            self.ending = "converged" if has_converged else None
            del parts
            yield record

    def primal(self, temperature: float) -> float:
        """The objective of the averaged weights, which no minimum can exceed."""
        w = average(self.adagrad)
        loss = sum(self._shards.each(MarginPass.loss, w, temperature)) / self._summary.n_samples
        return loss + float(self._preconditioner.penalty_per_weight() @ w**2) / 2

    def _temperature(self) -> float:
        """Unsmoothed sweeps end in ties on a graph with cycles, and an arbitrary choice among
        those is no gradient. So there, no smoothing means a temperature that falls to 0."""
        if self._smoothing or not self._summary.n_cyclic:
            return self._smoothing
        return 0.5 / math.sqrt(1 + self.adagrad.time[0] / self._block)

    def _has_levelled(self, objectives: list[float]) -> bool:
        """Whether the last third of the epochs gained little. Ends are averaged against noise."""
        span = max(len(objectives) // 10, 1)
        earlier = objectives[: len(objectives) * 2 // 3]
        change = abs(sum(earlier[-span:]) - sum(objectives[-span:]))
        return len(objectives) >= self._fewest_epochs and change < span * self._least_progress

    def _dual(self, plane: Floats, loss: float) -> float:
        """A lower bound on the objective.

        An epoch's tangents add up to a plane below the mean loss, and so does any mixture of such
        planes. The penalty plus a plane has a minimum in closed form, and the mixture is chosen
        to raise it most.
        """
        best, penalties = self._best_plane, self._preconditioner.penalty_per_weight()
        plane[-1] += loss
        change = plane / self._summary.n_samples - best
        scaled = change[:-1] / penalties
        share = (change[-1] - scaled @ best[:-1]) / max(scaled @ change[:-1], 1e-300)
        best += np.clip(share, 0.0, 1.0) * change
        return float(best[-1] - best[:-1] ** 2 @ (0.5 / penalties))
