"""Synthetic drives: a seeded town, seen from a car, with its map, GPS and a scripted gaze."""
