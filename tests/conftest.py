import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which are not part of the project."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("MAXSUM_DATA", default))
    if not folder.is_dir():
        pytest.skip("needs the public data sets: set MAXSUM_DATA to their folder")
    return folder
