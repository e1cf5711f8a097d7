"""Descent on the energy (the upper bound), towards the optimum of the LP relaxation.

TRW-S and MPLP++ are quick, but they can stall above the optimum. Smoothed descent gets past that:
it minimises the smoothed energy, which has no such corners, with Nesterov's momentum, and halves
the temperature whenever the smoothing has become the larger error.
"""

from copy import copy
from itertools import count

import numpy as np

from maxsum.core.arrays import Floats
from maxsum.core.layout import Layout, most_labels, n_factors
from maxsum.inference.csp.domains import FINITE, build_network, building_work
from maxsum.inference.csp.propagation import extend_to_removed, mask_unary, propagate
from maxsum.inference.messages.log_sum_product import log_sum_product_sweep
from maxsum.inference.messages.mplp import mplp_pass
from maxsum.inference.messages.transposed import transposed_tables
from maxsum.inference.messages.trws import decode, sweep_buffers_for, trws_sweep
from maxsum.inference.relaxation.rounding import offer_after_icm, try_breaks, try_near_maxima
from maxsum.inference.runtime.run import Run, Steps, finish

_SWEEPS_PER_ROUND = 7
_MPLP_PASSES_PER_ROUND = 2
# With less work left than this many sweeps, it is too late to try another update.
_LEAST_SWEEPS_LEFT = 30
_MOST_ROUNDS = 1000
# A small problem gets this much work in any case, since a φ is the best kind of proof.
_LEAST_WORK = 1e6
_ROUNDS_PER_REPORT = 8
_STEPS_PER_CHECK = 4
_MOST_TEMPERATURES = 40
# A temperature is done with once the latter half of its steps gained this share of its error.
_SETTLED = 2e-3
_PRECISION = 2e-5


def solve_dual(run: Run) -> None:
    run.wants_close_bound = True
    try:
        _converge(run)
    finally:
        run.wants_close_bound = False


def _converge(run: Run) -> None:
    descent = DualDescent(run)
    # With two labels, sweeps stall only at the optimum.
    has_two_labels = most_labels(run.layout) <= 2
    finish(descent.descend(least_progress=1e-6 if has_two_labels else 1e-2))
    if not run.is_over:
        try_breaks(run)
    if not has_two_labels:
        finish(descent.descend_smoothed())
    if not run.is_over:
        try_near_maxima(run)


