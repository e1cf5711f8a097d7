"""The large-margin learner (LP-M3N): minimise λ/2 ‖w‖² + the mean of `margin_loss`."""

import math
from collections.abc import Iterator

import numpy as np

from maxsum.core.arrays import Floats, Ints
from maxsum.core.system.seeds import make_rng
from maxsum.learning.batch.examples import LARGE_GRAPH, Examples, Summary, summarise
from maxsum.learning.batch.gradient import FREE, SYMMETRIC
from maxsum.learning.batch.shard_group import per_shard
from maxsum.learning.learners.base import (
    NOT_LEVEL,
    TOL,
    Footprint,
    Learner,
    LearnerSettings,
    PartialFitState,
    Record,
    Setup,
    State,
)
from maxsum.learning.learners.margin_pass import MarginPass, PassSettings
from maxsum.learning.optim.adagrad import (
    RECENCY,
    Lasso,
    average,
    iterate_mass,
    set_rates,
    set_schedule,
    sparse_average,
)
from maxsum.learning.optim.mixing import BlockMomentum, mixed, own_generators
from maxsum.learning.optim.preconditioning import Preconditioner
from maxsum.learning.optim.rprop import Rprop
from maxsum.learning.optim.supermodular import make_supermodular

SMOOTHING = 0.3
# Of the probabilities. On the public sets, the best is mostly between 0.2 and 1.
_USUAL_TEMPERATURE = 0.5
# The default leaves the chains of a dense graph cold, and so slow to follow the weights.
_DEFAULT_SWEEPS, _SPARSE_EDGES_PER_NODE = 2, 2.5
_FEW_LABELS = 32
_LARGEST_BLOCK = 16
_STEPS_PER_EPOCH = 50
_FEWEST_STEPS = 300
_FEWEST_EPOCHS = 5
# The gradient of a graph with so many nodes has little noise to average out.
_FEWEST_STEPS_ON_LARGE, _FEWEST_AFTER_TRIAL = 30, 15
# From zero, its tables go on growing long after the objective looks level.
_SHARE_OF_TOL_ON_LARGE = 0.25
# Weights reach 0 slowly, and the objective barely shows it.
_FEWEST_EPOCHS_WITH_L1 = 16
# From good weights, the first steps should not be as bold as from zero; still less from a trial's.
_WARM_RATE = 0.3
# With more nodes, smaller differences in the objective show on new samples.
_NODES_AT_TOL, _LEAST_SHARE_OF_TOL = 5000, 0.5
# With cycles φ lags behind w, so a loss that is small already still has far to fall.
_CYCLIC_SHARE = 0.05
# The stretches of a long chain differ much, so its steps are noisy, and more must be averaged.
_LONG_CHAIN, _MORE_STEPS_ON_LONG = 50, 4
# A node model leaves little loss, so the objective looks level while the tables still grow.
_STEPS_ON_NODE_MODEL = 1600
# A class's hidden states learn as one at first, and are then split by noise of this many first
# steps. Split at the start, the first state to learn what the class has in common takes it all.
_SPREAD, _FEWEST_EPOCHS_BEFORE_SPLIT = 0.1, 3
# With no margin, nothing tells how large the weights must become. So the rates grow with them, to
# this multiple of their size.
_RATE_PER_SIZE = 3.0
# Growing rates keep the objective from falling, so they stop after so many steps, and the fit lasts
# at least so many times as long.
_GROWING_STEPS, _SETTLING = 600, 4


