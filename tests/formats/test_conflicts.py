"""What the commands say about infeasible files and forbidden labellings."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import maxsum as ms

TRIANGLE = """{{triangle <9} {x [red blue] y [red blue] z [red blue] w [red blue]} [
[[x y] [9 0 0 9]] [[y z] [9 0 0 9]] [[x z] [9 0 0 9]] [[x w] [9 0 0 1]]]}"""
NAMED = """{"problem": {"name": "p", "mustbe": "<9"}, "variables": {"x": 2, "y": 2, "z": 2},
"functions": {
"apart": {"scope": ["x", "y"], "type": "salldiff", "params": {"metric": "var", "cost": 9}},
"loose": {"scope": ["y", "z"], "type": "salldiff", "params": {"metric": "var", "cost": 9}},
"alike": {"scope": ["x", "y", "z"], "defaultcost": 9, "costs": [0, 0, 1, 1, 1, 1, 0, 2]}}}"""


def test_solve_names_the_tables_of_pairs(maxsum):
    Path("a.cfn").write_text(TRIANGLE)
    code, out, err = maxsum("solve", "a.cfn")
    assert (code, err) == (0, "")
    assert out.endswith(
        "conflict these 3 cannot hold together, and each is needed for that\n"
        "         the table of variables x and y\n"
        "         the table of variables y and z\n"
        "         the table of variables x and z\n"
    )


def test_a_function_is_known_by_its_name(maxsum):
    Path("a.cfn").write_text(NAMED)
    lines = maxsum("solve", "a.cfn", "a.cfn", "--json")[1].splitlines()
    found = json.loads(lines[1])["conflict"]
    assert found["is_minimal"]
    assert [(own["name"], own["variables"]) for own in found["factors"]] == [
        (None, [0, 1, 2]),
        ("apart", [0, 1]),
    ]
    Path("labels").write_text("0 0 1")
    cause = 'it breaks factor 1 (AllDifferent "apart") by 1'
    assert maxsum("verify", "a.cfn", "labels")[:2] == (
        1,
        f"rejected: the labelling is forbidden: {cause}\n",
    )


def test_a_conflict_says_when_it_assumes_the_evidence(maxsum):
    Path("a.cnf").write_text("p cnf 3 1\n1 2 3 0\n")
    Path("evid").write_text("3 0 0 1 0 2 0")
    assert maxsum("solve", "a.cnf", "--evidence", "evid")[1].splitlines()[-3:] == [
        "conflict this cannot hold",
        "         factor 0 (Table on variables 0, 1 and 2)",
        "         given what the evidence and the tables of one or two variables forbid",
    ]


def test_the_files_bound_is_no_conflict(maxsum):
    Path("a.cfn").write_text("{{p <9} {x 2 y 2} [[[x] [5 6]] [[y] [5 6]]]}")
    assert "every total reaches the file's bound" in maxsum("solve", "a.cfn")[1]


@pytest.mark.parametrize("text", ["p cnf 0 1\n0\n", "p cnf 2 2\n1 2 0\n0\n"])
def test_an_empty_clause_is_a_conflict(maxsum, text):
    Path("a.cnf").write_text(text)
    assert "conflict this cannot hold\n" in maxsum("solve", "a.cnf")[1]


@pytest.mark.parametrize("seed", range(5))
def test_a_conflict_among_clauses_is_minimal(seed, tmp_path):
    rng = np.random.default_rng(seed)
    clauses = [(1 + rng.permutation(7)[:3]) * rng.choice([-1, 1], 3) for _ in range(70)]
    path = tmp_path / "a.cnf"
    path.write_text("p cnf 7 70\n" + "".join(f"{a} {b} {c} 0\n" for a, b, c in clauses))
    found = ms.conflict(ms.read(path))
    problem = ms.Problem(ms.Graph(7), np.zeros((7, 2)), factors=found)
    broken = [problem.violations(labels) for labels in itertools.product([0, 1], repeat=7)]
    assert all(broken)
    assert {own[0][0] for own in broken if len(own) == 1} == set(problem.factors)