class DualDescent:
    """Keeps φ between calls, on the labels that arc consistency leaves."""

    def __init__(self, run: Run, phi: Floats | None = None) -> None:
        self._run, self._layout, self._network = run, run.layout, None
        self._phi = (run.phi if phi is None else phi).copy()
        self._work, self._cost = sweep_buffers_for(run.layout), run.sweep_work
        self._labels = np.empty(len(run.layout.graph.order), np.int64)
        self._forward, self._bound = False, 0.0
        if run.stats.forbids and not run.is_proved:
            self._network = build_network(run.layout, FINITE, find_cliques=False)
            run.budget.spent += building_work(run.layout)
            if not propagate(run.layout.graph, self._network):
                run.offer_searched_bound(-np.inf)
            self._layout = run.layout._replace(unary=np.empty_like(run.layout.unary))
            mask_unary(run.layout, self._network, self._layout.unary)

    def continued_in(self, fork: Run) -> "DualDescent":
        continued = copy(self)
        continued._run = fork
        return continued

    def descend(self, least_progress: float) -> Steps:
        """Take rounds of whichever update did better, until neither closes this share of the gap.

        Each round ends by decoding, which finds the maximiser whenever test (A) would.
        """
        run = self._run
        if run.is_proved:
            return
        self._passes(self._phi, 1)
        gains, patience = [np.inf, np.inf], run.budget.spent + _LEAST_WORK
        for round_number in range(_MOST_ROUNDS):
            self._round_off(self._phi)
            if round_number and not self._is_closed:
                yield
            if run.budget.work_left < _LEAST_SWEEPS_LEFT * self._cost:
                gains[1] = 0.0
            gap = self._bound - run.value if run.labels is not None else abs(self._bound)
            enough = least_progress * gap * (0.1 if run.budget.spent < patience else 1)
            if self._is_closed or max(gains) <= enough or run.is_over:
                break
            if round_number % _ROUNDS_PER_REPORT == _ROUNDS_PER_REPORT - 1:
                self._offer(self._phi.copy())
            before, is_mplp = self._bound, gains[1] > gains[0]
            self._passes(
                self._phi, _MPLP_PASSES_PER_ROUND if is_mplp else _SWEEPS_PER_ROUND, is_mplp
            )
            gains[is_mplp] = before - self._bound
        self._offer(self._phi.copy())

    def descend_smoothed(self) -> Steps:
        """Yields after every few steps."""
        run = self._run
        if run.is_over or not run.budget.has_time_for(15 * self._cost):
            return
        rows, phi = transposed_tables(self._layout), self._phi
        gap = min(run.relaxed_gap, run.depth)
        temperature = min(gap, max(-self._bound, 0.01 * gap)) / n_factors(run.layout)
        for _ in range(_MOST_TEMPERATURES):
            before, ahead, momentum, energies = self._bound, phi.copy(), 0, [np.inf]
            for step in count(1):
                log_sum_product_sweep(self._layout, rows, ahead, True, temperature, self._work)
                energies.append(
                    log_sum_product_sweep(self._layout, rows, ahead, False, temperature, self._work)
                )
                run.budget.spent += 10 * self._cost
                momentum = momentum + 1 if energies[-1] <= energies[-2] else 0
                phi, ahead = ahead, ahead + (ahead - phi) * (momentum / (momentum + 3))
                if not run.budget.has_time_for(15 * self._cost):
                    break
                if step % _STEPS_PER_CHECK == 0:
                    self._forward = False
                    self._passes(phi.copy(), 2)
                    error = energies[-1] - self._bound
                    gain = energies[step // 2] - min(energies[step // 2 + 1 :])
                    if not gain > max(_SETTLED * error, -1e-13 * self._bound) or self._is_closed:
                        break
                    yield
            polished = phi.copy()
            self._passes(polished, 1 if run.budget.stop_reason else _SWEEPS_PER_ROUND)
            self._round_off(polished)
            self._offer(polished)
            scale = max(min(-self._bound, abs(run.stats.top + self._bound)), 1e-3 * gap)
            is_precise = abs(before - self._bound) <= _PRECISION * scale
            if run.is_over or (is_precise and error <= 50 * _PRECISION * scale):
                return
            yield
            temperature /= 4 if step == _STEPS_PER_CHECK else 2

    def gathered(self) -> tuple[Layout, Floats]:
        """The layout with its dead labels marked, and the best φ with its slack at the nodes."""
        phi = self._run.phi.copy()
        mplp_pass(self._layout, phi, True, self._work)
        self._run.budget.spent += 3 * self._cost
        return self._layout, phi

    @property
    def _is_closed(self) -> bool:
        return (
            self._bound - self._run.value <= self._run.tolerance or self._bound < -self._run.big_m
        )

    def _passes(self, phi: Floats, count: int, is_mplp: bool = False) -> None:
        budget, update = self._run.budget, mplp_pass if is_mplp else trws_sweep
        for _ in range(count):
            self._forward = not self._forward
            self._bound = update(self._layout, phi, self._forward, self._work)
            budget.spent += self._cost * (3 if is_mplp else 1)
            # Enough for one more pass, and then for decoding and evaluating φ.
            if not budget.has_time_for(self._cost * (7 if is_mplp else 5)):
                break

    def _round_off(self, phi: Floats) -> None:
        decode(self._layout, phi, self._forward, self._labels, self._work)
        offer_after_icm(self._run, self._labels)

    def _offer(self, phi: Floats) -> None:
        if self._network is not None:
            extend_to_removed(self._run.layout, self._network, self._work.peak, phi)
        self._run.offer_phi(phi)
        self._run.budget.spent += self._cost
