"""The parts of a drive that are scored apart, by the labels that `convert` writes."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

_ACTIONS = ("maintain", "accelerate", "decelerate", "lateral", "lateral_longitudinal", "stopped")
_TURNS = ("turn_left", "turn_right")
_CROSSINGS = ("signalized", "unsignalized", "roundabout", "highway")
_PRIORITIES = ("right_of_way", "yield")


@dataclass(frozen=True)
class Subset:
    """The frames that have, for each label in `wanted`, one of its values."""

    group: str
    name: str
    wanted: Mapping[str, tuple[str, ...]]

    def holds(self, labels: Mapping[str, str]) -> bool:
        return all(labels.get(key) in values for key, values in self.wanted.items())


def _each(group: str, key: str, values: tuple[str, ...]) -> list[Subset]:
    return [Subset(group, value, {key: (value,)}) for value in values]


SUBSETS = (
    Subset("overall", "all", {}),
    Subset("overall", "acting", {"subsequence": ("k",)}),
    *_each("action", "action", _ACTIONS),
    Subset("manoeuvre", "turn", {"lateral": _TURNS}),
    *_each("manoeuvre", "lateral", _TURNS),
    Subset("manoeuvre", "lane_change", {"lateral": ("lane_change_left", "lane_change_right")}),
    *_each("crossing", "crossing", _CROSSINGS),
    *_each("priority", "priority", _PRIORITIES),
    *(
        Subset("crossing_by_priority", f"{kind}/{way}", {"crossing": (kind,), "priority": (way,)})
        for kind, way in product(_CROSSINGS, _PRIORITIES)
    ),
    *_each("light", "light", ("morning", "evening", "night")),
)
