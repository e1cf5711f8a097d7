"""Questions other than the best labelling."""
