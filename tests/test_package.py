import re
import subprocess
import sys
from pathlib import Path

import pytest

import maxsum as ms

ROOT = Path(__file__).resolve().parents[1]


def test_every_public_name_loads_and_is_in_the_reference():
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    for name in ms.__all__:
        assert getattr(ms, name).__doc__
        assert f"`{name}" in reference


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/solving.md",
        "docs/learning.md",
        "docs/clusters.md",
        "docs/rules.md",
        "docs/sudoku.md",
        "docs/formats.md",
        "docs/images.md",
    ],
)
def test_the_examples_print_what_the_docs_show(page, capsys, monkeypatch, tmp_path):
    """In a Python block, lines that start with `#>` are the expected output."""
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL
    )
    assert blocks
    names = {"__name__": page}
    for block in blocks:
        exec(block, names)
        assert capsys.readouterr().out.splitlines() == re.findall(r"^#> (.*)", block, re.MULTILINE)


def test_kernels_work_without_a_cache_folder():
    script = (
        "import numba.core.caching as caching\n"
        "caching.CacheImpl._locator_classes = []\n"
        "import maxsum as ms\n"
        "print(ms.is_acyclic(ms.Graph.chain(3)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "True"
