import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np

import maxsum
from maxsum.core.kernels.jit import _OPTIONS, inline


@inline
def before(values, i):
    return values[i - 1]


def around_the_start(values, i):
    values[i - 2] = 7.0
    return values[i - 1], before(values, i), values[-1]


def test_our_lowering_pass_is_the_one_that_runs():
    """Under Numba's own, a computed index of -1 wraps round to the end."""
    whole = np.arange(5.0)
    compiled = numba.njit(**_OPTIONS)(around_the_start)  # a cached kernel would prove nothing
    assert compiled(whole[2:], 0) == (1.0, 1.0, 4.0)
    assert whole.tolist() == [7, 1, 2, 3, 4]


def test_the_cache_follows_constants_in_other_modules_and_keeps_only_what_is_current(tmp_path):
    core = (
        shutil.copytree(
            Path(maxsum.__file__).parent,
            tmp_path / "maxsum",
            ignore=shutil.ignore_patterns("*.nb?"),
        )
        / "core"
    )
    header = "from maxsum.core.kernels.jit import kernel\nfrom maxsum.core.middle import C\n"
    (core / "middle.py").write_text("from maxsum.core import far\nC = far.C\n")
    environment = {name: x for name, x in os.environ.items() if not name.startswith("NUMBA")}

    def answer(module, constant):
        (core / "far.py").write_text(f"C = {constant}\n")
        script = f"from maxsum.core.{module} import f; print(f(), sum(f.stats.cache_hits.values()))"
        command = [sys.executable, "-B", "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    def cached():
        return sorted(file.name.partition(".")[0] for file in core.glob("__pycache__/*.nb?"))

    (core / "near.py").write_text(f"{header}@kernel\ndef f():\n    return C\n")
    assert [answer("near", c) for c in (1, 1, 2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
    assert cached() == ["near", "near"]
    (core / "near.py").rename(core / "moved.py")
    assert answer("moved", 2) == ["2", "0"]
    assert cached() == ["moved", "moved"]
