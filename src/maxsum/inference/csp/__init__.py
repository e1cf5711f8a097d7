"""Constraint satisfaction: domains, arc consistency and backtracking."""
