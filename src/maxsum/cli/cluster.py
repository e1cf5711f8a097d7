"""The `--scheduler` flag."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from maxsum.core.errors import InputError

_CONNECT_SECONDS = 10


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A Dask client, or `None` if there is no address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask: pip install "maxsum[dask]"') from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"found no Dask scheduler at {address!r} ({error})") from None
    with client:
        yield client
