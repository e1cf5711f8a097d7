"""The plain search that writes proofs."""
