"""The proof format, and its checker: plain NumPy that shares nothing with the solvers."""
