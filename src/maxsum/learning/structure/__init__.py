"""Learning which nodes interact, and reading hard rules off a model."""
