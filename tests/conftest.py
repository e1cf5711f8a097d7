import io
import os
import sys
import warnings
from pathlib import Path

import pytest

from maxsum.cli.app import main


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which are not part of the project."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("MAXSUM_DATA", default)).resolve()  # some tests change directory
    if not folder.is_dir():
        pytest.skip("needs the public data sets: set MAXSUM_DATA to their folder")
    return folder


@pytest.fixture
def maxsum(monkeypatch, capsys, tmp_path):
    """Runs the command line in a scratch folder, for its exit code, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "argv", ["maxsum", *arguments])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with warnings.catch_warnings(), pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capsys.readouterr()

    return run
