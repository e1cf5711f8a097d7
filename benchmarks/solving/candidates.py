"""View selection on a generated mesh, against gco: each face takes one of the cameras that see it.

    python benchmarks solving/candidates [--faces N] [--cameras K] [--seed S] [--shuffle] [--no-gco]

Times are CPU seconds from lists to labels. Each side runs in a process of its own.
"""

import argparse
import multiprocessing
import resource
import time

import numpy as np

SEAM = 30
# More than a face can pay for its camera and its three seams.
UNSEEN = 1000


def mesh(n_faces, n_cameras, seed, shuffle=False):
    """A triangulated torus, whose faces see their 9 to 15 nearest cameras. A camera costs more
    with its distance, and by noise. Returns the edges, and each face's cameras and their costs."""
    from scipy.spatial import KDTree

    rng, side = np.random.default_rng(seed), round((n_faces / 2) ** 0.5)
    cells = np.arange(side * side).reshape(side, side)
    others = cells, np.roll(cells, 1, 0), np.roll(cells, 1, 1)
    edges = np.vstack([np.column_stack([2 * cells.ravel(), 2 * o.ravel() + 1]) for o in others])
    corners = np.column_stack(np.divmod(cells.ravel(), side)).repeat(2, axis=0)
    centres = (corners + np.tile([[1 / 3], [2 / 3]], (side * side, 1))) / side
    if shuffle:
        order = rng.permutation(len(centres))
        centres, edges = centres[order], order.argsort()[edges]
    tree, cameras, costs = KDTree(rng.random((n_cameras, 2)), boxsize=1), [], []
    for block in np.array_split(centres, 50):
        distance, nearest = tree.query(block, 15)
        cost = (60 * distance / distance[:, -1:] + 40 * rng.random(distance.shape)).astype(np.int32)
        for seen, own, k in zip(nearest, cost, rng.integers(9, 16, len(block)), strict=True):
            order = seen[:k].argsort()
            cameras.append(seen[order].astype(np.int32))
            costs.append(own[order])
    return edges, cameras, costs


def ours(edges, cameras, costs):
    import maxsum as ms

    def solve(edges, cameras, costs, method="auto"):
        graph = ms.Graph(len(costs), edges)
        problem = ms.Problem.from_costs(graph, costs, ms.Potts(SEAM), label_names=cameras)
        built = time.process_time()
        return ms.solve(problem, method), built

    # Loads the kernels. On so small a mesh, "auto" would go on to an exact search.
    solve(*mesh(5000, 60, 0, shuffle=True), "expansion")
    began = time.process_time()
    result, built = solve(edges, cameras, costs)
    note = f"{result.status}, no cost is below {-result.bound:,.0f}; built in {built - began:.2f} s"
    return result.labels, time.process_time() - began, note


def colours(edges, cameras):
    """gco's wrapper takes a cost for every face and label. Cameras that never meet at a face or
    across an edge can share a label, which leaves the problem the same and that table small."""
    from scipy import sparse

    n, counts = len(cameras), [len(own) for own in cameras]
    ones = np.ones(sum(counts), np.int32)
    sees = sparse.csr_array((ones, np.concatenate(cameras), np.cumsum([0, *counts])))
    near = sparse.csr_array((ones[: len(edges)], edges.T), (n, n))
    meets = (sees.T @ (sees + near @ sees + near.T @ sees)).tocsr()
    colour = np.full(sees.shape[1], -1)
    for camera in np.argsort(-np.diff(meets.indptr), kind="stable"):
        used = colour[meets.indices[meets.indptr[camera] : meets.indptr[camera + 1]]]
        colour[camera] = np.setdiff1d(np.arange(len(used) + 1), used)[0]
    return colour


def theirs(edges, cameras, costs):
    import gco

    n_cameras = max(own.max() for own in cameras) + 1
    colour = colours(edges, cameras) if n_cameras > 100 else np.arange(n_cameras)
    faces, k = np.arange(len(costs)).repeat([len(own) for own in costs]), colour.max() + 1
    table = np.full((len(costs), k), UNSEEN, np.int32)
    table[faces, colour[np.concatenate(cameras)]] = np.concatenate(costs)
    pairs, weights = np.sort(edges).astype(np.int32), np.full(len(edges), SEAM, np.int32)
    began, potts = time.process_time(), 1 - np.eye(k, dtype=np.int32)
    taken = gco.cut_general_graph(pairs, weights, table, potts, n_iter=-1, down_weight_factor=1)
    seconds = time.process_time() - began
    labels = [colour[own].tolist().index(label) for own, label in zip(cameras, taken, strict=True)]
    return labels, seconds, f"on {k} labels"


def measure(side, *settings):
    edges, cameras, costs = mesh(*settings)
    labels, seconds, note = side(edges, cameras, costs)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    taken = np.array([own[a] for own, a in zip(cameras, labels, strict=True)])
    cost = sum(int(own[a]) for own, a in zip(costs, labels, strict=True))
    cost += SEAM * int((taken[edges[:, 0]] != taken[edges[:, 1]]).sum())
    return f"{len(costs):,} faces, cost {cost:,} in {seconds:.2f} s and {peak:.2f} GB ({note})"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faces", type=int, default=250_000)
    parser.add_argument("--cameras", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--shuffle", action="store_true", help="number the faces at random")
    parser.add_argument("--no-gco", action="store_true")
    given = parser.parse_args()
    settings = given.faces, given.cameras, given.seed, given.shuffle
    for name, side in [("maxsum", ours), ("gco", theirs)][: 2 - given.no_gco]:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(f"{name}: {pool.apply(measure, (side, *settings))}", flush=True)


if __name__ == "__main__":
    main()
