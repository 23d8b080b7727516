"""Reading OpenStreetMap's own formats, XML and PBF."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import osmium

from driver_gaze_ros.core.errors import MapError
from driver_gaze_ros.core.limits import MAX_MAP_POINTS
from driver_gaze_ros.streets.ways import TAG_KEYS, Node, Way, is_way, make_way

# Any other name is taken for XML, since Overpass calls its downloads "map" or "interpreter".
PACKED_FORMATS = {".pbf": "pbf", ".o5m": "o5m", ".gz": "osm.gz", ".bz2": "osm.bz2"}
CUT_IT_OUT = "so cut your region out with 'osmium extract'"


def read_osm(path: Path) -> Iterator[Way]:
    """The file's roads and paths. A way that the extract has clipped gives the parts it kept.

    Two passes, because osmium's one-pass index loses the negative ids that editors write and
    the nodes that Overpass lists after their ways.
    """
    outlines, points = [], 0
    for way in _scan(path, osmium.osm.WAY).with_filter(osmium.filter.KeyFilter("highway")):
        if way.visible and is_way(tags := {k: way.tags[k] for k in TAG_KEYS if k in way.tags}):
            outlines.append(([node.ref for node in way.nodes], tags))
            if (points := points + len(way.nodes)) > MAX_MAP_POINTS:
                raise MapError(f"its ways have over {MAX_MAP_POINTS:,} points, {CUT_IT_OUT}")
    wanted = {node_id for node_ids, _ in outlines for node_id in node_ids}
    nodes = {
        node.id: Node(node.id, node.lat, node.lon)
        for node in _scan(path, osmium.osm.NODE)
        if node.id in wanted and node.location.valid()
    }
    for node_ids, tags in outlines:
        for kept, part in groupby(node_ids, nodes.__contains__):
            if kept:
                yield make_way([nodes[node_id] for node_id in part], tags)


def _scan(path: Path, kind: Any) -> Any:
    # An absolute path, because osmium would download a name that looks like a URL.
    file = osmium.io.File(str(path.absolute()), PACKED_FORMATS.get(path.suffix.lower(), "osm"))
    return osmium.FileProcessor(file, kind)
