"""Constraints as JSON, for model files and checkpoints."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import fields
from typing import Any

import numpy as np

from maxsum.core.errors import InputError
from maxsum.core.factors.statements import KINDS

# These are left out unless they are set, since stored checkpoints hold a checksum of the JSON.
_OPTIONAL = "except_label", "name"


def to_json(value: Any) -> Any:
    """Tuples, sets and mappings are tagged, since labels and states must come back as they were."""
    if np.ma.is_masked(value):
        value = value.astype(float).filled(-np.inf)
    value = np.asarray(value).tolist() if hasattr(value, "__array__") else value
    if value is None or isinstance(value, str | int | float):
        return value
    if type(value) in KINDS.values():
        given = {own.name: to_json(getattr(value, own.name)) for own in fields(value)}
        unset = [name for name in _OPTIONAL if given.get(name) is None]
        return {type(value).__name__: {name: given[name] for name in given if name not in unset}}
    if isinstance(value, Mapping):
        return {"mapping": [[to_json(key), to_json(item)] for key, item in value.items()]}
    if not isinstance(value, Iterable):
        raise InputError(f"a constraint that holds a {type(value).__name__} cannot be stored")
    items = [*map(to_json, value)]
    if isinstance(value, Set):
        return {"set": sorted(items, key=repr)}
    return {"tuple": items} if isinstance(value, tuple) else items


def from_json(value: Any) -> Any:
    if not isinstance(value, dict):
        return [*map(from_json, value)] if isinstance(value, list) else value
    ((tag, content),) = value.items()
    if tag in KINDS:
        return KINDS[tag](**{name: from_json(item) for name, item in dict(content).items()})
    return {"mapping": dict, "set": frozenset, "tuple": tuple}[tag](from_json(content))
