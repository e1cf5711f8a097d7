"""Inference on the samples of a batch."""
