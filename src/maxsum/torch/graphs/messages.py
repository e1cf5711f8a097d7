"""Sum-product messages across many edges at once, in plain PyTorch and in the log domain.

`sent` is (rows, arcs, k), in units of the temperature, and `beta` is (rows, arcs, 1).
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from maxsum.core.distances import Penalty, reach_of
from maxsum.torch.graphs.wavefronts import Arcs
from maxsum.torch.semiring import FORBIDDEN, soft_max

# Up to this reach, adding up the nearer labels one by one beats cumulative sums.
_WIDEST_WINDOW = 8


class EdgeScores:
    """`values` is (rows or 1, edges or 1), and then (k, k) unless it weighs a `penalty`."""

    def __init__(self, values: Tensor, penalty: Penalty | None, k: int) -> None:
        self.values, self.penalty = values, penalty
        if penalty is not None:
            self._profile = torch.from_numpy(penalty.profile).to(values)
            self._labels = torch.arange(k, device=values.device)

    def _at(self, side: Arcs) -> Tensor:
        return self.values if self.values.shape[1] == 1 else self.values[:, side.edges]

    def tables(self, side: Arcs) -> Tensor:
        """With the label here first, and the neighbour's last."""
        if self.penalty is not None:
            return (
                -self._at(side)[..., None, None]
                * self._profile[(self._labels[:, None] - self._labels).abs()]
            )
        if side.n_first in (0, len(side.arcs)):
            return self._at(side) if side.n_first else self._at(side).mT
        tables = self._at(side).expand(-1, len(side.arcs), -1, -1)
        return torch.cat([tables[:, : side.n_first], tables[:, side.n_first :].mT], 1)

    def terms(self, side: Arcs, sent: Tensor, beta: Tensor) -> tuple[Tensor, Tensor | None]:
        """(rows, arcs, terms, k), whose soft maximum is the message. A penalty also gives the mean
        of its profile in each."""
        if self.penalty is None:
            return (self.tables(side) * beta[..., None] + sent[:, :, None]).mT, None
        return self._by_distance(sent, self._at(side)[..., None] * beta)

    @staticmethod
    def gradient(side: Arcs, terms: Tensor, distances: Tensor | None, own: Tensor) -> Tensor:
        """In each edge's values, given what the arc's `own` node sends."""
        shares = (terms + own[:, :, None]).flatten(2).softmax(2).reshape(terms.shape)
        if distances is not None:
            return -(shares * distances).sum((2, 3))
        return torch.cat([shares[:, : side.n_first].mT, shares[:, side.n_first :]], 1)

    def _by_distance(self, sent: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        """The message in a few terms, (rows, arcs, terms, k), with the mean penalty of each: the
        labels out of reach on either side, and then the nearer ones."""
        assert self.penalty is not None
        k, reach = sent.shape[2], max(reach_of(self.penalty), 1)
        both = torch.stack([sent, sent.flip(2)])
        far = _shifted(both.logcumsumexp(3), reach) - weight * self._profile[-1]
        terms, distances = [far], [self._profile[-1].expand_as(far)]
        if self.penalty.power == 1 and reach > _WIDEST_WINDOW:
            # With each label also weighed by its number, the ratio is the mean label.
            near, moment = _window(
                torch.stack([both, both + (self._labels + 1).to(both).log()]), weight, reach - 1
            )
            terms.append(_shifted(near, 1) - weight)
            distances.append(self._labels + 1 - _shifted(moment - near, 1).exp())
        else:
            for distance in range(1, min(reach, k)):
                terms.append(_shifted(both, distance) - weight * self._profile[distance])
                distances.append(self._profile[distance].expand_as(far))

        def joined(parts: list[Tensor], middle: Tensor) -> Tensor:
            below, above = torch.stack(parts, 3)
            return torch.cat([below, above.flip(3), middle[:, :, None]], 2)

        return joined(terms, sent), joined(distances, torch.zeros_like(sent))

    def at_labels(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For the labels at the ends of every edge: the place of its entry among the `values`,
        that entry's factor in the score, and the score."""
        place = (
            torch.arange(self.values.shape[:2].numel(), device=first.device)
            .reshape(self.values.shape[:2])
            .expand_as(first)
        )
        if self.penalty is None:
            k = self.values.shape[2]
            place, factor = (place * k + first) * k + second, self.values.new_ones(())
        else:
            factor = -self._profile[(first - second).abs()]
        return place, factor, factor * self.values.flatten()[place]


def _shifted(values: Tensor, by: int) -> Tensor:
    return pad(values, (by, 0), value=FORBIDDEN)[..., : values.shape[-1]]


def _window(values: Tensor, weight: Tensor, width: int) -> Tensor:
    """log Σ exp(values[b − d] − weight × d), over d below `width`, in O(k): each window is the
    start of one block of that width, and the end of the block before."""
    k = values.shape[-1]
    blocks = torch.unflatten(pad(values, (0, -k % width), value=FORBIDDEN), -1, (-1, width))
    ramp = weight[..., None] * torch.arange(width, device=values.device)
    starts = (blocks + ramp).logcumsumexp(-1) - ramp
    ends = (blocks + ramp).flip(-1).logcumsumexp(-1).flip(-1)
    after = (
        pad(ends[..., :-1, 1:], (0, 1, 1, 0), value=FORBIDDEN) - ramp - weight[..., None] * width
    )
    return soft_max(torch.stack([starts, after]), 0).flatten(-2)[..., :k]
