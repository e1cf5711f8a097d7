"""A training set in shards: reading it piece by piece, and where the shards live."""
