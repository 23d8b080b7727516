"""One synthetic drive through the real processes; the tests look at what came out."""

import csv

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from live import launched
from nav_msgs.msg import Odometry, Path
from sensor_msgs.msg import Image, NavSatFix, PointCloud2
from visualization_msgs.msg import Marker, MarkerArray

from driver_gaze_ros.messages.conversions import cloud_array, image_array
from driver_gaze_ros.messages.sensors import stamp_of

# Spelt out, because users script against these names.
TOPICS = {
    "/driver_gaze/density": Image,
    "/driver_gaze/objects": PointCloud2,
    "/driver_gaze/saliency": Image,
    "/driver_gaze/overlay": Image,
    "/driver_gaze/attention_points": PointCloud2,
    "/driver_gaze/attention_markers": MarkerArray,
    "/driver_gaze/map/attention_rays": MarkerArray,
    "/driver_gaze/map/patch": Image,
    "/driver_gaze/map/route_patch": Image,
    "/driver_gaze/map/fix": NavSatFix,
    "/driver_gaze/map/odometry": Odometry,
    "/driver_gaze/map/road_ahead": Path,
    "/driver_gaze/map/junctions": PointCloud2,
    "/driver_gaze/map/roads": MarkerArray,
}


@pytest.fixture(scope="module")
def received(town):
    with launched(bag=town.bag, map=town.map) as graph:
        graph.listen(TOPICS)
        assert graph.until_it_ends() == 0
    return {topic.removeprefix("/driver_gaze/"): got for topic, got in graph.received.items()}


@pytest.fixture(scope="module")
def predicted(town, driver_gaze, tmp_path_factory):
    folder = tmp_path_factory.mktemp("predicted")
    driver_gaze("predict", town.bag, "-o", folder, "--map", town.map, "--save-maps")
    return folder


def index_of(message, town):
    index = np.abs(town.drive.stamps_s - stamp_of(message)).argmin()
    assert stamp_of(message) == pytest.approx(town.drive.stamps_s[index], abs=1e-6)
    return index


def test_live_maps_are_those_of_predict(received, predicted, town):
    correlations = []
    for message in received["saliency"]:
        name = predicted / "maps" / f"{index_of(message, town):06d}.png"
        offline = cv2.imdecode(np.fromfile(name, np.uint8), cv2.IMREAD_UNCHANGED)
        correlations.append(np.corrcoef(offline.ravel(), image_array(message).ravel())[0, 1])
    assert len(correlations) > len(town.drive.stamps_s) / 2
    assert np.mean(correlations) >= 0.98


def test_every_density_has_its_objects(received):
    stamps_s = [{stamp_of(m) for m in received[name][2:]} for name in ("density", "objects")]
    assert len(stamps_s[0] ^ stamps_s[1]) <= 2  # the listener may join one topic first


def test_images_have_their_promised_form(received):
    density, saliency, overlay = (received[name][-1] for name in ("density", "saliency", "overlay"))
    assert [m.encoding for m in (density, saliency, overlay)] == ["32FC1", "mono8", "bgr8"]
    assert {m.header.frame_id for m in (density, saliency, overlay)} == {"driver_gaze_camera"}
    assert image_array(density).sum() == pytest.approx(1, abs=1e-4)
    assert image_array(saliency).max() == 255
    assert (saliency.width, saliency.height) == (480, 270)
    assert (overlay.width, overlay.height) == (640, 360)


def test_points_are_in_camera_pixels_and_rays_pass_through_them(received, predicted, town):
    with (predicted / "attention.csv").open() as file:
        rows = list(csv.DictReader(file))
    misses_px = []
    for message in received["attention_points"][2:]:  # the first may overtake its CameraInfo
        x, y, z, u, v, weight, _ = cloud_array(message).T
        assert u == pytest.approx(319.5 + town.drive.focal_px * x / z, abs=0.01)
        assert v == pytest.approx(179.5 + town.drive.focal_px * y / z, abs=0.01)
        assert 0 < weight.sum() <= 1.001
        row = rows[index_of(message, town)]
        misses_px.append(np.hypot(u[0] - float(row["u"]), v[0] - float(row["v"])))
    assert np.median(misses_px) < 3