def _block(n_samples: int) -> int:
    return min(max(n_samples // _STEPS_PER_EPOCH, 1), _LARGEST_BLOCK)


def _has_large_graphs(summary: Summary) -> bool:
    return summary.n_cyclic > 0 and summary.n_nodes >= LARGE_GRAPH * summary.n_samples


def fewest_epochs(summary: Summary, n_shards: int = 1, may_be_long: bool = False) -> int:
    n = max(summary.n_samples // n_shards, 1)
    steps = _FEWEST_STEPS_ON_LARGE if _has_large_graphs(summary) else _FEWEST_STEPS
    if may_be_long and not summary.n_cyclic and summary.n_nodes >= _LONG_CHAIN * summary.n_samples:
        steps *= _MORE_STEPS_ON_LONG if n >= _STEPS_PER_EPOCH else 1
    return max(_FEWEST_EPOCHS, steps * _block(n) // n)


def _default_sweeps(summary: Summary) -> int:
    is_sparse = summary.n_edges <= _SPARSE_EDGES_PER_NODE * summary.n_nodes
    is_alone = summary.n_samples == 1
    return 1 if is_sparse and is_alone and _has_large_graphs(summary) else _DEFAULT_SWEEPS


def _n_labels(examples: Examples) -> int:
    return examples.batch.k


def _ties(examples: Examples) -> Ints:
    return examples.batch.tie


def _default_smoothing(setup: Setup) -> float:
    """Softening adds up to τ log k to a node's loss, which must not drown its margin of 1."""
    k = setup.shards.one(0, _n_labels) if setup.settings.alpha is None else 0
    return SMOOTHING / math.log(max(k, _FEW_LABELS), _FEW_LABELS)


def _default_tol(n_nodes: int) -> float:
    return TOL * min(max(math.sqrt(_NODES_AT_TOL / max(n_nodes, 1)), _LEAST_SHARE_OF_TOL), 1.0)


class Margin(Learner):
    has_loss = has_partial_fit = has_l1 = has_hidden = has_gap = adapts = True
    footprint, reads = Footprint(cyclic_phi=1), ("objective",)

    def __init__(self, setup: Setup) -> None:
        settings, start, n_shards = setup.settings, setup.start, len(setup.shards)
        self._preconditioner = self._precondition(setup)
        self._ties = setup.shards.one(0, _ties)
        self._summary = summary = summarise(setup.shards)
        self._constraints, self._n_seen = setup.constraints(), setup.n_seen
        given, self._gap_tol = settings.smoothing, settings.gap_tol
        self.smoothing = self._smoothing = _default_smoothing(setup) if given is None else given
        n, has_gap = max(summary.n_samples // n_shards, 1), settings.gap_tol is not None
        self._block, self._epoch = _block(n), n
        self._lasso = Lasso(settings.l1 / setup.n_seen, len(start.groups) - setup.n_tables)
        passes = PassSettings(
            self._block,
            bool(self._smoothing),
            bool(self._smoothing) and not setup.is_per_chain,
            has_gap,
            settings.n_threads,
            self._lasso,
            _default_sweeps(summary) if given is None else 1,
            settings.is_assignment,
        )
        self._shards = setup.shards.convert(MarginPass, self._constraints, passes, setup.store)
        self._adagrad, self._rngs = start, own_generators(make_rng(settings.random_state), n_shards)
        self._momentum = BlockMomentum.of(n_shards, len(start.w))
        rates = self._preconditioner.rates * (_WARM_RATE if setup.is_warm else 1)
        rates *= _WARM_RATE if setup.follows_trial else 1
        rates *= math.sqrt(1 - self._momentum.share)
        self._first_rates, self._growing_epochs = rates, 0
        self._penalties = Rprop(setup.penalties, setup.earlier and setup.earlier.penalties)
        # The default penalty falls as more examples are seen.
        share_seen = (setup.earlier.n_seen if setup.earlier else 0.0) / setup.n_seen
        kept_share = share_seen if settings.alpha is None else 1.0
        set_schedule(start, rates, self._preconditioner.penalties, kept_share)
        self._best_plane = np.zeros(len(start.w) + 1 if has_gap else 0)
        tol = _default_tol(summary.n_nodes) if settings.tol is None else settings.tol
        self._least_progress = tol * summary.cost / summary.n_samples
        is_relative = settings.tol is None and summary.n_cyclic and not setup.ready
        self._least_share = _CYCLIC_SHARE if is_relative else 1.0
        if is_relative and summary.n_samples == 1 and _has_large_graphs(summary):
            self._least_progress *= 1.0 if setup.follows_trial else _SHARE_OF_TOL_ON_LARGE
        # Trials must be quick, and multi-label columns, which share a row, are no long chain.
        frame = self._preconditioner.frame
        fewest = fewest_epochs(summary, n_shards, not setup.ready and frame.width <= frame.k)
        if setup.has_node_model and not summary.n_cyclic:
            fewest = max(fewest, _STEPS_ON_NODE_MODEL * self._block // n)
        fewest = _FEWEST_AFTER_TRIAL if setup.follows_trial else fewest
        self._fewest_epochs = max(fewest, _FEWEST_EPOCHS_WITH_L1 if settings.l1 else 0)
        if settings.is_assignment:
            self._growing_epochs = max(_GROWING_STEPS * self._block // n, 2)
            self._fewest_epochs = max(self._fewest_epochs, _SETTLING * self._growing_epochs)
        self.default_epochs = (400 if has_gap else 40) * self._fewest_epochs
        wait = max(self._fewest_epochs // 3, _FEWEST_EPOCHS_BEFORE_SPLIT)
        self._split_at = {"never": -1, "now": 0, "later": wait}[setup.split]
        # Just after the split, the objective is flat.
        self._fewest_epochs += 3 * max(self._split_at, 0)

    def _precondition(self, setup: Setup) -> Preconditioner:
        return setup.precondition()

    @classmethod
    def usual_temperature(cls, settings: LearnerSettings) -> float:
        return max(_USUAL_TEMPERATURE, settings.smoothing or 0.0)

    @property
    def advice(self) -> str:  # type: ignore[override]
        if self._gap_tol is not None:
            return "The duality gap is still above gap_tol: raise max_epochs, or gap_tol."
        return NOT_LEVEL

    def weights(self) -> Floats:
        starts = self._preconditioner.frame.group_start
        w = sparse_average(self._adagrad, self._lasso, starts, self._epoch)
        make_supermodular(self._constraints, w, 0.0, w)
        return self._preconditioner.model_weights(w)

    def penalties(self) -> list[float]:
        return list(self._penalties.values.tolist())

    def state(self) -> State:
        rngs = {f"rng{p}": rng for p, rng in enumerate(self._rngs)}
        arrays = {"plane": self._best_plane, "basis": self._preconditioner.basis}
        arrays |= {"penalties": self._penalties.state} if self.penalties() else {}
        return self._adagrad._asdict() | arrays | rngs | {"inertia": self._momentum}

    def partial_fit_state(self) -> PartialFitState:
        centring = self._preconditioner.centring
        return PartialFitState("margin", self._adagrad, self._n_seen, centring, self._penalties)

    def epochs(self, history: list[Record]) -> Iterator[Record]:
        objectives = [record["objective"] for record in history]
        while True:
            if len(objectives) == self._split_at:
                self._split_states()
            if len(objectives) < self._growing_epochs:
                self._grow_rates(self._first_rates)
            temperature = self._temperature()
            parts = self._shards.each(
                MarginPass.epoch,
                self._adagrad,
                per_shard(self._rngs),
                temperature,
                self._penalties.values,
            )
            self._penalties.step(np.sum([part.slopes for part in parts], axis=0))
            self._adagrad = mixed([part.adagrad for part in parts], RECENCY)
            if len(parts) > 1:
                self._momentum.push(self._adagrad)
                make_supermodular(
                    self._constraints,
                    self._adagrad.w,
                    iterate_mass(self._adagrad),
                    self._adagrad.lag,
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
        w = average(self._adagrad)
        loss = sum(self._shards.each(MarginPass.loss, w, temperature)) / self._summary.n_samples
        return loss + float(self._preconditioner.penalty_per_weight() @ w**2) / 2

    def _grow_rates(self, first: Floats) -> None:
        steps = first.repeat(np.diff(self._preconditioner.frame.group_start))
        size = math.sqrt(np.mean(np.square(average(self._adagrad) / steps)))
        set_rates(self._adagrad, first * max(_RATE_PER_SIZE * size, 1.0))

    def _split_states(self) -> None:
        steps = self._preconditioner.rates.repeat(np.diff(self._preconditioner.frame.group_start))
        noise, frame = self._rngs[0].normal(size=len(steps)), self._preconditioner.frame
        # Steps keep a table's symmetry but would not restore it, so the noise must have it too.
        for group in np.flatnonzero(self._ties != FREE).tolist():
            table = noise[frame.group_start[group] : frame.group_start[group + 1]]
            table = table.reshape(frame.k, frame.k)
            table[:] = (table + (table.T if self._ties[group] == SYMMETRIC else -table.T)) / 2
        self._adagrad.w[:] += _SPREAD * steps * noise

    def _temperature(self) -> float:
        """Unsmoothed sweeps end in ties on a graph with cycles, and an arbitrary choice among
        those is no gradient. So there, no smoothing means a temperature that falls to 0."""
        if self._smoothing or not self._summary.n_cyclic:
            return self._smoothing
        return 0.5 / math.sqrt(1 + self._adagrad.time[0] / self._block)

    def _has_levelled(self, objectives: list[float]) -> bool:
        """Whether the last third of the epochs gained little. Ends are averaged against noise."""
        span = max(len(objectives) // 10, 1)
        earlier = objectives[: len(objectives) * 2 // 3]
        change = abs(sum(earlier[-span:]) - sum(objectives[-span:]))
        least = min(
            self._least_progress, self._least_share * max(objectives[-1], self._least_progress)
        )
        return len(objectives) >= self._fewest_epochs and change < span * least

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
