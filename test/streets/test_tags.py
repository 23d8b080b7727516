"""What OpenStreetMap's tags and marks mean for the road ahead, in each format."""

import gzip

import pytest
from streets.simulation import World, travel

from driver_gaze_ros.core.errors import MapError
from driver_gaze_ros.streets.load import load_map
from driver_gaze_ros.streets.tracker import Tracker

NODES = {1: -300j, 2: 0j, 3: 20j, 4: 300j, 5: 110 + 300j}


def xml_tags(text):
    pairs = (tag.split("=") for tag in text.split())
    return "".join(f'<tag k="{key}" v="{value}"/>' for key, value in pairs)


def write_fork(path, way_tags="", way_mark="", node_tags="", node_mark="", end=""):
    """A street from the south forks. The arguments describe the branch that goes straight on."""
    lines = []
    for number, point in NODES.items():
        _, lat, lon, _ = World().node(point)
        mark, tags = (node_mark, node_tags) if number == 3 else ("", "")
        lines.append(f'<node id="{number}" lat="{lat}" lon="{lon}" {mark}>{xml_tags(tags)}</node>')
    for number, nodes in enumerate([(1, 2), (2, 3, 4), (2, 5)], 1):
        mark, tags = (way_mark, way_tags) if number == 2 else ("", "")
        tags += "" if "highway" in tags else " highway=residential"
        members = "".join(f'<nd ref="{node}"/>' for node in nodes)
        lines.append(f'<way id="{number}" {mark}>{members}{xml_tags(tags)}</way>')
    path.write_text("\n".join(['<osm version="0.6">', *lines, end, "</osm>"]))
    return path


def drive_north(path, start):
    world = World()
    world.tracker = Tracker(load_map(path))
    return world.drive(travel((10, 10j), start=start))[-1]


def bears_right(path):
    return drive_north(path, -120j).road_ahead[-1][1] < -25


@pytest.fixture
def to_graphml(monkeypatch):
    """Convert a file as OSMnx does by default."""
    import osmnx

    monkeypatch.setattr(osmnx.settings, "all_oneway", False)
    keys = ["highway", "oneway", "junction", "access"]
    monkeypatch.setattr(osmnx.settings, "useful_tags_way", keys)

    def convert(path, form):
        graph = osmnx.graph_from_xml(path, simplify=form != "plain", retain_all=True)
        if form == "undirected":
            graph = osmnx.convert.to_undirected(graph)
        osmnx.save_graphml(graph, path.with_suffix(".graphml"))
        return path.with_suffix(".graphml")

    return convert


@pytest.mark.parametrize(
    "branch",
    [
        {"way_tags": "access=no"},
        {"way_tags": "access=private"},
        {"way_tags": "vehicle=no"},
        {"way_tags": "access=yes motorcar=no"},
        {"way_tags": "access=no bus=yes"},
        {"way_tags": "motor_vehicle=agricultural;forestry"},
        {"way_tags": "disused=yes"},
        {"way_mark": "action='delete'"},
        {"way_mark": 'visible="false"'},
        {"node_mark": 'action="delete"'},
        {"node_mark": 'visible="false"'},
        {"node_tags": "barrier=bollard"},
        {"node_tags": "barrier=gate access=no"},
    ],
    ids=str,
)
def test_the_road_ahead_avoids_a_closed_road(tmp_path, branch):
    assert bears_right(write_fork(tmp_path / "fork.osm", **branch))


@pytest.mark.parametrize(
    "branch",
    [
        {},
        {"way_tags": "access=no motor_vehicle=yes"},
        {"way_tags": "vehicle=destination"},
        {"way_tags": "note=delete", "way_mark": 'action="modify"'},
        {"node_tags": "barrier=toll_booth"},
        {"node_tags": "barrier=bollard motorcar=yes"},
        {"end": "<remark>runtime remark: Timeout is 180.</remark>"},
    ],
    ids=str,
)
def test_the_road_ahead_takes_an_open_road(tmp_path, branch):
    assert not bears_right(write_fork(tmp_path / "fork.osm", **branch))


@pytest.mark.parametrize(("access", "matched"), [("private", True), ("no", False)])
def test_a_vehicle_may_be_on_a_private_road(tmp_path, access, matched):
    path = write_fork(tmp_path / "fork.osm", f"access={access}")
    assert drive_north(path, 150j).on_road == matched


@pytest.mark.parametrize("form", ["plain", "simplified", "undirected"])
@pytest.mark.parametrize(
    ("tags", "northings"),
    [
        ("highway=motorway", {True}),
        ("junction=circular", {True}),
        ("highway=motorway oneway=-1", {False}),
        ("highway=trunk", set()),
    ],
)
def test_graphml_keeps_an_implied_one_way(tmp_path, to_graphml, form, tags, northings):
    path = write_fork(tmp_path / "fork.osm", tags)
    for road_map in (load_map(path), load_map(to_graphml(path, form))):
        (one_ways,) = road_map.road_table["one_way"].nonzero()
        lines = [road_map.roads[road] for road in one_ways]
        assert {line[-1, 1] > line[0, 1] for line in lines} == northings


def test_graphml_keeps_a_closed_road(tmp_path, to_graphml):
    assert bears_right(to_graphml(write_fork(tmp_path / "fork.osm", "access=no"), "simplified"))


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("interpreter", str.encode),
        ("map.osm.gz", lambda text: gzip.compress(text.encode())),
        ("utf16.osm", lambda text: text.encode("utf-16")),
    ],
)
@pytest.mark.parametrize("error", ["Query timed out", "Query run out of memory"])
def test_a_download_that_overpass_cut_short_is_refused(tmp_path, name, encode, error):
    path = write_fork(tmp_path / name, end=f"<remark> runtime error: {error} </remark>")
    path.write_bytes(encode(path.read_text()))
    with pytest.raises(MapError, match=f"incomplete.*{error}"):
        load_map(path)
