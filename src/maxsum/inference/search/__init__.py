"""The exact solver for any graph: branch and bound, and the tactics around it."""
