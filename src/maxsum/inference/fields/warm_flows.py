"""Messages read as flows, from which a minimum cut has far less left to do.

A flow is positive from an edge's first node to its second. With whole scores it is rounded, so
that each path still carries a whole unit at the least.
"""

from typing import Any, NamedTuple

import numpy as np

from maxsum.core.arrays import Flags, Floats, Ints
from maxsum.core.fields import Field, weight_of
from maxsum.core.kernels.jit import kernel


class Received(NamedTuple):
    messages: Any  # (m, padded k)
    at_second: Flags  # (m,) which end of the edge a message is for


def layer_flows(field: Field, received: Received, is_whole: bool) -> Floats:
    """For each edge, the flow in each layer of `cut_field`."""
    flows = (
        np.diff(received.messages[:, : field.k]) * np.where(received.at_second, 1.0, -1.0)[:, None]
    )
    return np.rint(flows) if is_whole else flows


@kernel
def move_flows(
    field: Field, received: Received, is_whole: bool, labels: Ints, alpha: int, out: Floats
) -> None:
    """For each edge, the flow in the expansion of α."""
    ends = field.graph.ends
    for e in range(len(out)):
        a, b, message = labels[ends[2 * e]], labels[ends[2 * e + 1]], received.messages[e]
        sign, own = (1.0, b) if received.at_second[e] else (-1.0, a)
        # A move gives each end half of the penalty that both could save.
        flow = (
            message[alpha]
            - message[own]
            - weight_of(field, e) * field.penalty.profile[abs(a - b)] / 2
        )
        out[e] = sign * (np.rint(flow) if is_whole else flow)
