"""Conflict-driven clause learning (CDCL), under assumptions.

Variable x has the literals 2x, which says that it is true, and 2x + 1. Clauses lie end to end in
one array. Each watches its first two literals, and holds the links of those two watch lists.
"""

from typing import NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints
from maxsum.core.kernels.jit import inline, kernel
from maxsum.inference.sat.activity import Activity, bump, insert, new_activity, pop

PAUSED, SATISFIED, REFUTED, FULL = range(4)
# The entries of `state`.
WORK, CORE, CONFLICTS, _TOP, _TRAIL, _HEAD, _LEVEL, _IS_EMPTY, _RESTART, _LEARNED, _ROUNDS = range(
    11
)
# A clause's header. Its glue is the number of levels that it joined, or 0 if it was given.
_SIZE, _GLUE, _LINK, _FIRST = 0, 1, 2, 4
_NONE = -1
_RESTART_CONFLICTS, _FIRST_CLEANING, _CLEANING_GROWTH, _KEPT_GLUE = 64, 4000, 300, 3


class Solver(NamedTuple):
    clauses: Ints
    watch: Ints  # for each literal, the first clause that watches it
    truth: Ints  # for each literal: 1, -1, or 0 if it is open
    level: Ints
    reason: Ints
    phase: Ints  # the literal to try for each variable
    is_seen: Flags
    trail: Ints
    level_start: Ints
    learned: Ints  # the clause being learned; after `REFUTED`, the assumptions to blame
    marks: Floats  # for counting the levels of a clause
    activity: Activity
    state: Ints


def new_solver(n: int, room: int) -> Solver:
    """Only the variables that occur in a clause are ever decided."""
    level, reason, trail = np.zeros((3, n), np.int32)
    level_start, learned = np.zeros((2, 2 * n + 2), np.int32)
    return Solver(
        clauses=np.empty(room, np.int32),
        watch=np.full(2 * n, _NONE, np.int32),
        truth=np.zeros(2 * n, np.int8),
        level=level,
        reason=reason,
        phase=2 * np.arange(n, dtype=np.int32) + 1,
        is_seen=np.zeros(n, dtype=bool),
        trail=trail,
        level_start=level_start,
        learned=learned,
        marks=np.full(2 * n + 2, -1.0),
        activity=new_activity(n),
        state=np.zeros(11, np.int64),
    )


@inline
def _assign(solver: Solver, literal: int, reason: int) -> None:
    solver.truth[literal], solver.truth[literal ^ 1] = 1, -1
    solver.level[literal >> 1], solver.reason[literal >> 1] = solver.state[_LEVEL], reason
    solver.trail[solver.state[_TRAIL]] = literal
    solver.state[_TRAIL] += 1


@inline
def _backjump(solver: Solver, level: int) -> None:
    state = solver.state
    if state[_LEVEL] > level:
        for literal in solver.trail[solver.level_start[level] : state[_TRAIL]]:
            solver.truth[literal] = solver.truth[literal ^ 1] = 0
            solver.phase[literal >> 1] = literal
            insert(solver.activity, literal >> 1)
        state[WORK] += 20 * (state[_TRAIL] - solver.level_start[level])
        state[_TRAIL] = state[_HEAD] = solver.level_start[level]
        state[_LEVEL] = level


@inline
def _store(solver: Solver, size: int, glue: int) -> int:
    """Add the clause that `learned` holds."""
    clauses, at = solver.clauses, solver.state[_TOP]
    clauses[at + _SIZE], clauses[at + _GLUE] = size, glue
    for i in range(size):
        clauses[at + _FIRST + i] = solver.learned[i]
    for i in range(2):
        clauses[at + _LINK + i], solver.watch[solver.learned[i]] = (
            solver.watch[solver.learned[i]],
            at,
        )
    solver.state[_TOP] += _FIRST + size
    return at


@inline
def _add_at_root(solver: Solver, literals: Ints, glue: int) -> None:
    size = 0
    for literal in literals:
        if solver.truth[literal] > 0:
            return
        if solver.truth[literal] == 0:
            solver.learned[size], size = literal, size + 1
    if size > 1:
        _store(solver, size, glue)
    elif size:
        _assign(solver, solver.learned[0], _NONE)
    else:
        solver.state[_IS_EMPTY] = True


