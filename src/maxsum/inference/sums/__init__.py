"""Sums over labellings: log Z with bounds, marginals and samples."""
