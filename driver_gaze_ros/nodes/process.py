"""One process of the graph, as either launcher starts it."""

from dataclasses import dataclass, field
from enum import Enum, auto

EXIT_MISCONFIGURED = 78  # EX_CONFIG: starting again would fail the same way
RESTART_DELAY_S = 1.0


class Next(Enum):
    RESTART = auto()
    STOP_GRAPH = auto()
    CARRY_ON = auto()


@dataclass(frozen=True)
class Process:
    name: str
    command: list[str]
    ros_arguments: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    when_it_ends: Next = Next.RESTART

    def after(self, exit_code: int) -> Next:
        return Next.STOP_GRAPH if exit_code == EXIT_MISCONFIGURED else self.when_it_ends
