"""Graphs, problems, reparametrisations, results and their certificates."""
