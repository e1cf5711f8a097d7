import numpy as np

from maxsum.core.kernels.exponential import exp, log
from maxsum.core.kernels.jit import kernel
from maxsum.core.kernels.lanes import LANES, load, store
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
