"""WCSP files: whole costs to minimise, in tables that list their exceptions to a default."""

import numpy as np

from maxsum.core.arrays import Floats, Ints, first_true
from maxsum.core.errors import InputError
from maxsum.core.factors import Factors
from maxsum.core.inputs.terms import LARGEST_SCORE
from maxsum.core.kernels.jit import kernel
from maxsum.core.origin import Origin
from maxsum.formats.costs import Bound, Listing, exact, read_costs
from maxsum.formats.scopes import check_domains, read_scopes
from maxsum.formats.tokens import Tokens

_HEADER = 5


def read_wcsp(tokens: Tokens) -> tuple[Factors, Origin]:
    n = tokens.integer(1, "the problem's name, then the number of variables")
    tokens.integer(2, "the largest domain size")
    n_functions = tokens.integer(3, "the number of cost functions")
    if tokens.integer(4, "the upper bound, a whole number") > LARGEST_SCORE:
        raise tokens.expected(4, f"an upper bound of at most {LARGEST_SCORE}")
    if (v := first_true(tokens.values[_HEADER:][: min(n, len(tokens))] < 0)) is not None:
        cause = "interval variables (negative domain sizes) are not supported"
        raise tokens.error(_HEADER + v, cause)
    counts = tokens.integers(_HEADER, n, f"{n:,} domain sizes of at least 1", least=1)
    check_domains(tokens, _HEADER, counts)

    heads = np.empty(min(n_functions, len(tokens)) + 1, np.int64)
    if (function := _find_functions(tokens.values, _HEADER + n, heads)) < n_functions:
        raise _fault(tokens, heads[: function + 1])
    heads, end = heads[:-1], heads[-1]
    # A negative arity offers the table for reuse, and a negative length takes one up.
    signed_arity = tokens.values[heads].astype(np.int64)
    arity = np.abs(signed_arity)
    defaults = heads + arity + 1
    length = tokens.values[defaults + 1].astype(np.int64)
    scopes = read_scopes(tokens, counts, heads + 1, arity, "function {}".format)
    owner = (length >= 0).nonzero()[0]
    table = (length >= 0).cumsum() - 1
    if len(owner) < n_functions:
        shared = (signed_arity < 0).nonzero()[0]
        for user in shared[length[shared] < 0]:
            table[user] = table[shared[-length[user] - 1]]
        table[length < 0] = table[shared[-length[length < 0] - 1]]
    listing = Listing(owner, defaults[owner], defaults[owner] + 2, length[owner])
    bound = Bound(exact(tokens.text(4)), 1, is_whole=True)
    found = read_costs(tokens, scopes, table, listing, bound)
    if end < len(tokens):
        what = f"the end of the file after the header's {n_functions} functions"
        raise tokens.expected(end, what)
    return found


@kernel
def _find_functions(values: Floats, at: int, heads: Ints) -> int:
    """Note where each function starts, and where the last ends. Returns how many are sound."""
    size, n_shared = len(values), 0
    for function in range(len(heads)):
        heads[function] = at
        if at >= size or not abs(values[at]) < size - at - 2 or values[at] % 1:
            return function
        arity = int(abs(values[at]))
        length, room = values[at + arity + 2], size - at - arity - 3
        if not -n_shared <= length <= room // (arity + 1) or length % 1:
            return function
        n_shared += values[at] < 0
        at += arity + 3 + max(int(length), 0) * (arity + 1)
    return len(heads)


def _fault(tokens: Tokens, heads: Ints) -> InputError:
    """What is wrong with the last of the functions that start at these places."""
    at, function, n_shared = int(heads[-1]), len(heads) - 1, (tokens.values[heads[:-1]] < 0).sum()
    name = f"function {function}"
    if function:
        name += f" (or more tuples of function {function - 1})"
    arity = abs(tokens.integer(at, f"the arity of {name}", least=-len(tokens)))
    tokens.integers(at + 1, arity, f"a variable in the scope of {name}")
    name, place = f"function {function}", at + arity + 2
    if place < len(tokens) and tokens.values[place - 1] == -1 and place in tokens.words:
        kind = f"{name} is the global or arithmetic cost function {tokens.text(place)!r}"
        return tokens.error(place, f"{kind}, which is not supported: only tables are")
    length = tokens.integer(place, f"the number of tuples of {name}", least=-(2**53))
    if length < 0:
        cause = f"{name} reuses shared table {-length}, but {n_shared} are defined before it"
        return tokens.error(place, cause)
    found = (len(tokens) - place - 1) // (arity + 1)
    return tokens.error(place, f"the file ends when {name} has {found:,} of its {length:,} tuples")
