"""Samples as flat arrays, which is all that the learners' kernels see of them."""
