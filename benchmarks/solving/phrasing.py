"""Whether equal statements of one model get equal scores: a graph matching, and generated models.

The solver was tuned on the seeds below 1,000, and the 200 that are reported start there.
"""

from common import arguments, report

# isort: split
import lzma
import time

import numpy as np
from solving.phrasing_models import FAMILIES, FORMS, Differ, Model

import maxsum as ms

BEST_MATCHING, MOST_SPREAD = 94.177, 0.005


def read_matching(path):
    """A file of candidate matches (`a`) and of costs for pairs of them (`e`)."""
    with lzma.open(path, "rt") as lines:
        rows = [line.split() for line in lines]
    n, k = next(map(int, row[1:3]) for row in rows if row[0] == "p")
    unary, matches, tables = np.full((n, k + 1), -np.inf), {}, {}
    unary[:, k] = 0
    for kind, *words in rows:
        if kind == "a":
            matches[words[0]] = int(words[1]), int(words[2])
            unary[matches[words[0]]] = -float(words[3])
        elif kind == "e":
            (u, a), (v, b) = sorted(matches[word] for word in words[:2])
            if u != v:
                tables.setdefault((u, v), np.zeros((k + 1, k + 1)))[a, b] -= float(words[2])
    return Model(unary, tables, [Differ([*range(n)], range(k))])


def generated(seed):
    family, rng = FAMILIES[seed % len(FAMILIES)], np.random.default_rng(seed)
    model = family(rng)
    return family.__name__, [form(model, rng) for form in FORMS]


def spread(results):
    """Between the forms' scores, as a share of the best. It is 1 if only some have a labelling."""
    best, worst = max(own.score for own in results), min(own.score for own in results)
    return 0.0 if best == worst else min((best - worst) / abs(best), 1.0)


def compare(seeds):
    spreads, n_proved = [], 0
    for seed in seeds:
        (name, problems), results, cells = generated(seed), [], []
        for problem in problems:
            began = time.process_time()
            results.append(own := ms.solve(problem))
            cells.append(f"{own.score:10.2f} {own.status:8} {time.process_time() - began:5.2f} s")
        spreads.append(spread(results))
        n_proved += all(own.status == "optimal" for own in results)
        print(f"{seed:4} {name:10}", *cells, f"{spreads[-1]:7.2%}", flush=True)
    n_close = sum(own <= MOST_SPREAD for own in spreads)
    measured = f"{n_close} of {len(spreads)}, at worst {max(spreads):.2%}; {n_proved} proved in all"
    report("models whose forms are within 0.5%", measured, "all", n_close == len(spreads))


def main():
    given = arguments(__doc__, seeds="FIRST:END, in place of 1000:1200")
    model = read_matching(given.data / "jobs/matching/qap_000.dd.xz")
    for form in FORMS:
        problem = form(model, np.random.default_rng(0))
        ms.solve(problem, work_limit=3e8)  # compiles
        score = ms.solve(problem, time_limit=0.25).score
        what = f"the matching in 0.25 s, {form.__name__}"
        report(what, f"{score:.3f}", BEST_MATCHING, score >= BEST_MATCHING)
    compare(range(*map(int, (given.seeds or "1000:1200").split(":"))))


if __name__ == "__main__":
    main()
