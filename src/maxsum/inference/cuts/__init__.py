"""Graph cuts."""
