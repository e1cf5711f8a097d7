"""`maxsum warmup`: fill the kernel cache, on several cores."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from operator import call

from maxsum.cli.printing import say
from maxsum.cli.rehearsals import rehearsals
from maxsum.core.system.threads import count_threads


def warm_up(n_jobs: int) -> None:
    jobs, began = rehearsals(), time.perf_counter()
    n_processes = min(count_threads(n_jobs), len(jobs))
    with ProcessPoolExecutor(n_processes, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(call, jobs))
    say(f"the kernels are compiled, in {time.perf_counter() - began:.0f} s")
