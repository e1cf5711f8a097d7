"""The LP relaxation over the local polytope, its dual, and rounding."""
