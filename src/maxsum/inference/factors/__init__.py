"""Solving problems that have larger factors or global constraints."""
