"""Few large cliques that hold a graph's edges."""

from collections import defaultdict
from collections.abc import Sequence


def covering_cliques(edges: Sequence[Sequence[int]]) -> list[list[int]]:
    """Maximal cliques, grown greedily, that cover every edge that lies in a triangle."""
    neighbours, covered = defaultdict[int, set[int]](set), defaultdict[int, set[int]](set)
    for u, v in edges:
        neighbours[u].add(v)
        neighbours[v].add(u)
    cliques = []
    for u, v in edges:
        clique, candidates = [u, v], set() if v in covered[u] else neighbours[u] & neighbours[v]
        while candidates:
            clique.append(max(candidates, key=lambda w: (len(neighbours[w] & candidates), -w)))
            candidates &= neighbours[clique[-1]]
        if len(clique) > 2:
            cliques.append(sorted(clique))
            for w in clique:
                covered[w].update(clique)
    return sorted(cliques)
