"""Learn the rules of three puzzles from solved examples, with the same three lines for each.

The learner sees each cell's clue and its answer. It is not told that there are rows, columns or
regions, nor what Futoshiki's signs mean. The true rules only make the puzzles and mark the answers.
"""

import argparse
from dataclasses import dataclass

import numpy as np

import maxsum as ms

JIGSAW = "AAABBB AACBBB ACCCDD EECCDD EEFFDD EEFFFF"


@dataclass
class Game:
    size: int
    regions: str = ""  # a letter for each cell; cells with one letter must differ
    n_signs: int = 0  # how many pairs of neighbours have a < between them

    def __post_init__(self):
        units = list(np.divmod(np.arange(self.size**2), self.size))
        if self.regions:
            units.append(np.array(list(self.regions.replace(" ", ""))))
        self.graph = ms.Graph.from_adjacency(
            np.triu(np.any([unit[:, None] == unit for unit in units], axis=0), 1)
        )

    def solutions(self, clues, signs, count):
        digits = np.arange(1, self.size + 1)
        fits = (clues[:, None] == digits) | (clues[:, None] == 0)
        tables = [digits[:, None] != digits] * self.graph.n_edges
        tables += [digits[:, None] < digits] * len(signs)
        graph = ms.Graph(len(clues), np.vstack([self.graph.edges, signs]))
        problem = ms.Problem(graph, np.where(fits, 0, -np.inf), np.where(tables, 0, -np.inf))
        return ms.solve_csp(problem, max_solutions=count).labellings + 1

    def example(self, rng):
        """A sample from which no clue can be spared, and its only solution."""
        clues, no_signs = np.zeros(self.size**2, int), np.empty((0, 2), int)
        for cell in rng.permutation(len(clues)):
            for clues[cell] in 1 + rng.permutation(self.size):
                if len(self.solutions(clues, no_signs, 1)):
                    break
        answer = clues.copy()
        signs = rng.choice(ms.Graph.grid(self.size, self.size).edges, self.n_signs, replace=False)
        signs = np.take_along_axis(signs, np.argsort(answer[signs], axis=1), axis=1)
        for cell in rng.permutation(len(clues)):
            clues[cell] = 0
            if len(self.solutions(clues, signs, 2)) > 1:
                clues[cell] = answer[cell]
        return ms.Sample(clues, edges=signs), answer


GAMES = {
    "Latin squares": Game(7),
    "Jigsaw Sudoku": Game(6, regions=JIGSAW),
    "Futoshiki": Game(5, n_signs=8),
}


def main(n_examples, n_tests):
    rng = np.random.default_rng(0)
    for name, game in GAMES.items():
        X, Y = zip(*(game.example(rng) for _ in range(n_examples)), strict=True)
        puzzles, answers = zip(*(game.example(rng) for _ in range(n_tests)), strict=True)

        model = ms.MaxSumClassifier(graph="unknown").fit(X, Y)
        rules = model.rules(X, Y)
        proofs = [ms.solve_csp(problem, max_solutions=2) for problem in rules.problems(puzzles)]

        learned, true = (
            {frozenset(e) for e in g.edges.tolist()} for g in (model.graph_, game.graph)
        )
        best = model.classes_[[result.labels for result in model.predict_results(puzzles)]]
        proved = sum(
            proof.complete and model.classes_[proof.labellings].tolist() == [answer.tolist()]
            for proof, answer in zip(proofs, answers, strict=True)
        )
        print(f"{name}: {len(learned & true)} of {len(true)} edges, {len(learned - true)} others")
        print(f"  the model solves {(best == answers).all(axis=1).sum()} of {n_tests}")
        print(f"  its rules prove the right answer unique for {proved}")
        sentences = rules.sentences(noun="cell")
        print(f"  {len(sentences)} rules, from '{sentences[0]}' to '{sentences[-1]}'")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=150)
    parser.add_argument("--tests", type=int, default=100)
    given = parser.parse_args()
    main(given.examples, given.tests)