@kernel
def add_clauses(solver: Solver, literals: Ints) -> bool:
    """Each ends with -1, and has no variable twice. False if there is no room for them all."""
    _backjump(solver, 0)
    if solver.state[_TOP] + 2 * len(literals) > len(solver.clauses):
        return False
    first = 0
    for last in range(len(literals)):
        if literals[last] < 0:
            _add_at_root(solver, literals[first:last], 0)
            first = last + 1
        else:
            insert(solver.activity, literals[last] >> 1)
    return True


@inline
def _propagate(solver: Solver) -> int:
    """Returns a clause that is false, or `_NONE`."""
    clauses, truth, state, work = solver.clauses, solver.truth, solver.state, 0
    while state[_HEAD] < state[_TRAIL]:
        false = solver.trail[state[_HEAD]] ^ 1
        state[_HEAD] += 1
        link, at = _NONE, solver.watch[false]
        while at != _NONE:
            side = int(clauses[at + _FIRST] != false)
            other, after = clauses[at + _FIRST + 1 - side], clauses[at + _LINK + side]
            i = end = at + _FIRST + clauses[at + _SIZE]
            if truth[other] <= 0:
                i = at + _FIRST + 2
                while i < end and truth[clauses[i]] < 0:
                    i += 1
                work += 4 + i - at
            work += 8
            if i < end:
                new = clauses[i]
                clauses[at + _FIRST + side], clauses[i] = new, false
                clauses[at + _LINK + side], solver.watch[new] = solver.watch[new], at
                if link == _NONE:
                    solver.watch[false] = after
                else:
                    clauses[link] = after
            elif truth[other] < 0:
                state[WORK] += work
                return int(at)
            else:
                link = at + _LINK + side
                if truth[other] == 0:
                    _assign(solver, other, at)
            at = after
    state[WORK] += work
    return _NONE


@inline
def _literals(solver: Solver, at: int) -> Ints:
    return solver.clauses[at + _FIRST : at + _FIRST + solver.clauses[at + _SIZE]]


@inline
def _is_implied(solver: Solver, x: int) -> bool:
    """Whether the rest of the learned clause is its reason."""
    if solver.reason[x] == _NONE:
        return False
    for literal in _literals(solver, solver.reason[x]):
        if not solver.is_seen[literal >> 1] and solver.level[literal >> 1]:
            return False
    return True


@inline
def _learn(solver: Solver, at: int) -> None:
    """Resolve back to the first unique implication point, jump back, and assert it."""
    state, learned, is_seen = solver.state, solver.learned, solver.is_seen
    size, n_open, place, pivot = 1, 0, state[_TRAIL], _NONE
    while pivot == _NONE or n_open:
        for literal in _literals(solver, at):
            x = literal >> 1
            if literal != pivot and not is_seen[x] and solver.level[x]:
                is_seen[x] = True
                bump(solver.activity, x)
                if solver.level[x] == state[_LEVEL]:
                    n_open += 1
                else:
                    learned[size], size = literal, size + 1
        state[WORK] += 30 + 15 * solver.clauses[at + _SIZE]
        place -= 1
        while not is_seen[solver.trail[place] >> 1]:
            place -= 1
        pivot, n_open = solver.trail[place], n_open - 1
        is_seen[pivot >> 1], at = False, solver.reason[pivot >> 1]
    learned[0], kept, glue = pivot ^ 1, 1, 1
    for i in range(1, size):
        if not _is_implied(solver, learned[i] >> 1):
            learned[kept], learned[i] = learned[i], learned[kept]
            level = solver.level[learned[kept] >> 1]
            glue += solver.marks[level] != state[CONFLICTS]
            solver.marks[level] = state[CONFLICTS]
            if level > solver.level[learned[1] >> 1]:
                learned[1], learned[kept] = learned[kept], learned[1]
            kept += 1
    for literal in learned[1:size]:
        is_seen[literal >> 1] = False
    _backjump(solver, solver.level[learned[1] >> 1] if kept > 1 else 0)
    _assign(solver, learned[0], _store(solver, kept, glue) if kept > 1 else _NONE)
    solver.activity.step[0] *= 1.05
    state[_LEARNED] += 1


