"""What the benchmarks share. Import it before NumPy, so that everything runs on one core."""

import argparse
import os
import statistics
import time
from pathlib import Path

for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"


def data_folder(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the data folder (see docs/benchmarks.md)")
    folder = parser.parse_args().data
    if not (folder / "learning").is_dir():
        parser.error(f"{folder} has no folder named learning")
    return folder


def timed(function, repeats=1):
    """The last result, and the median seconds."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - began)
    return result, statistics.median(seconds)


def report(what, measured, target, is_met):
    print(f"{'met   ' if is_met else 'MISSED'}  {what}: {measured} (target: {target})", flush=True)
