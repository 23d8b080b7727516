"""The town's place on Earth, and its map as OpenStreetMap XML."""

from functools import cache
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
from pyproj import Proj

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.drives.synthetic.curves import bearing, offset, unit
from driver_gaze_ros.drives.synthetic.town import RING_M, Town

GENERATOR = "driver_gaze_ros synthetic town"


@cache
def _projection() -> Proj:
    return Proj(proj="tmerc", lat_0=45.0, lon_0=-30.0, ellps="WGS84")  # at sea: nobody's real town


def to_lat_lon(points: Floats) -> Floats:
    """East and north (N, 2) as latitude and longitude (N, 2)."""
    lon, lat = _projection()(points[:, 0].tolist(), points[:, 1].tolist(), inverse=True)
    return np.column_stack([lat, lon])


def _ways(town: Town) -> list[tuple[Floats, dict[str, str]]]:
    ways = []
    entries: dict[tuple[int, int], list[Floats]] = {cell: [] for cell in town.roundabouts}
    for street in town.streets.values():
        line = street.centre
        for cell in street.ends:  # each end in turn comes first
            if cell in entries:
                middle = town.position(cell)
                line = line[np.hypot(*(line - middle).T) > RING_M + 2]
                entries[cell].append(bearing(line[0] - middle))
                line = np.vstack([middle + RING_M * unit(entries[cell][-1]), line])
            line = line[::-1]
        ways.append((line, {"highway": street.highway, "lanes": "2", "maxspeed": "40"}))
        if street.highway == "secondary":
            pavement = offset(town.between(*street.ends, step_m=8), street.half_width_m + 1.5)
            ways.append((pavement, {"highway": "footway", "footway": "sidewalk"}))
    for cell, angles in entries.items():
        around = np.sort(np.append(angles, np.linspace(-np.pi, np.pi, 20, endpoint=False)))
        ring = town.position(cell) + RING_M * unit(np.append(around, around[0]))
        ways.append((ring, {"highway": "tertiary", "junction": "roundabout"}))
    return ways


def to_xml(town: Town) -> str:
    """Ways that meet share a node, because nodes are known by their position."""
    ids: dict[tuple[str, str], str] = {}
    ways = []
    for number, (line, tags) in enumerate(_ways(town), start=1):
        ways.append(way := Element("way", id=str(number), version="1"))
        places = [(f"{lat:.7f}", f"{lon:.7f}") for lat, lon in to_lat_lon(line.round(3))]
        for place in places:
            SubElement(way, "nd", ref=ids.setdefault(place, str(len(ids) + 1)))
        for key, value in tags.items():
            SubElement(way, "tag", k=key, v=value)
    root = Element("osm", version="0.6", generator=GENERATOR)
    for (lat, lon), number_text in ids.items():
        SubElement(root, "node", id=number_text, version="1", lat=lat, lon=lon)
    root.extend(ways)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'
