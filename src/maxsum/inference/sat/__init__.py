"""Learning from conflicts, for problems in which hard constraints dominate."""
