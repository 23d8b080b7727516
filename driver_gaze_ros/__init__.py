"""Predict, live, where an attentive driver would look."""
