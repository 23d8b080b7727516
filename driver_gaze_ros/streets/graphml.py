"""Reading the GraphML that OSMnx saves, without the seconds it takes to import OSMnx."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import shapely
from pyproj import Transformer

from driver_gaze_ros.streets.ways import RANKS, TAG_KEYS, Node, Way, is_way, make_way


def read_graphml(path: Path) -> Iterator[Way]:
    """The graph's edges, simplified or not and projected or not."""
    root = ElementTree.parse(path).getroot()
    names = {key.get("id"): key.attrib["attr.name"] for key in root.iterfind("{*}key")}

    def fields(element: ElementTree.Element) -> dict[str, str]:
        return {names[data.get("key")]: data.text or "" for data in element.iterfind("{*}data")}

    (graph,) = root.iterfind("{*}graph")
    to_degrees = Transformer.from_crs(fields(graph)["crs"], "EPSG:4326", always_xy=True)
    places = {node.get("id"): fields(node) for node in graph.iterfind("{*}node")}
    seen = set()
    for number, element in enumerate(graph.iterfind("{*}edge")):
        edge = fields(element)
        tags = {key: _one_value(edge[key]) for key in TAG_KEYS if key in edge}
        # An undirected graph keeps the direction of travel in fields of its own.
        ends = edge.get("from", element.get("source")), edge.get("to", element.get("target"))
        xy = np.array([(float(places[end]["x"]), float(places[end]["y"])) for end in ends])
        if "geometry" in edge:
            xy = shapely.get_coordinates(shapely.from_wkt(edge["geometry"]))
        # A two-way street is listed once in each direction.
        shape = frozenset(ends), min(xy.tobytes(), xy[::-1].tobytes())
        if is_way(tags) and shape not in seen:
            seen.add(shape)
            ids = [ends[0], *((number, bend) for bend in range(len(xy) - 2)), ends[1]]
            lon, lat = to_degrees.transform(*xy.T.tolist())
            yield make_way(list(map(Node, ids, lat, lon)), tags)


def _one_value(text: str) -> str:
    """An edge merged from several ways lists all their values: take the most important."""
    values = re.findall(r"\w+", text.lower())
    return min(values, key=lambda value: RANKS.get(value, len(RANKS)), default="")
