"""Changes that random bytes seldom make: to whole tokens, and behind a zip file's checksums."""

import io
import json
import random
import re
import zipfile
from contextlib import suppress

import atheris
import numpy as np

_INTEGERS = [0, 1, 2, 3, -1, -2, -3, 33, 2**31 - 1, 2**32, 2**54, 2**62, -(2**63)]
_FLOATS = [0.0, -1.0, 0.5, 1e-320, 1e-99, 1e99, 1e308, -1e308, np.inf, np.nan]
_WORDS = ["", "potts", "symmetric", "unknown", "complete", "bio", "named", "discrete", "columns"]
_VALUES = [*_INTEGERS, *_FLOATS, *_WORDS, 10**400, "\ud800\n", None, True, False, [], [[]], {}]
_TOKENS = rb"""0 1 2 3 4 -1 -2 -0 0.5 70 300 inf -inf nan NaN 1e18 1e19 1e250 -1e250 1e308 1e999
1e-999 0e99999999999999999999 1e-99999999999999999999 9007199254740993 [ ] { } [] # _ \\ \\ud800
null true MPE -BEGIN- mustbe scope defaultcost costs type -DOCSTART- word label ^ $""".split()


def mutate_text(data, most_bytes, seed):
    rng, parts = random.Random(seed), re.split(rb'([\s,:;"<>]+)', data)
    if rng.random() < 0.5:
        return atheris.Mutate(data, most_bytes)
    for _ in range(rng.choice([1, 1, 2, 4])):
        place, choice = rng.randrange(0, len(parts), 2), rng.random()
        if choice < 0.5:
            parts[place] = rng.choice(_TOKENS)
        elif choice < 0.8:
            parts[place] = rng.choice(parts[::2])
        else:
            parts[place] += b"".join(parts[place + 1 : place + rng.randrange(2, 20)])
    return b"".join(parts)[:most_bytes]


def mutate_archive(data, most_bytes, seed):
    rng = random.Random(seed)
    # An archive that earlier changes have broken can only have its bytes changed again.
    with suppress(Exception):
        if rng.random() < 0.9:
            return _mutate_members(data, rng)[:most_bytes]
    return atheris.Mutate(data, most_bytes)


def _mutate_members(data, rng):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    names = list(members)
    for _ in range(rng.choice([1, 1, 2, 3])):
        name = names[0] if rng.random() < 0.6 else rng.choice(names)
        if rng.random() < 0.05:
            members[name] = atheris.Mutate(members[name], len(members[name]) + 50)
        elif name.endswith(".json"):
            members[name] = json.dumps(_mutate_tree(json.loads(members[name]), rng))
        elif name.endswith(".npy"):
            members[name] = _as_npy(_mutate_array(np.load(io.BytesIO(members[name])), rng))
        else:
            members[name] = _mutate_array(np.frombuffer(members[name]), rng).tobytes()
    if rng.random() < 0.02:
        del members[rng.choice(names)]
    if rng.random() < 0.05 and "weights.npy" in members:
        # A changed shape is only let in with as many weights as it needs.
        members["weights.npy"] = _as_npy(np.ones(rng.randrange(40)))
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return out.getvalue()


def _mutate_tree(tree, rng):
    # The options are many and flat, and would otherwise take most of the changes.
    part = tree.get("parametrisation", tree) if rng.random() < 0.5 else tree
    places = list(_places(part))
    holder, key = rng.choice(places)
    other_holder, other_key = rng.choice(list(_places(tree)))
    other, old = json.loads(json.dumps(other_holder[other_key])), holder[key]
    choice = rng.random()
    if choice < 0.1:
        del holder[key]
    elif choice < 0.2 and isinstance(holder, list):
        holder.insert(key, rng.choice([old, other]))
    elif choice < 0.3:
        holder[key] = other
    elif choice < 0.5 and isinstance(old, int):
        holder[key] = not old if isinstance(old, bool) else old + rng.choice([-1, 1])
    else:
        holder[key] = rng.choice(_VALUES)
    return tree


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value) if type(value) is list else 0)
    for key in keys:
        yield value, key
        yield from _places(value[key])


def _mutate_array(array, rng):
    if rng.random() < 0.3 or not len(array):
        return np.resize(array, rng.choice([0, rng.randrange(len(array) + 4)]))
    array = array.copy()
    values = _INTEGERS if array.dtype.kind == "i" else _FLOATS
    near = rng.choice(array) + rng.choice([-1, 0, 1, 7])
    array[rng.choice([rng.randrange(len(array))] * 4 + [slice(None)])] = rng.choice([*values, near])
    return array


def _as_npy(array):
    out = io.BytesIO()
    np.save(out, array)
    return out.getvalue()
