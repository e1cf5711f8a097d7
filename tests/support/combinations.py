"""What combines with what, asked of the plan. Run it to rewrite the manual's tables."""

from pathlib import Path

import maxsum as ms
from maxsum.learning import plan
from maxsum.learning.options import parse_options

PAGE = Path(__file__).parents[2] / "docs" / "combinations.md"
MARK = "<!-- Generated from learning/plan.py: run `python -m support.combinations` in tests. -->\n"
LEARNERS = {
    'learner="pseudolikelihood"': {"learner": "pseudolikelihood"},
    'learner="perceptron"': {"learner": "perceptron"},
    'learner="ste"': {"learner": "ste"},
    'ste_solver="perceptron"': {"learner": "ste", "ste_solver": "perceptron"},
}
FEATURES = [
    "constraints",
    plan.LEARNED_PENALTY,
    "hidden_states",
    plan.UNKNOWN_GRAPH,
    "JointFeatures",
    plan.DISTANCE,
    "supermodular",
    "seen_pairs_only",
    "transformer",
    "node_model",
    "class_weight",
    plan.F1,
    "l1",
    "gap_tol",
    "time_limit",
    "partial_fit",
    "memory",
    "client",
]


def is_refused(*names):
    options = next((LEARNERS[name] for name in names if name in LEARNERS), {})
    learner = parse_options(ms.MaxSumClassifier(**options).get_params()).learner
    try:
        plan.plan_features(set(names), learner, "")
    except ms.InputError:
        return True
    return False


def tables():
    refusals = [
        [_listed([name]), _listed(others)]
        for name in [*LEARNERS, *FEATURES]
        if (others := [other for other in FEATURES if is_refused(name, other)])
    ]
    skips = [[_listed(causes), ", ".join(stages), why] for causes, stages, why in plan.SKIPS]
    skips.append(["any other learner", "all but calibration", plan.ONLY_MARGIN])
    return "\n".join(
        [
            _table("Pairs that are refused", ["this", "cannot be combined with"], refusals),
            _table("Stages that are left out", ["with", "a fit leaves out", "why"], skips),
        ]
    )


def _listed(names):
    return ", ".join(name if " " in name else f"`{name}`" for name in names)


def _table(title, header, rows):
    lines = [f"| {' | '.join(row)} |\n" for row in [header, *rows]]
    return "".join([f"## {title}\n\n", lines[0], "|---" * len(header) + "|\n", *lines[1:]])


if __name__ == "__main__":
    PAGE.write_text(f"{PAGE.read_text().split(MARK)[0]}{MARK}\n{tables()}")
