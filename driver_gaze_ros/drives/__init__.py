"""Recorded and generated drives: bags, videos and tracks, in and out."""
