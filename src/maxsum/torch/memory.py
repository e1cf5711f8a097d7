"""Each example's φ, kept from one epoch to the next."""

import zlib
from typing import Any

import numpy as np
import torch

from maxsum.core.arrays import Floats, split_at
from maxsum.core.errors import InputError
from maxsum.core.graph import Graph
from maxsum.learning.learners.margin_loss import Targets

Id = int | str


def read_ids(ids: Any, size: int) -> list[Id]:
    listed = ids.tolist() if isinstance(ids, torch.Tensor | np.ndarray) else ids
    if not isinstance(listed, list | tuple | range) or len(listed) != size:
        raise InputError(f"ids must list one id for each of the {size} examples, not {ids!r:.60}")
    plain = [one.item() if isinstance(one, np.generic) else one for one in listed]
    for i, one in enumerate(plain):
        if not isinstance(one, Id):
            raise InputError(f"ids[{i}] must be an integer or a string, not {one!r:.60}")
    return plain


class Memory:
    """Any φ gives a true bound, so a stale one costs only sweeps. One from another graph is worse
    than none, so each is kept with a checksum of its edges."""

    def __init__(self) -> None:
        self._kept: dict[Id, tuple[int, Floats]] = {}

    def recall(self, ids: list[Id], graphs: list[Graph], targets: Targets) -> None:
        for one, graph, phi in zip(ids, graphs, _parts(targets), strict=True):
            if one in self._kept:
                checksum, kept = self._kept[one]
                if len(kept) == len(phi) and checksum == _checksum(graph):
                    phi[:] = kept

    def keep(self, ids: list[Id], graphs: list[Graph], targets: Targets) -> None:
        for one, graph, phi in zip(ids, graphs, _parts(targets), strict=True):
            # A forest has no φ to keep, and an overflow must not outlive its batch.
            if len(phi) and np.isfinite(phi).all():
                self._kept[one] = _checksum(graph), phi.copy()

    def state(self) -> dict[Id, tuple[int, torch.Tensor]]:
        """In the types that `torch.load` accepts by default."""
        return {one: (mark, torch.from_numpy(phi)) for one, (mark, phi) in self._kept.items()}

    def restore(self, state: dict[Id, tuple[int, torch.Tensor]]) -> None:
        self._kept = {one: (mark, phi.cpu().numpy().copy()) for one, (mark, phi) in state.items()}


def _parts(targets: Targets) -> list[Floats]:
    return split_at(targets.phi, targets.phi_start)


def _checksum(graph: Graph) -> int:
    return zlib.crc32(graph.edges.tobytes())
