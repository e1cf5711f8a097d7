"""Optimisers, and the preconditioning that they share."""
