"""The result of one check."""

from enum import Enum
from typing import NamedTuple


class Level(Enum):
    OK = "ok"
    NOTE = "note"  # the graph runs, with less than it could have
    FAULT = "FAULT"


class Finding(NamedTuple):
    level: Level
    check: str
    text: str  # what was seen and, unless all is well, the mend
