"""From the features that users bring to compressed rows of numbered groups."""
