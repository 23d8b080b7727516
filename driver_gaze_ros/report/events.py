"""The monitor's alarms as events with a start and an end."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass

from driver_gaze_ros.monitor.state import Alarm
from driver_gaze_ros.report.snapshots import Snapshot

MAX_PICTURES = 150  # which bounds the page at a few megabytes


@dataclass(eq=False)
class Event:
    """Times count from the start of the drive. The snapshot is of the frame that raised it."""

    number: int
    kind: str
    start_s: float
    end_s: float
    snapshot: Snapshot | None

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s


class EventLog:
    """Keeps every event, and the snapshots of the longest."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self._active: dict[tuple[str, float], Event] = {}
        self._pictured: list[tuple[float, int, Event]] = []  # a heap, with the shortest on top

    def add(
        self, time_s: float, alarms: tuple[Alarm, ...], snapshot: Callable[[Alarm], Snapshot]
    ) -> None:
        now = {(alarm.kind, alarm.since_s): alarm for alarm in alarms}
        for key, event in list(self._active.items()):
            event.end_s = time_s
            if key not in now:
                self._retire(self._active.pop(key))
        for key, alarm in now.items():
            if key not in self._active:
                event = Event(len(self.events) + 1, alarm.kind, time_s, time_s, snapshot(alarm))
                self._active[key] = event
                self.events.append(event)

    def end_all(self) -> None:
        """End those still active at the last frame that was added."""
        while self._active:
            self._retire(self._active.popitem()[1])

    def _retire(self, event: Event) -> None:
        heapq.heappush(self._pictured, (event.duration_s, -event.number, event))
        if len(self._pictured) > MAX_PICTURES:
            heapq.heappop(self._pictured)[-1].snapshot = None
