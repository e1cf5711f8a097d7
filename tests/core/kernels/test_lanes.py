import ctypes
import mmap
import os

import numpy as np
import pytest

from maxsum.core.kernels.compiler import transfers
from maxsum.core.kernels.exponential import exp, log
from maxsum.core.kernels.jit import kernel
from maxsum.core.kernels.lanes import LANES, SINGLES, load, load_singles, store
from maxsum.core.kernels.vectors import dot, highest


@kernel
def exp_and_log(values, count, powers, logs):
    for i in range(0, count, LANES):
        store(powers, i, count - i, exp(load(values, i, count - i, 0.0)))
        store(logs, i, count - i, log(load(powers, i, count - i, 1.0)))
    return dot(values, 0, values, 0, count), highest(values, 0, count)


def test_lanes_agree_with_numpy_and_stop_at_the_count():
    values = np.random.default_rng(0).uniform(-220, 220, 1000)
    for count in [*range(1, 20), 999]:
        powers, logs = np.full((2, 1000), 7.0)
        squares, top = exp_and_log(values, count, powers, logs)
        np.testing.assert_allclose(powers[:count], np.exp(values[:count]), rtol=1e-13)
        np.testing.assert_allclose(logs[:count], values[:count], atol=1e-12)
        np.testing.assert_allclose(squares, values[:count] @ values[:count])
        assert top == values[:count].max()
        assert (powers[count:] == 7).all()


def copy_lanes(source, start, count, target, seen):
    store(seen, 0, LANES, load(source, start, count, -1.0))
    store(target, start, count, load(source, start, count, 0.0))


def copy_singles(source, start, count, target, seen):
    store(seen, 0, SINGLES, load_singles(source, start, count, -1.0))
    store(target, start, count, load_singles(source, start, count, 0.0))


def before_a_gap(count, dtype):
    """An array that ends where readable memory does."""
    pages = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
    gap = ctypes.c_void_p(pages.ctypes.data + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(gap, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    return pages[: mmap.PAGESIZE].view(dtype)[-count:]


@pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
@pytest.mark.parametrize("masks", ["registers", "vectors", "none"])
@pytest.mark.parametrize(
    ("function", "width", "dtype"),
    [
        (copy_lanes, LANES, float),
        (copy_lanes, LANES, np.float32),
        (copy_singles, SINGLES, np.float32),
    ],
)
def test_each_way_to_handle_a_tail_touches_nothing_past_it(
    masks, function, width, dtype, monkeypatch, tmp_path
):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(transfers, "_masks", lambda: masks)
    copy, seen = kernel(function), np.empty(width, dtype)
    source, target = before_a_gap(40, dtype), before_a_gap(40, dtype)
    source[:] = np.arange(1, 41)
    for start in range(60):
        for count in {40 - start, *range(-2, min(width + 2, 41 - start))}:
            target[:], used = 0, min(max(count, 0), width)
            copy(source, start, count, target, seen)
            assert seen.tolist() == [*source[start : start + used], *[-1] * (width - used)]
            assert target.tolist() == [x * (start < x <= start + used) for x in range(1, 41)]
