"""Getting workers from a Dask cluster, and keeping them.

An adaptive cluster sees only tasks. It starts no worker until one is waiting, and it takes a worker
that is busy with an actor's calls for idle. So a task that only waits stands for our need.
"""

import math
import time

from maxsum.core.errors import InputError

try:
    from distributed import Client, Future, Status, fire_and_forget, get_worker, secede
except ImportError as error:
    raise ImportError('a cluster needs Dask: pip install "maxsum[dask]"') from error

_PATIENCE = 600  # seconds to wait for a cluster to have a worker
_GRACE = 2.0  # seconds for which a new worker is kept, so that a shard can reach it
# Dask warns of a task that is still running when its cluster closes.
_POLL_SECONDS = 0.01


def workers_of(client: Client) -> list[str]:
    """If there are none, ask for one and wait."""
    if not isinstance(client, Client):
        raise InputError(f"client must be a dask.distributed.Client, not {client!r:.60}")
    while not (workers := sorted(client.nthreads())):
        request = client.submit(_keep_worker, _GRACE, pure=False)
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except BaseException:
            request.cancel()
            raise
        fire_and_forget(request)
    return workers


def reserve(client: Client, worker: str) -> Future:
    """Keep a worker from being retired until the future is cancelled, or its client has gone."""
    return client.submit(_keep_worker, math.inf, workers=[worker], pure=False)


def _keep_worker(seconds: float) -> None:
    worker, end = get_worker(), time.monotonic() + seconds
    task = worker.state.tasks[worker.get_current_task()]
    # A task that has seceded takes up none of the worker's threads, and asks for no more workers.
    secede()
    # Dask does not interrupt a cancelled task, but it does change its state.
    while task.state in ("executing", "long-running") and time.monotonic() < end:
        if worker.status in (Status.closing, Status.closed):
            return
        time.sleep(_POLL_SECONDS)
