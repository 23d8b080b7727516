"""Faults: conditions that degrade a prediction without stopping the program."""

from typing import NamedTuple


class Fault(NamedTuple):
    """`name` is a frame's `status`, and `message` is shown to the user, live and offline.

    A message holds no changing figure, so that repeats of it can be counted and logged once.
    """

    name: str
    message: str
