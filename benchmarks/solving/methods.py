"""Whether `"auto"` keeps up with the named methods: it should prove in twice the time, plus 50 ms.

So each named method gets only the time in which a proof would show that.
"""

from common import arguments, report

# isort: split
import copy
import csv
import time
import warnings
from contextlib import suppress

from solving import rosters, tracking

import maxsum as ms

SECONDS, GRACE = 10, 0.05
# "search" is what "auto" runs, unless that is "tree" or "cut".
NAMED = "milp", "dual", "lp", "cut", "tree", "expansion"


def problems(data):
    yield "tracking", tracking.problem(*tracking.load(data))
    for number in rosters.BEST_KNOWN:
        yield f"roster {number}", rosters.problem(rosters.load(data, number))
    for folder in data / "inference", data / "factors":
        for entry in csv.DictReader((folder / "manifest.csv").read_text().splitlines()):
            if entry["family"] not in ("formats", "higher_order"):
                evidence = folder / entry["evidence"] if entry["evidence"] else None
                yield entry["file"], ms.read(folder / entry["file"], evidence=evidence)


def seconds_to_prove(problem, method, limit):
    """Infinite if it does not, or if the method refuses the problem."""
    problem, began = copy.copy(problem), time.process_time()
    with suppress(ms.InputError):
        if ms.solve(problem, method, time_limit=limit).stop_reason == "proved":
            return time.process_time() - began
    return float("inf")


if __name__ == "__main__":
    given = arguments(__doc__, only="a part of the names of the instances to run")
    warnings.simplefilter("ignore")
    n_met = n_all = 0
    for name, problem in problems(given.data):
        if (given.only or "") in name:
            ms.solve(problem, time_limit=0.2)  # loads the kernels
            ours = seconds_to_prove(problem, "auto", SECONDS)
            limit = (min(ours, SECONDS) - GRACE) / 2
            times = {own: seconds_to_prove(problem, own, limit) for own in NAMED if limit > 0}
            quicker = [f"{own} {x:.2f} s" for own, x in times.items() if x < limit]
            print(f"{name}: {ours:.2f} s", *quicker, sep="; ", flush=True)
            n_met, n_all = n_met + (not quicker), n_all + 1
    report("within twice the best named method", n_met, n_all, n_met == n_all)
