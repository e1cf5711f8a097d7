"""Three reasons to remove labels. Each function returns whether it removed any."""

import numpy as np

from maxsum.core.arrays import EPSILON, Ints, ranges
from maxsum.core.proofs.state import ProofState

# Sums of losses, which all have one sign, are out by less than this share.
_LESS = 1 - 1e-9


def drop_hopeless(state: ProofState, target: float) -> bool:
    """The labels and pairs with which the energy is at most the target."""
    energy, labels, entries = state.energy, state.edge_labels, state.entries
    losses, least = state.label_losses, (target - energy.total) / _LESS
    is_kept = losses > least
    elsewhere = losses[labels] - np.where(is_kept[labels], energy.slots, np.inf)
    elsewhere = elsewhere[entries.first] + elsewhere[entries.second]
    state.keep_entries(energy.entries + elsewhere > least)
    return state.remove_labels(np.flatnonzero(state.is_live & ~is_kept))


def count_labels(state: ProofState, groups: list[Ints]) -> bool:
    """In each group, a label that one node must take goes from the others. With as many labels as
    nodes, each must be taken; with fewer, no labelling is left."""
    if not groups:
        return False
    members, sizes = np.concatenate(groups), np.array([*map(len, groups)])
    counts = state.counts[members]
    labels = ranges(state.label_start[members], counts)
    group = np.arange(len(sizes)).repeat(sizes).repeat(counts)
    labels, group = labels[state.is_live[labels]], group[state.is_live[labels]]
    nodes = state.label_node[labels]
    keys = group * counts.max() + labels - state.label_start[nodes]
    keys, key, n_takers = np.unique(keys, return_inverse=True, return_counts=True)
    spare = (np.bincount(keys // counts.max(), minlength=len(sizes)) - sizes)[group]
    is_fixed = state.n_live[nodes] == 1
    is_lost = (np.bincount(key, is_fixed)[key] > is_fixed) | (spare < 0)
    needed = np.zeros(len(state.label_node), bool)
    needed[labels[(spare == 0) & (n_takers[key] == 1)]] = True
    is_lost |= np.bincount(state.label_node, needed)[nodes] > needed[labels]
    return state.remove_labels(labels[is_lost])


def drop_dominated(state: ProofState, rivals: Ints) -> bool:
    """The labels that their node's rival can replace at no loss, whatever the neighbours take.

    This reads the problem's own scores, so that ties are exact.
    """
    if not len(rivals := rivals[state.is_live[rivals]]):
        return False
    scores, unary, is_left = state.pair_scores, state.problem.layout.unary, state.is_left
    labels, rival = np.arange(len(unary)), np.full(len(state.counts), -1)
    rival[state.label_node[rivals]] = rivals
    rival[state.label_node[state.slot_label[state.slot_start[-1] :]]] = -1
    rival = rival[state.label_node]
    rival = np.where(state.is_live & (rival >= 0), rival, labels)
    shifts, leads = (rival - labels)[state.edge_labels], np.full(state.slot_start[-1], -np.inf)
    first, second, places = (own[is_left[state.entries.places]] for own in state.entries[1:])
    widths = state.counts[state.edges[state.slot_edge, 1]]
    for slots, steps in (first, shifts * widths), (second, shifts):
        swapped = places + steps[slots]
        lead = np.where(is_left[swapped], scores[places] - scores[swapped], np.inf)
        np.maximum.at(leads, slots, lead)
    tested = np.flatnonzero(rival != labels)
    leads = np.append(leads[shifts != 0], unary[tested] - unary[rival[tested]])
    owners = np.append(state.edge_labels[shifts != 0], tested)
    leads[leads == -np.inf] = 0.0
    total, size = np.bincount(owners, leads)[tested], np.bincount(owners, np.abs(leads))[tested]
    if not (size.max(initial=0, where=size < np.inf) < 2.0**53 and state.is_whole):
        total = total + (state.degree[tested] + 2) * EPSILON * size
    return state.remove_labels(tested[total <= 0])
