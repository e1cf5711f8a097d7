"""Outputs that are not regular files are written to, and never replaced."""

import gzip
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import maxsum as ms
from maxsum.core.system.files import replacing

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs FIFOs and /dev/fd")

RESULT = "MPE\n1 1\n"


@pytest.fixture(autouse=True)
def inputs(maxsum):
    Path("a.wcsp").write_text("w 1 2 1 9 2 1 0 4 1 1 3")
    Path("a.conll").write_text("the D\ncat N\n\na D\ndog N\n")


@pytest.fixture
def fifo():
    """Makes a FIFO, and returns a function for what was written to it."""
    readers = []

    def make(name):
        os.mkfifo(name)
        readers.append(reader := os.open(name, os.O_RDONLY | os.O_NONBLOCK))
        return lambda: os.read(reader, 1 << 16)

    yield make
    for reader in readers:
        os.close(reader)


def test_a_dash_is_standard_output_which_holds_only_the_file(maxsum):
    code, out, err = maxsum("solve", "a.wcsp", "-o", "-")
    assert (code, out) == (0, RESULT)
    assert err.startswith("status   optimal")
    assert not Path("-").exists()


def test_convert_is_told_the_format_of_a_stream(maxsum):
    assert "--format" in maxsum("convert", "a.wcsp", "-")[2]
    assert "its name says .cfn" in maxsum("convert", "a.wcsp", "b.cfn", "--format", "uai")[2]
    assert maxsum("convert", "a.wcsp", "-", "--format", "LG")[1].endswith("\n-4.0 -3.0\n")


def test_a_fifo_stays_a_fifo_even_behind_a_link(maxsum, fifo):
    received = fifo("pipe")
    Path("link").symlink_to("pipe")
    for name in ("pipe", "link"):
        assert maxsum("solve", "a.wcsp", "-o", name)[0] == 0
        assert received() == RESULT.encode()
    assert Path("pipe").is_fifo()
    assert Path("link").is_symlink()


def test_a_fifo_gets_the_compression_that_its_name_asks_for(maxsum, fifo):
    received = fifo("b.wcsp.gz")
    assert maxsum("convert", "a.wcsp", "b.wcsp.gz")[0] == 0
    assert gzip.decompress(received()).startswith(b"maxsum 1 2 1 9\n")


def test_a_model_and_its_predictions_go_through_streams(maxsum, fifo):
    received = fifo("pipe")
    assert maxsum("train", "a.conll", "-o", "pipe")[0] == 0
    Path("model").write_bytes(received())
    assert ms.load("model").classes_.tolist() == ["D", "N"]
    assert maxsum("predict", "model", "a.conll", "-o", "-")[1].split()[:3] == ["the", "D", "D"]


def test_a_stream_gets_nothing_of_a_write_that_fails(fifo):
    def fail():
        with replacing("pipe") as file:
            file.write(b"half")
            raise ms.InputError("refused")

    received = fifo("pipe")
    with pytest.raises(ms.InputError):
        fail()
    assert received() == b""


def test_a_device_is_written_to():
    # A terminal of our own, in a folder where nothing can be replaced.
    screen, device = os.openpty()
    with replacing(name := os.ttyname(device)) as file:
        file.write(b"shown")
    assert os.read(screen, 99) == b"shown"
    assert stat.S_ISCHR(os.stat(name).st_mode)
    os.close(device)
    os.close(screen)


def test_a_file_that_the_shell_opened_is_appended_to():
    Path("log").write_text("before\n")
    Path("out").symlink_to("/dev/fd/1")  # as /dev/stdout is
    with Path("log").open("a") as log:
        command = [sys.executable, "-m", "maxsum", "solve", "a.wcsp", "-o", "out"]
        subprocess.run(command, stdout=log, stderr=subprocess.DEVNULL, check=True)
        with replacing(f"/dev/fd/{log.fileno()}") as file:
            file.write(b"after\n")
    assert Path("log").read_text() == f"before\n{RESULT}after\n"


def test_a_checkpoint_cannot_be_a_stream():
    with pytest.raises(ms.InputError, match="must be a regular file"):
        ms.MaxSumClassifier().fit([[0, 1]], [[0, 1]], checkpoint="-")
