"""Factors over any number of nodes, which a problem keeps beside its pairwise layout."""
