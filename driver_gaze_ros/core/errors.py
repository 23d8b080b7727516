"""What can go wrong: errors, which stop a command, and faults, which degrade a prediction.

Each message says what is wrong and what to do about it.
"""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple


class DriverGazeError(Exception):
    """Shown as one line, without a traceback."""


class MapError(DriverGazeError):
    """A map is missing, unreadable or holds no road."""


class ModelError(DriverGazeError):
    """A model is unknown, has no weights or cannot run here."""


class InputError(DriverGazeError):
    """A bag, video, track or message cannot be used."""


class SeveralTopicsError(InputError):
    """A bag has several topics for a role. How one is chosen depends on the command."""

    def __init__(self, role: str, names: list[str]) -> None:
        super().__init__(role, names)
        self.role, self.names = role, names
        self.advice = f"Name one with {role}_topic:=TOPIC."

    def __str__(self) -> str:
        return f"The bag has several {self.role} topics: {', '.join(self.names)}. {self.advice}"


class SettingError(DriverGazeError):
    """An option, launch argument or recipe key is wrong."""


class OutputError(DriverGazeError):
    """A result cannot be written where it was asked for."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest choice, or else all of them."""
    known = sorted(choices)
    nearest = get_close_matches(word, known, 1) or get_close_matches(word.lower(), known, 1)
    if nearest:
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(known)}."


class Fault(NamedTuple):
    """`name` is a frame's `status`, and `message` is shown to the user, live and offline.

    A message holds no changing figure, so that repeats of it can be counted and logged once.
    """

    name: str
    message: str
