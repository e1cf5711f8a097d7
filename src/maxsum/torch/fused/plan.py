"""How a batch of graphs is cut into tiles, and how long a sweep over them should take."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from maxsum.core.arrays import Floats, Ints, ranges
from maxsum.core.graph import Graph
from maxsum.torch.backends import keep_for_replay
from maxsum.torch.fused.scores import power_of_two
from maxsum.torch.graphs.wavefronts import Wavefronts, wavefronts_of

# Measured on an H100, in seconds: handing a wavefront on, a round of arcs, each term of its
# messages in turn, and one term among the many that run side by side.
_HAND_OVER, _ROUND, _TERM_IN_TURN, _TERM = 1e-6, 1e-6, 3e-8, 6e-13
# A message under Potts costs as much as so many terms.
_POTTS_TERMS = 12
# A tile is made smaller than `_ENTRIES` until a wavefront has `_TILES` of them, and larger, up to
# `_MOST_ENTRIES`, until at most `_TILES_PER_GROUP` add to one counter.
_ENTRIES, _MOST_ENTRIES, _TILES, _TILES_PER_GROUP = 512, 4096, 512, 64
# A warp's entries, and the warps that fill a large GPU.
_PER_WARP, _MOST_WARPS = 128, 4096
# So many wavefronts have programs at once. The later ones do their loads while they wait.
_AHEAD = 3
# The interpreter runs one program at a time, so few large tiles suit it.
_INTERPRETED_LANES = 256


class Plan(NamedTuple):
    """The tensors are those of `Wavefronts`, on the device.

    Attributes:
        tiles: (tiles, 5): a tile's first place, its number of nodes, its wavefront, and how many
            tiles the wavefronts before and after that one have.
        is_node: (graphs, n), or `None` if no graph is padded.
        dilution: (graphs,) as `chains_per_node` gives it.
        shape: The copies, nodes and arcs of a tile.
        n_groups: Of copies. Each group has programs and counters of its own.
        seconds: An estimate for one sweep.
    """

    tiles: Tensor
    places: Tensor
    arcs: Tensor
    ends: Tensor
    is_backward: Tensor
    is_forest: Tensor
    is_node: Tensor | None
    dilution: Tensor
    most_dilution: float
    has_cycles: bool
    n_graphs: int
    n_fronts: int
    shape: tuple[int, int, int]
    n_groups: int
    n_programs: int
    n_warps: int
    seconds: float


def plan_for(graphs: tuple[Graph, ...], unary: Tensor, sides: int, is_potts: bool) -> Plan:
    size, n, k = unary.shape
    plan = _plan(graphs, n, k, sides * size // len(graphs), is_potts, unary.device)
    keep_for_replay(unary, plan)
    return plan


@lru_cache(maxsize=64)
@torch.inference_mode(False)
def _plan(
    graphs: tuple[Graph, ...], n: int, k: int, n_copies: int, is_potts: bool, device: torch.device
) -> Plan:
    fronts, K = wavefronts_of(graphs), power_of_two(max(k, 4))
    chains, widths = np.diff(fronts.places[:, 2:5]).max(axis=1), np.diff(fronts.start)
    D, seconds = _arcs_at_a_time(fronts, chains, n_copies * K, K, _POTTS_TERMS if is_potts else k)
    # The width of the wavefront that a typical node is in.
    typical = int(widths @ widths) // max(len(chains), 1)
    if device.type == "cpu":
        lanes = min(power_of_two(typical * n_copies), _INTERPRETED_LANES)
    else:
        wanted = min(typical * n_copies // _TILES, _ENTRIES // (D * K))
        wanted = min(max(wanted, typical // _TILES_PER_GROUP), _MOST_ENTRIES // (D * K))
        lanes = power_of_two(wanted)
    N = min(lanes, power_of_two(typical))
    n_groups, counts = -(-n_copies * N // lanes), -(-widths // N)
    n_warps = min(max(lanes * D * K // _PER_WARP, 1), 16)
    per_group = min(
        _AHEAD * counts.max(initial=0), counts.sum(), _MOST_WARPS // n_warps // n_groups
    )

    is_forest = np.array([graph._adjacency.is_forest for graph in graphs])
    is_node = np.arange(n) < np.array([[graph.n_nodes] for graph in graphs])
    dilution = _dilution(fronts.places[:, 0], chains, is_forest)
    arrays = _tiles(fronts.start, counts, N), fronts.places, fronts.arcs, *fronts[3:], is_forest

    def moved(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(device, non_blocking=True)

    return Plan._make(
        [
            *map(moved, arrays),
            None if is_node.all() else moved(is_node),
            moved(dilution),
            float(dilution.max()),
            not is_forest.all(),
            len(graphs),
            len(widths),
            (lanes // N, N, D),
            n_groups,
            n_groups * max(int(per_group), 1),
            n_warps,
            seconds,
        ]
    )


def _arcs_at_a_time(
    fronts: Wavefronts, chains: Ints, entries: int, K: int, terms: int
) -> tuple[int, float]:
    """Many leave lanes idle, and few make a wavefront wait for its hub. Also returns the time."""
    options = 2 ** np.arange(max(_MOST_ENTRIES // K, 1).bit_length())[:, None]
    hubs, nodes = np.maximum.reduceat(chains, fronts.start[:-1]), np.bincount(chains, minlength=1)
    degrees = np.flatnonzero(nodes)
    rounds = np.ceil(hubs / options).sum(axis=1)
    slots = (np.ceil(degrees / options).clip(min=1) * options) @ nodes[degrees]
    seconds = rounds * (_ROUND + terms * _TERM_IN_TURN) + slots * (entries * terms * _TERM)
    return int(options[seconds.argmin(), 0]), len(hubs) * _HAND_OVER + float(seconds.min())


def _tiles(start: Ints, counts: Ints, N: int) -> Ints:
    front, first = np.arange(len(counts)).repeat(counts), ranges(start[:-1], counts, N)
    sizes, around = np.minimum(start[front + 1] - first, N), np.concatenate([[0], counts, [0]])
    return np.stack([first, sizes, front, around[front], around[front + 2]], 1, dtype=np.int32)


def _dilution(graph: Ints, chains: Ints, is_forest: np.ndarray) -> Floats:
    meets = chains > 1
    total, count = (np.bincount(graph[meets], own, len(is_forest)) for own in (chains[meets], None))
    return np.where(is_forest, 1.0, total / count.clip(min=1))
