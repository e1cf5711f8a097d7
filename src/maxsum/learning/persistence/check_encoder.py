"""Checks on an encoder and its keys that come from a file, and not from training."""

import numpy as np

from maxsum.core.arrays import Flags, Ints
from maxsum.learning.features.encoder import Encoder
from maxsum.learning.features.keys import INTERCEPT
from maxsum.learning.features.matrices import Columns
from maxsum.learning.features.names import Discrete, Named
from maxsum.learning.features.window import _FLAGS, _TOKEN_BITS, Window

_MOST_NODES, _MOST_COLUMNS = 2**31 - 1, 2**63 - 1


def check_keys(encoder: Encoder | None, keys: Ints, has_intercept: bool) -> None:
    """Raises `ValueError` unless the keys are distinct, and the encoder could have made them."""
    ordered = np.sort(keys)
    features = ordered[ordered != INTERCEPT] if has_intercept else ordered
    if (ordered[1:] == ordered[:-1]).any() or (features < 0).any():
        raise ValueError("a feature's key is negative or repeated")
    if not _are_known(encoder, features).all():
        raise ValueError("it has weights for a feature that it does not describe")


def _are_known(encoder: Encoder | None, keys: Ints) -> Flags:
    if isinstance(encoder, Columns):
        _check_columns(encoder.columns, encoder.width)
        if encoder.width > _MOST_COLUMNS:
            raise ValueError("it has more columns than a matrix can")
        return keys < encoder.width
    if isinstance(encoder, Named):
        _check_columns(encoder._columns)
        return keys < len(encoder._numbering.names)
    if isinstance(encoder, Discrete):
        n = encoder.n_nodes
        if n is not None and not (type(n) is int and 0 <= n <= _MOST_NODES):
            raise ValueError(f"it has tables for {n!r:.60} nodes")
        nodes, inputs = np.divmod(keys, 1 << 32)
        return (nodes < (1 if n is None else n)) & (inputs < len(encoder.inputs))
    if isinstance(encoder, Window):
        _check_columns(encoder._names, encoder.n_columns)
        return _are_windows(encoder, keys)
    return np.zeros(len(keys), dtype=bool)


def _are_windows(encoder: Window, keys: Ints) -> Flags:
    """`keys` ascend, so those of each template lie together."""
    templates, packed = np.divmod(keys, 1 << _TOKEN_BITS)
    is_known = templates < len(encoder._templates) + len(_FLAGS)
    for t, (stream, _, length) in enumerate(encoder._templates.tolist()):
        own, bits = slice(*templates.searchsorted([t, t + 1])), _TOKEN_BITS // length
        for j in range(length):
            tokens = (packed[own] >> bits * j) % (1 << bits)
            is_known[own] &= tokens < len(encoder._numberings[stream].names)
    return is_known


def _check_columns(names: object, count: int | None = None) -> None:
    if names is None:
        return
    if not isinstance(names, list) or count not in (None, len(names)):
        raise ValueError("its column names do not match its columns")
    hash(tuple(names))  # a TypeError for what cannot name a column
