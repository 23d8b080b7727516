"""What OpenStreetMap's tags mean for a car."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

TAG_KEYS = ("highway", "oneway", "junction", "area", "motor_vehicle", "motorcar")

# Drivers tend to stay on roads of one rank. A slip road ranks one below the road it serves.
_MAIN_ROADS = ("motorway", "trunk", "primary", "secondary", "tertiary")
RANKS = {
    **{name: rank for rank, name in enumerate(_MAIN_ROADS)},
    **{f"{name}_link": rank + 1 for rank, name in enumerate(_MAIN_ROADS)},
    **dict.fromkeys(("unclassified", "residential", "road"), 5),
    "living_street": 6,
    "service": 7,
}
_UNBUILT = {"abandoned", "construction", "no", "planned", "proposed", "razed"}
_BACKWARD = {"-1", "reverse"}


class Node(NamedTuple):
    """Ways meet where they share an `id`. Sharing a position is not enough: think of a bridge."""

    id: Hashable
    lat: float
    lon: float


class Way(NamedTuple):
    """A road or a path. One-way traffic follows the order of the nodes."""

    nodes: Sequence[Node]
    rank: int | None  # None where cars do not go
    one_way: bool
    roundabout: bool


def is_way(tags: Mapping[str, str]) -> bool:
    """Whether the tags describe a line on the ground that people travel along."""
    return tags.get("highway", "no") not in _UNBUILT and tags.get("area") != "yes"


def make_way(nodes: Sequence[Node], tags: Mapping[str, str]) -> Way:
    closed_to_cars = tags.get("motorcar", tags.get("motor_vehicle")) == "no"
    roundabout = tags.get("junction") in ("roundabout", "circular")
    one_way = tags.get("oneway", "yes" if roundabout or tags["highway"] == "motorway" else "no")
    return Way(
        nodes=nodes[::-1] if one_way in _BACKWARD else nodes,
        rank=None if closed_to_cars else RANKS.get(tags["highway"]),
        one_way=one_way in {"yes", "true", "1", *_BACKWARD},
        roundabout=roundabout,
    )
