"""Edges and scores as users give them, checked and turned into arrays."""
