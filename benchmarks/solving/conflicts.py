"""Conflicts in rosters whose cover is hard, beside CP-SAT on one core.

CP-SAT names some cover constraints that are enough, given all the contracts. maxsum also says which
parts of the contracts take part, and proves that none of its list can be spared.
"""

from common import arguments, report

# isort: split
import statistics
import time

from solving.rosters import BEST_KNOWN, SECONDS, cp_sat, load, problem

import maxsum as ms

REPEATS = 3


def median_seconds(function, roster):
    seconds = []
    for _ in range(REPEATS):
        began = time.process_time()
        found = function(roster)
        seconds.append(time.process_time() - began)
    return found, statistics.median(seconds)


def ours(roster):
    return ms.conflict(problem(roster, hard_cover=True), time_limit=SECONDS)


def theirs(roster):
    return cp_sat(roster, SECONDS, hard_cover=True)[1]


def main():
    given = arguments(__doc__, only="the instances to run, such as 123")
    for function in ours, theirs:
        function(load(given.data, 1))
    ratios = []
    for number in map(int, given.only) if given.only else BEST_KNOWN:
        roster = load(given.data, number)
        (found, seconds), (core, peer) = (median_seconds(own, roster) for own in (ours, theirs))
        # The nodes of one day's cover are a row apart.
        n_cover = sum(own.nodes[1] - own.nodes[0] == roster.costs.shape[1] for own in found)
        print(
            f"roster {number}: {len(found)} factors, {n_cover} of them cover, in "
            f"{1e3 * seconds:.0f} ms; CP-SAT {len(core)} of cover, in {1e3 * peer:.0f} ms"
        )
        ratios.append(peer / seconds)
    for what, ratio in ("mean", statistics.geometric_mean(ratios)), ("least", min(ratios)):
        report(
            f"{what} speed over CP-SAT's, with building the model", f"{ratio:.1f}", 1, ratio >= 1
        )


if __name__ == "__main__":
    main()
