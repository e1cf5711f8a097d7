"""The solvers, and the questions about a problem that need one."""
