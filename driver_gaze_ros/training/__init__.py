"""Samples, ground truth, fitting and metrics."""
