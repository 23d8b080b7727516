"""Downloading a map with OSMnx. Nothing that runs in a vehicle imports this."""

import math
import re
from collections.abc import Sequence
from concurrent.futures import Future, TimeoutError
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import shorten
from threading import Thread
from time import monotonic
from typing import Any

import numpy as np
import osmnx
import shapely

from driver_gaze_ros.core.errors import MapError
from driver_gaze_ros.core.limits import MAX_FETCH_KM2
from driver_gaze_ros.streets.geometry import Projection
from driver_gaze_ros.streets.load import load_map
from driver_gaze_ros.streets.osm import NODE_KEYS, WAY_KEYS
from driver_gaze_ros.streets.road_map import RoadMap

_RETRY_PAUSE_S = 55  # OSMnx's, before it asks a busy server again
_EXTRACT_ADVICE = (
    "download an .osm.pbf extract of the region and give it to 'driver-gaze map build'"
)


def surroundings(places: Sequence[tuple[float, float]], radius_m: float) -> shapely.Polygon:
    """The area around one (lat, lon), or around the path through several. Its x is longitude."""
    lat, lon = np.array(places).T
    projection = Projection.around(lat, lon)
    xy_m = np.column_stack(projection.to_metres(lat, lon))
    path = shapely.LineString(xy_m) if len(xy_m) > 1 else shapely.Point(xy_m[0])
    outline = path.simplify(radius_m / 20).buffer(radius_m, quad_segs=6).exterior
    lat, lon = projection.to_degrees(*shapely.get_coordinates(outline).T)
    return shapely.Polygon(np.column_stack((lon, lat)))


def fetch_map(
    area: shapely.Polygon | str,
    *,
    timeout_s: float,
    overpass_url: str | None = None,
    nominatim_url: str | None = None,
) -> RoadMap:
    """The roads and paths of a polygon in lon and lat, or of a named place."""
    settings = osmnx.settings
    settings.overpass_url = overpass_url or settings.overpass_url
    settings.nominatim_url = nominatim_url or settings.nominatim_url
    settings.useful_tags_way = list(WAY_KEYS)
    settings.useful_tags_node = list(NODE_KEYS)
    settings.all_oneway = True  # or OSMnx overwrites the oneway tag with True or False
    # This is also the time limit in the query, where Overpass takes only whole seconds.
    settings.requests_timeout = max(1, math.ceil(timeout_s))
    settings.use_cache = False  # or it would leave a folder wherever the command is run
    settings.doh_url_template = None  # tell no third party which server is asked
    settings.overpass_rate_limit = overpass_url is None  # only the public server hands out slots
    check = partial(_check_response, deadline_s=monotonic() + timeout_s)
    settings.requests_kwargs = {"hooks": {"response": check}}

    result: Future[Any] = Future()

    def download() -> None:
        try:
            result.set_result(_download(area))
        except Exception as error:
            result.set_exception(error)

    # A server may hang or trickle for ever, so OSMnx runs in a thread that can be left behind.
    Thread(target=download, daemon=True).start()
    try:
        graph = result.result(timeout_s)
    except TimeoutError:
        cause = f"the server is busy or absent, and sent no map within {timeout_s:g} s"
    except OSError as error:
        cause = f"the server cannot be reached ({type(error).__name__})"
    except KeyError as error:
        cause = f"the server's response has no {error}"
    except (ValueError, TypeError) as error:  # OSMnx's errors, and a place that has no outline
        cause = shorten(str(error), 200).rstrip(".")  # it may quote a whole web page
    else:
        return _to_road_map(graph)
    raise MapError(
        f"No map was fetched: {cause}. Check the area and try again, or {_EXTRACT_ADVICE}."
    )


def _check_response(response: Any, *, deadline_s: float, **_: Any) -> None:
    if response.status_code in (429, 504) and monotonic() + _RETRY_PAUSE_S > deadline_s:
        raise ValueError(f"the server is busy (status {response.status_code})")
    # Out of time or memory, Overpass ends a part of the map with a remark. OSMnx only logs it.
    if remark := re.search(rb'"remark":\s*"(runtime error[^\n}]*)"', response.content[-2000:]):
        raise ValueError(f"the server gave up part way ({remark[1].decode(errors='replace')})")


def _download(area: shapely.Polygon | str) -> Any:
    polygon = osmnx.geocode_to_gdf(area).union_all() if isinstance(area, str) else area
    west, _, east, _ = polygon.bounds
    if east - west > 180:
        raise MapError(f"An area across the date line cannot be fetched: {_EXTRACT_ADVICE}.")
    projected, _ = osmnx.projection.project_geometry(polygon)
    area_km2 = projected.area / 1e6
    if area_km2 > MAX_FETCH_KM2:
        raise MapError(
            f"The area is {area_km2:,.0f} km², and the limit is {MAX_FETCH_KM2:,.0f} km². "
            f"Choose a smaller one, or {_EXTRACT_ADVICE}."
        )
    return osmnx.graph_from_polygon(
        polygon, network_type="all", simplify=False, retain_all=True, truncate_by_edge=True
    )


def _to_road_map(graph: Any) -> RoadMap:
    # Left to itself, OSMnx would merge a street with the footpath that continues it.
    graph = osmnx.simplify_graph(
        graph, node_attrs_include=["barrier"], edge_attrs_differ=["osmid"], remove_rings=False
    )
    with TemporaryDirectory() as folder:
        path = Path(folder, "download.graphml")
        osmnx.save_graphml(graph, path)
        return load_map(path)