@inline
def _blame(solver: Solver, assumption: int) -> None:
    """List this false assumption, and the others that make it so."""
    solver.learned[0], size = assumption, 1
    solver.is_seen[assumption >> 1] = solver.level[assumption >> 1] > 0
    for place in range(solver.state[_TRAIL] - 1, -1, -1):
        x = solver.trail[place] >> 1
        if not solver.is_seen[x]:
            continue
        if solver.reason[x] == _NONE:
            solver.learned[size], size = solver.trail[place], size + 1
        else:
            for literal in _literals(solver, solver.reason[x]):
                solver.is_seen[literal >> 1] = solver.level[literal >> 1] > 0
        solver.is_seen[x] = False
    solver.state[CORE] = size


@inline
def _clean(solver: Solver) -> None:
    """At the root, drop the clauses that are true, and the older learned ones of high glue."""
    state, clauses, end, at = solver.state, solver.clauses, solver.state[_TOP], 0
    for literal in range(len(solver.watch)):
        solver.watch[literal] = _NONE
    n_old, state[_TOP], state[_LEARNED] = state[_LEARNED], 0, 0
    while at < end:
        size, glue = clauses[at + _SIZE], clauses[at + _GLUE]
        n_old -= glue > _KEPT_GLUE
        if glue <= _KEPT_GLUE or n_old < 0 or (glue <= 2 * _KEPT_GLUE and n_old & 1):
            _add_at_root(solver, _literals(solver, at), glue)
        at += _FIRST + size
    state[WORK] += 3 * end + len(solver.watch)
    state[_ROUNDS] += 1


@inline
def _luby(i: int) -> int:
    """1, 1, 2, 1, 1, 2, 4, and so on, from i = 1."""
    length = 1
    while length != i:
        if 2 * length + 1 <= i:
            length = 2 * length + 1
        else:
            i, length = i - length, 1
    return (length + 1) >> 1


@kernel
def search(solver: Solver, assumptions: Ints, is_new: bool, allowance: int) -> int:
    """`is_new` says that the assumptions differ from those of the last call."""
    state = solver.state
    state[WORK] = state[CORE] = 0
    if is_new:
        _backjump(solver, 0)
    until = state[CONFLICTS] + _RESTART_CONFLICTS * _luby(state[_RESTART] + 1)
    while not state[_IS_EMPTY]:
        conflict = _propagate(solver)
        is_full = state[_TOP] + _FIRST + len(solver.trail) > len(solver.clauses)
        if conflict != _NONE:
            state[CONFLICTS] += 1
            if state[_LEVEL] == 0:
                state[_IS_EMPTY] = True
            elif is_full:
                return FULL
            else:
                _learn(solver, conflict)
            continue
        if state[WORK] >= allowance:
            return PAUSED
        if state[CONFLICTS] >= until:
            _backjump(solver, 0)
            state[_RESTART] += 1
            until = state[CONFLICTS] + _RESTART_CONFLICTS * _luby(state[_RESTART] + 1)
            if state[_LEARNED] > _FIRST_CLEANING + _CLEANING_GROWTH * state[_ROUNDS]:
                _clean(solver)
            continue
        if state[_LEVEL] < len(assumptions):
            literal = assumptions[state[_LEVEL]]
            if solver.truth[literal] < 0:
                _blame(solver, literal)
                return REFUTED
        else:
            x = pop(solver.activity)
            while x >= 0 and solver.truth[2 * x]:
                x = pop(solver.activity)
                state[WORK] += 40
            if x < 0:
                return SATISFIED
            literal = solver.phase[x]
        solver.level_start[state[_LEVEL]] = state[_TRAIL]
        state[_LEVEL] += 1
        state[WORK] += 20
        if solver.truth[literal] == 0:
            _assign(solver, literal, _NONE)
    return REFUTED
