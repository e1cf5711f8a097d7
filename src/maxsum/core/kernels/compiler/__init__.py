"""From a kernel's Python to machine code. Only a miss in the cache imports this, and so Numba.

Numba infers the types and lowers each function to LLVM. The rest of its pipeline is replaced,
because it optimises and emits every function on its own, and then again inside each caller.
"""
