"""Samples and constraints as users give them."""
