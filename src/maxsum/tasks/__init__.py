"""Clients of the library. No task has a solver or a learner of its own."""
