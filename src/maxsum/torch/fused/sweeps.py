"""One sweep over any graph in one launch: the updates of `sum_product_sweep`, or of `trws_sweep`.

A *tile* is some nodes of one wavefront, in some copies of the graph. Programs take tiles in the
sweep's order from a counter. Each loads what it can, waits until the wavefront before is done, and
then pulls and pushes. It waits only for tiles that running programs have already taken, so no order
of scheduling can deadlock it. Each number has one writer, so the result never depends on timing.

Arrays are (lanes, arcs, labels). A lane is one node of one *row*, which is one side of an example.
"""

import triton
import triton.language as tl

from maxsum.torch.fused.faults import WIDE
from maxsum.torch.fused.messages import TABLE, message, pair_scores
from maxsum.torch.fused.semiring import FORBIDDEN, or_zero, shares

# Each counter has a sector of the cache to itself, so that waiting for one does not slow the next.
SPACING = tl.constexpr(4)


@triton.jit(
    do_not_specialize=[
        *("size", "n", "m", "n_graphs", "n_copies", "by_example", "by_edge"),
        *("n_tiles", "n_fronts", "turn", "is_last"),
    ]
)
def sweep(
    Nodes: tl.tensor,
    Edges: tl.tensor,
    Flags: tl.tensor,
    Real: tl.tensor,
    Degrees: tl.tensor,
    Tiles: tl.tensor,
    Places: tl.tensor,
    Arcs: tl.tensor,
    Counts: tl.tensor,
    Counters: tl.tensor,
    Phi: tl.tensor,
    Temperatures: tl.tensor,
    Pulled: tl.tensor,
    Terms: tl.tensor,
    AtEdges: tl.tensor,
    Labels: tl.tensor,
    size: tl.tensor,
    n: tl.int64,
    m: tl.int64,
    n_graphs: tl.tensor,
    n_copies: tl.tensor,
    by_example: tl.int64,
    by_edge: tl.int64,
    limit: tl.float64,
    n_tiles: tl.tensor,
    n_fronts: tl.tensor,
    turn: tl.int64,
    is_last: tl.tensor,
    KIND: tl.constexpr,
    k: tl.constexpr,
    WIDTH: tl.constexpr,
    K: tl.constexpr,
    COPIES: tl.constexpr,
    N: tl.constexpr,
    D: tl.constexpr,
) -> None:
    """Even turns go forward. A tile has N nodes in COPIES copies, and takes D arcs at a time.
    Under a mask, `Degrees` has each node's real arcs to later nodes, and to earlier ones.
    Given `Counts`, each example has so many places of its own. `by_example` and `by_edge` are the
    strides among the tables or weights in `Edges`, and are 0 where those are shared.

    With `Temperatures`, the last sweep leaves each node's term of the bound in `Terms`, and its
    marginals in `Nodes`. It leaves φ as the edges' marginals need it, so what it pulls goes to
    `Pulled`, if anywhere. `AtEdges` gets each table's soft maximum, or each weight's gradient.

    With `Labels`, each sweep labels the nodes beside those behind it. `Terms` then has two numbers
    for a node: its part of the bound, and its part of that labelling's score.
    """
    n_groups = (n_copies + COPIES - 1) // COPIES
    group, is_forward = tl.program_id(0) % n_groups, turn % 2 == 0
    if Counts is not None:
        n_tiles, Places = tl.load(Counts + group % size), Places + group % size * n * 6
    # A group counts its tickets, and then each wavefront's finished tiles, with a spare counter at
    # either end. They run on from sweep to sweep, in which each program draws one ticket too many.
    Tickets = Counters + group.to(tl.int64) * (n_fronts + 3) * SPACING
    spent = turn * (n_tiles + tl.num_programs(0) // n_groups)
    lane = tl.arange(0, COPIES * N)[:, None, None]
    # With two labels to a thread, singles lie as doubles do, and need no shuffling to meet them.
    b = tl.max_contiguous(tl.arange(0, K), 2)[None, None, :]
    copy, is_wide = group * COPIES + lane // N, tl.load(Flags + WIDE) != 0
    ticket = tl.atomic_add(Tickets, 1, sem="relaxed") - spent
    while ticket < n_tiles:
        # The columns of a tile are described in `Plan`, and those of a place in `Wavefronts`.
        Tile = Tiles + 5 * tl.where(is_forward, ticket, n_tiles - 1 - ticket)
        Done = Tickets + (tl.load(Tile + 2) + 2).to(tl.int64) * SPACING
        is_node = (copy < n_copies) & (lane % N < tl.load(Tile + 1))
        Place = Places + 6 * (tl.load(Tile).to(tl.int64) + lane % N)
        row = copy * n_graphs + tl.load(Place, is_node, 0)
        example, v = row % size, tl.load(Place + 1, is_node, 0)
        split, is_forest = tl.load(Place + 3, is_node, 0), tl.load(Place + 5, is_node, 0) != 0
        first, last = tl.load(Place + 2, is_node, 0), tl.load(Place + 4, is_node, 0)
        is_real, at = is_node, row * n + v
        n_earlier, n_later = split - first, last - split
        if Degrees is not None:
            is_real = tl.load(Real + example * n + v, is_node, 0) != 0
            n_later = tl.load(Degrees + 2 * (example * n + v), is_node, 0)
            n_earlier = tl.load(Degrees + 2 * (example * n + v) + 1, is_node, 0)
        chains = tl.where(is_forest, 1, tl.maximum(tl.maximum(n_earlier, n_later), 1))
        graph, part = (Arcs, Real + example * n, is_real), 1 / chains.to(tl.float64)
        behind = tl.where(is_forward, first, split), tl.where(is_forward, split, last)
        ahead = tl.where(is_forward, split, first), tl.where(is_forward, last, split)
        Own, is_label = Phi + row * m * (2 * WIDTH), b < WIDTH

        # The belief less the φ ahead, which no other node changes in this sweep. The first D of
        # those arcs stay in registers until the push.
        arc, _, has_edge = _arcs(graph, ahead, 0, Degrees, D)
        Pushed, is_pushed = Own + arc * WIDTH + b, has_edge & is_label
        old = tl.load(Pushed, is_pushed, 0.0)
        belief = tl.load(Nodes + at * WIDTH + b, is_real & is_label, FORBIDDEN)
        scores, belief = belief, belief - _total(old)
        done, most_ahead = D, tl.max(ahead[1] - ahead[0])
        while done < most_ahead:
            arc, _, has_edge = _arcs(graph, ahead, done, Degrees, D)
            belief -= _total(tl.load(Own + arc * WIDTH + b, has_edge & is_label, 0.0))
            done += D
        choices = belief
        temperature = None if Temperatures is None else tl.load(Temperatures + example)
        done, most_behind = 0, tl.max(behind[1] - behind[0])
        Before = Done + tl.where(is_forward, -SPACING, SPACING)
        due = (turn + 1) * tl.load(Tile + tl.where(is_forward, 3, 4))
        tl.debug_barrier()

        # Pull. Some tile of each wavefront waits, so none is done before the one behind it.
        while done < most_behind:
            arc, neighbour, has_edge = _arcs(graph, behind, done, Degrees, D)
            place = example * by_example + arc // 2 * by_edge
            if KIND == TABLE:
                edge = Edges + (2 * place + (arc + 1) % 2) * (k * WIDTH), has_edge
            else:
                edge = tl.load(Edges + place, has_edge, 0.0), tl.full([], limit, tl.float64)
            if done == 0:
                _wait(Before, due)
            if Labels is not None:
                there = tl.load(Labels + row * n + neighbour, has_edge, 0)
            Sent, Here = Own + (arc ^ 1) * WIDTH, Own + arc * WIDTH + b
            found, means = message(Sent, has_edge, edge, b, temperature, is_wide, KIND, k, WIDTH)
            found, is_pulled = tl.where(has_edge & (b < k), found, 0.0), has_edge & is_label
            if Labels is not None:
                tl.store(Here, -found, is_pulled)
                beside = pair_scores(edge, there, b, KIND, WIDTH).to(tl.float64)
                beside = _total(tl.where(has_edge, beside, 0.0))
                scores, choices = scores + beside, choices + beside
            elif is_last:
                own = tl.load(Here, is_pulled, FORBIDDEN)
                mu, top = shares(own + found, 2, temperature, temperature.dtype)
                if KIND != TABLE:
                    top = tl.sum(tl.where(mu > 0, mu * means, 0.0), 2, keep_dims=True)
                tl.store(AtEdges + row * m + arc // 2, top, has_edge)
                if Pulled is not None:
                    tl.store(Pulled + (row * m * 2 + arc) * WIDTH + b, -found, is_pulled)
            else:
                tl.store(Here, -found, is_pulled)
            belief, done = belief + _total(found), done + D

        # Push each chain's share, and let the next wavefront go.
        peak = tl.max(belief, 2, keep_dims=True)
        share = (belief - or_zero(peak)) * part
        tl.store(Pushed, _pushed(old, share), is_pushed)
        done = D
        while done < most_ahead:
            arc, _, has_edge = _arcs(graph, ahead, done, Degrees, D)
            more = tl.load(Own + arc * WIDTH + b, has_edge & is_label, 0.0)
            tl.debug_barrier()
            tl.store(Own + arc * WIDTH + b, _pushed(more, share), has_edge & is_label)
            done += D
        if Labels is not None:
            label = tl.argmax(choices, 2, keep_dims=True)
            tl.store(Labels + at, label, is_real)
        tl.debug_barrier()
        tl.atomic_add(Done, 1, sem="release")

        # Nothing waits for these.
        if Labels is not None:
            gain = tl.sum(tl.where(b == label, scores, 0.0), 2, keep_dims=True)
            tl.store(Terms + 2 * at, peak, is_real)
            tl.store(Terms + 2 * at + 1, gain, is_real)
        elif is_last:
            n_ahead = tl.where(is_forward, n_later, n_earlier)
            marginals, kept = shares(share, 2, temperature, temperature.dtype)
            tl.store(Terms + at, peak + (chains - n_ahead) * or_zero(kept), is_real)
            tl.store(Nodes + at * WIDTH + b, marginals, is_real & is_label)
        ticket = tl.atomic_add(Tickets, 1, sem="relaxed") - spent


@triton.jit
def _arcs(
    graph: tl.tuple, span: tl.tuple, done: tl.tensor, Degrees: tl.tensor, D: tl.constexpr
) -> tl.tensor:
    """The next D arcs of each lane's span, their neighbours, and whether both ends are real."""
    Arcs, Real, is_real = graph
    place = span[0] + done + tl.arange(0, D)[None, :, None]
    Arc, exists = Arcs + 2 * place.to(tl.int64), place < span[1]
    arc, neighbour = tl.load(Arc, exists, 0), tl.load(Arc + 1, exists, 0)
    if Degrees is not None:
        exists &= is_real & (tl.load(Real + neighbour, exists, 0) != 0)
    return arc.to(tl.int64), neighbour, exists


@triton.jit
def _total(by_arc: tl.tensor) -> tl.tensor:
    return tl.sum(by_arc, 1, keep_dims=True)


@triton.jit
def _pushed(phi: tl.tensor, share: tl.tensor) -> tl.tensor:
    """A dead label is sent as -inf, so that the neighbour need not look it up."""
    return tl.where(share > FORBIDDEN, phi + share, FORBIDDEN)


@triton.jit
def _wait(Counter: tl.tensor, count: tl.tensor) -> None:
    """Acquiring empties the cache that other programs are using, so the long wait does not."""
    seen = tl.atomic_add(Counter, 0, sem="relaxed")
    while seen < count:
        seen = tl.atomic_add(Counter, 0, sem="relaxed")
    # This loop never turns. Without it the result is unused, and the compiler drops the acquire.
    seen = tl.atomic_add(Counter, 0, sem="acquire")
    while seen < count:
        seen = tl.atomic_add(Counter, 0, sem="acquire")
    tl.debug_barrier()