def test_attention_is_near_the_scripted_gaze(received, town):
    gaze = town.drive.gaze()
    pairs = [
        (cloud_array(m)[0, 3:5], gaze[index_of(m, town)]) for m in received["attention_points"]
    ]
    misses_px = [np.hypot(*(point - looked[:2])) for point, looked in pairs if looked[2] == 0]
    assert np.median(misses_px) < 0.1 * 640


def test_rays_agree_in_the_camera_and_vehicle_frames(received):
    optical, vehicle = (
        received[name][-1].markers for name in ("attention_markers", "map/attention_rays")
    )
    assert optical[0].action == Marker.DELETEALL
    assert optical[1].header == received["density"][-1].header
    assert vehicle[1].header.frame_id == "driver_gaze_vehicle"
    tip, same_tip = optical[1].points[1], vehicle[1].points[1]
    assert (same_tip.x, same_tip.y) == pytest.approx((tip.z, -tip.x))


def test_the_matched_pose_follows_the_true_one_between_fixes(received, town):
    true = np.array([(f.stamp_s, f.lat, f.lon) for f in town.drive.true_fixes()])
    live = np.array([(stamp_of(m), m.latitude, m.longitude) for m in received["map/fix"]])
    live = live[live[:, 0] <= true[-1, 0]]
    north_m = (live[:, 1] - np.interp(live[:, 0], true[:, 0], true[:, 1])) * 111_100
    east_m = (live[:, 2] - np.interp(live[:, 0], true[:, 0], true[:, 2])) * 78_800
    assert len(live) > 5 * len(town.drive.fixes())
    assert np.median(np.hypot(east_m, north_m)) < 5


def test_every_part_of_a_context_has_the_same_stamp(received):
    parts = ("patch", "route_patch", "fix", "odometry", "road_ahead", "junctions")
    by_stamp = [{stamp_of(m): m for m in received[f"map/{part}"]} for part in parts]
    shared = sorted(set.intersection(*map(set, by_stamp)))
    assert len(shared) > 0.8 * len(by_stamp[0])
    patch, route, _, odometry, road, _ = (part[shared[len(shared) // 4]] for part in by_stamp)
    assert image_array(patch)[50:64, 64].min() > 128  # the road runs up from the centre
    assert image_array(route)[62:70, 62:67].max() > 128
    assert 3 < odometry.twist.twist.linear.x < 15
    assert road.poses[2].pose.position.x == pytest.approx(10, abs=3)


def test_road_markers_pass_under_the_vehicle(received):
    roads = received["map/roads"][-1].markers[0]
    turn = complex(roads.pose.orientation.w, roads.pose.orientation.z) ** 2
    shift = complex(roads.pose.position.x, roads.pose.position.y)
    ends = np.array([complex(p.x, p.y) * turn + shift for p in roads.points]).reshape(-1, 2)
    assert np.abs(np.linspace(ends[:, 0], ends[:, 1], 200)).min() < 4


@pytest.mark.parametrize("node", ["/map_node", "/gaze_node", "/attention_node", "/player_node"])
def test_each_node_reports_its_rate_and_latency(received, node):
    statuses = [s for m in received["/diagnostics"] for s in m.status if s.name == node]
    slow = "Predictions take longer than latency_budget_ms."  # the machine's fault, if it is busy
    healthy = [s for s in statuses if s.level == DiagnosticStatus.OK or s.message == slow]
    values = {pair.key: pair.value for pair in healthy[-1].values}
    assert float(values["rate_hz"]) > 0
    assert float(values["latency_p95_ms"]) >= float(values["latency_median_ms"]) > 0


def test_cv_bridge_reads_our_images(received):
    bridge = pytest.importorskip("cv_bridge").CvBridge()
    for name in ("density", "saliency", "overlay", "map/patch"):
        message = received[name][-1]
        assert np.array_equal(bridge.imgmsg_to_cv2(message), image_array(message))
