import io
import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import maxsum as ms
from maxsum.cli import printing, solving

# A triangle whose neighbours pay for being alike: the best is (red, blue, red), at 0.1 + 0.2.
TRIANGLE = """{{triangle <9.0} {x [red blue] y [red blue] z [red blue]} [
[[x] [0.1 0.5]] [[x y] [1 0 0 1]] [[y z] [1 0 0 9]] [[x z] [0.2 0 0 1]]]}"""


@pytest.fixture(autouse=True)
def triangle(maxsum):
    Path("a.cfn").write_text(TRIANGLE)


def test_solve_prints_a_summary_or_json(maxsum):
    code, out, err = maxsum("solve", "a.cfn")
    assert (code, err) == (0, "")
    assert out.startswith("status   optimal\ncost     0.3\n")
    assert "x=red y=blue z=red" in out
    fields = json.loads(maxsum("solve", "-", "--json", "--time-limit", "9", stdin=TRIANGLE)[1])
    assert (fields["status"], fields["score"], fields["cost"]) == ("optimal", -0.3, 0.3)
    assert fields["labels"] == [0, 1, 0]
    assert fields["assignment"] == {"x": "red", "y": "blue", "z": "red"}
    assert -0.3 <= fields["bound"] < -0.3 + 1e-9


def test_an_infeasible_problem_has_nulls_and_no_result_file(maxsum):
    Path("evid").write_text("2 1 1 2 1")
    code, out, err = maxsum("solve", "a.cfn", "--evidence", "evid", "--json", "-o", "result")
    fields = json.loads(out)
    assert (code, fields["status"]) == (0, "infeasible")
    assert fields["score"] is fields["bound"] is fields["cost"] is fields["labels"] is None
    assert "not written" in err
    assert not Path("result").exists()
    assert maxsum("verify", "a.cfn", "-", stdin=out)[1].endswith("the solver's word\n")


def test_a_total_at_the_bound_is_infeasible(maxsum):
    Path("a.wcsp").write_text("w 2 1 2 6 1 1 1 0 3 0 1 1 3 0")
    assert maxsum("solve", "a.wcsp")[1].startswith("status   infeasible\n")


def test_a_result_is_written_verified_and_started_from(maxsum):
    _, out, _ = maxsum("solve", "a.cfn", "-o", "result", "--json")
    assert Path("result").read_text() == "MPE\n3 0 1 0\n"
    assert "Optimality is not proved" in maxsum("verify", "a.cfn", "-", stdin=out)[1]
    _, out, _ = maxsum("solve", "a.cfn", "--start", "result", "--work-limit", "0", "--gap", "5")
    assert "labels   0 1 0" in out


@pytest.mark.parametrize(
    "text",
    [
        "MPE\n3 0 1 0\n",
        "MAP\r\n3 1 1 1\r\n-BEGIN-\r\n3 0 1 0",
        "MPE\n1\n3 0 1 0",
        "3 0 1 0",
        "0\n1\n0\n",
        "[0, 1, 0]",
        '{"labels": [0, 1, 0], "cost": 0.3}',
    ],
)
def test_every_layout_of_a_result(maxsum, text):
    code, out, _ = maxsum("verify", "a.cfn", "-", stdin=text)
    assert code == 0
    assert out.startswith("score only: the labelling is allowed, and its cost is 0.3.")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("0 1", "2 labels for 3 variables"),
        ("0 2 0", "variable 1 has labels 0 to 1, not 2"),
        ("0 1 1", "forbidden"),
        ('{"labels": [0, 1, 0], "score": 0}', "not 0.0"),
        ('{"labels": [0, 1, 0], "bound": -1}', "below the score"),
    ],
)
def test_a_wrong_result_is_rejected(maxsum, text, reason):
    code, out, _ = maxsum("verify", "a.cfn", "-", stdin=text)
    assert code == 1
    assert out.startswith("rejected: ")
    assert reason in out


def test_convert(maxsum):
    code, out, err = maxsum("convert", "a.cfn", "a.LG.gz")
    assert (code, out) == (0, "")
    assert "only .cfn can hold names" in err
    assert ms.read("a.LG.gz").score([1, 0, 1]) == -1.5


@pytest.mark.parametrize(
    ("command", "stdin", "cause"),
    [
        ("solve missing.uai", "", "missing.uai: No such file"),
        ("solve a.cfn --method magic", "", "method must be one of"),
        ("solve a.cfn -o a.cfn", "", "also an input"),
        ("solve a.cfn --start -", "0 1", "2 labels for 3 variables"),
        ("verify a.cfn -", "PR\n-0.2", "task PR"),
        ("verify a.cfn -", "MPE\n3 0 1", "line 2"),
        ("verify a.cfn -", '{"labels": [0, 1', "not valid JSON"),
        ("verify a.cfn -", '{"labels": [0.5]}', "list of integers"),
        ("convert a.cfn a.wcsp", "", "only whole costs"),
        ("convert a.cfn a.doc", "", "must end in"),
    ],
)
def test_bad_input_exits_with_two(maxsum, command, stdin, cause):
    code, out, err = maxsum(*command.split(), stdin=stdin)
    assert (code, out) == (2, "")
    assert cause in err


def test_a_terminal_gets_a_live_line(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    problem = ms.read("a.cfn")
    with printing.live_line(partial(solving._progress, problem)) as callback:
        callback(ms.solve(problem))
    assert "cost 0.3   bound 0.3   gap " in terminal.getvalue()


def test_a_result_as_json_and_evidence_without_its_flag(maxsum, tmp_path):
    (tmp_path / "a.uai").write_text("MARKOV 1 2 1 1 0 2 1 3")
    (tmp_path / "a.evid").write_text("1 0 0")
    assert "put --evidence before it" in maxsum("solve", "a.uai", "a.evid")[2]
    maxsum("solve", "a.uai", "-o", "r.json")
    assert json.loads((tmp_path / "r.json").read_text())["labels"] == [1]
    said = maxsum("verify", "a.uai", "r.json", "--evidence", "a.evid")[1]
    assert "variable 0 may not have the label 1" in said


@pytest.mark.parametrize("command", ["solve", "marginals"])
def test_the_output_file_is_written_though_the_pipe_is_closed(command):
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run(
        [sys.executable, "-um", "maxsum", command, "a.cfn", "-o", "r.json"], stdout=writer
    )
    os.close(writer)
    assert "seconds" in json.loads(Path("r.json").read_text())
