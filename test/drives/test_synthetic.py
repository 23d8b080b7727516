from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
from pyproj import Proj

from driver_gaze_ros.core.errors import SettingError
from driver_gaze_ros.drives.frame_folder import read_frame_folder
from driver_gaze_ros.drives.synthetic.camera import back_to_front
from driver_gaze_ros.drives.synthetic.drive import SyntheticDrive
from driver_gaze_ros.drives.synthetic.frames import write_frames
from driver_gaze_ros.drives.synthetic.geometry import Label
from driver_gaze_ros.drives.synthetic.town import Town
from driver_gaze_ros.drives.synthetic.traffic import (
    plan_crossings,
    plan_ego,
    plan_stops,
    plan_traffic,
)

SMALL = (320, 180)
RATE_HZ = 25
TO_METRES = Proj(proj="aeqd", lat_0=45, lon_0=-30, ellps="WGS84")


@pytest.fixture(scope="module")
def demo():
    return SyntheticDrive(duration_s=48, size=SMALL)


def metres(fixes):
    return np.array([TO_METRES(fix.lon, fix.lat) for fix in fixes])


def yaw_deg(drive):
    east, north = np.gradient(metres(drive.true_fixes()), axis=0).T
    return np.degrees(np.unwrap(np.arctan2(north, east)))


def ways(drive):
    """Each way of the map as its tags, its node ids and its line."""
    root = ElementTree.fromstring(drive.osm_xml())
    nodes = {n.get("id"): TO_METRES(n.get("lon"), n.get("lat")) for n in root.iter("node")}
    for way in root.iter("way"):
        ids = [nd.get("ref") for nd in way.iter("nd")]
        tags = {tag.get("k"): tag.get("v") for tag in way.iter("tag")}
        yield tags, ids, shapely.LineString([nodes[i] for i in ids])


def leftward(drive):
    """The gaze as a tangent left of the axis, and the frames in which it attends to the scene."""
    u, _, code = drive.gaze().T
    start, end = drive.distraction_s
    attentive = (code == 0) & ((drive.stamps_s < start) | (drive.stamps_s > end))
    return (drive.size[0] / 2 - u) / drive.focal_px, attentive


def test_a_seed_fixes_everything_and_frames_may_come_in_any_order():
    first, again, other = (SyntheticDrive(seed, duration_s=4, size=SMALL) for seed in (3, 3, 4))
    again.render(90)
    assert np.array_equal(first.render(10), again.render(10))
    assert np.array_equal(first.gaze(), again.gaze())
    assert (first.fixes(), first.velocities()) == (again.fixes(), again.velocities())
    assert first.osm_xml() == again.osm_xml() != other.osm_xml()
    assert np.abs(first.render(10) - other.render(10).astype(float)).mean() > 10


def test_the_route_ignores_size_rate_and_duration():
    short = SyntheticDrive(5, duration_s=20, size=SMALL, rate_hz=5)
    long = SyntheticDrive(5, duration_s=120)
    assert np.allclose(metres(short.true_fixes()), metres(long.true_fixes()[:500:5]), atol=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_the_ego_drives_smoothly_on_the_mapped_roads_and_gps_is_near(seed):
    drive = SyntheticDrive(seed, duration_s=90)
    roads = shapely.union_all([w for tags, _, w in ways(drive) if tags["highway"] != "footway"])
    positions = metres(drive.true_fixes())
    off_centre_m = shapely.distance(roads, shapely.points(positions))
    assert np.median(off_centre_m) == pytest.approx(1.6, abs=0.1)
    assert off_centre_m.max() < 6
    assert 0.8 < np.hypot(*(metres(drive.fixes()) - positions[::RATE_HZ]).T).mean() < 4

    velocity = np.gradient(positions, axis=0)[::5] * RATE_HZ
    reported = [(v.east_mps, v.north_mps) for v in drive.velocities()[::2]]
    assert np.abs(velocity - reported).max() < 0.3
    assert np.hypot(*np.diff(velocity, axis=0).T).max() * 5 < 4  # m/s²
    speeds_mps, stamps_s = np.hypot(*velocity.T), drive.stamps_s[::5]
    to_stop_s = np.min([np.maximum(a - stamps_s, stamps_s - b) for a, b, _ in drive.stops()], 0)
    assert 3 < speeds_mps[to_stop_s > 2].min() < speeds_mps.max() < 11
    assert (speeds_mps[to_stop_s < -0.05] == 0).all()


def test_the_demo_turns_left_then_takes_a_roundabout_then_turns_right(demo):
    yaw, positions = yaw_deg(demo), shapely.points(metres(demo.true_fixes()))
    assert yaw[12 * RATE_HZ] - yaw[0] == pytest.approx(90, abs=20)
    assert yaw[-1] - yaw[35 * RATE_HZ] == pytest.approx(-90, abs=20)
    rings = [(ids, line) for tags, ids, line in ways(demo) if tags.get("junction") == "roundabout"]
    ids, ring = min(rings, key=lambda pair: shapely.distance(pair[1], positions).min())
    assert (shapely.distance(ring, positions) < 1).sum() > 3 * RATE_HZ
    assert ids[0] == ids[-1]
    assert shapely.is_ccw(ring)
    assert sum(not set(ids).isdisjoint(other) for _, other, _ in ways(demo) if other != ids) >= 3
    assert "footway" in {tags["highway"] for tags, _, _ in ways(demo)}


def test_the_driver_fixates_and_is_once_distracted(demo):
    left, attentive = leftward(demo)
    start, end = demo.distraction_s
    away = (demo.stamps_s > start) & (demo.stamps_s < end)
    assert away.sum() > 3 * RATE_HZ
    assert np.abs(left[away]).min() > 0.4
    assert np.median(np.abs(left[attentive])) < 0.2
    shares = np.bincount(demo.gaze()[:, 2].astype(int)) / len(left)
    assert shares[0] > 0.75
    assert shares[1] > 0
    assert 0.05 < shares[3] < 0.2
    assert SyntheticDrive(duration_s=2).distraction_s is None


@pytest.mark.parametrize("seed", range(3))
def test_gaze_leads_turns(seed):
    drive = SyntheticDrive(seed, duration_s=90, pedestrians=False)
    (left, attentive), turning = leftward(drive), np.gradient(yaw_deg(drive))

    def agreement(lead_s):
        return np.corrcoef(left[attentive], np.roll(turning, -lead_s * RATE_HZ)[attentive])[0, 1]

    assert agreement(1) > 0.5
    assert agreement(1) > agreement(-1) + 0.2


def test_in_fog_gaze_swings_toward_a_bend_that_the_camera_cannot_see():
    drive = SyntheticDrive(1, duration_s=120, size=SMALL, fog_m=25, pedestrians=False)
    (left, attentive), yaw, positions = leftward(drive), yaw_deg(drive), metres(drive.true_fixes())
    along_m = np.append(0, np.hypot(*np.diff(positions, axis=0).T).cumsum())
    seen, unseen = (np.interp(along_m + ahead_m, along_m, yaw) - yaw for ahead_m in (25, 47))
    hidden_bend = attentive & (np.abs(seen) < 15) & (np.abs(unseen) > 70)
    assert hidden_bend.sum() > RATE_HZ
    assert np.median(left[hidden_bend] * np.sign(unseen[hidden_bend])) > 0.15
    index = int(hidden_bend.argmax())
    assert drive.render(index)[80:92, 140:180].std(axis=(0, 1)).max() < 3
    assert (drive.labels(index)[80:92, 150:170] == Label.SKY).all()
    ends = [node for tags, ids, _ in ways(drive) if "lanes" in tags for node in (ids[0], ids[-1])]
    assert max(map(ends.count, ends)) == 2


@pytest.mark.parametrize("seed", range(3))
def test_no_car_hits_another_or_a_pedestrian(seed):
    town = Town(seed, blocks=10, side_streets=True)
    stops = plan_stops(town)
    ego = plan_ego(town, stops)
    crossings = plan_crossings(ego, stops)
    cars = [ego, *plan_traffic(town, ego, 40, crossings)]
    assert len(cars) > 8
    for time_s in np.arange(0.1, 40, 0.5):
        poses = [car.pose(time_s) for car in cars if car.is_moving(time_s)]
        spines = [
            shapely.LineString([(x + m * np.cos(yaw), y + m * np.sin(yaw)) for m in (-1.4, 1.4)])
            for x, y, yaw in poses
        ]
        assert shapely.distance(*np.array(list(combinations(spines, 2))).T).min() > 2
        people = [shapely.Point(person.pose(time_s)[:2]) for person in crossings]
        assert all(shapely.distance(person, spines).min() > 1.5 for person in people)


def test_labels_agree_with_the_image(demo):
    images = np.stack([demo.render(index) for index in range(0, 1000, 125)])
    labels = np.stack([demo.labels(index) for index in range(0, 1000, 125)])
    assert (images.shape, images.dtype) == ((8, 180, 320, 3), np.uint8)
    assert (labels.shape, labels.dtype) == ((8, 180, 320), np.uint8)
    assert set(np.unique(labels)) == set(Label)
    assert (labels[:, -1, 160] == Label.ROAD).all()
    red, green, blue = np.moveaxis(images.astype(int), -1, 0)
    assert (blue > 190)[labels == Label.SKY].mean() > 0.97
    assert ((green > red) & (green > blue))[labels == Label.VEGETATION].mean() > 0.8
    assert (np.ptp(images, axis=-1) < 20)[labels == Label.ROAD].mean() > 0.97


def test_someone_crosses_at_the_stop_and_their_box_fits_their_labels(demo):
    arrival_s, departure_s, is_crossing = demo.stops()[0]
    assert is_crossing
    middles = []
    for index in demo.stamps_s.searchsorted([arrival_s - 1, departure_s]):
        people = [box for kind, *box in demo.boxes(index) if kind == 0]
        left, top, right, bottom = max(people, key=lambda box: box[3] - box[1])
        assert bottom - top > 0.15 * SMALL[1]
        around = demo.labels(index)[:, int(left) - 3 : int(right) + 3]
        rows, columns = np.nonzero(around == Label.PERSON)
        assert (rows.min(), rows.max() + 1) == pytest.approx((top, bottom), abs=1)
        assert np.ptp(columns) + 1 == pytest.approx(right - left, abs=2)
        middles.append((left + right) / 2)
    assert min(middles) < SMALL[0] / 2 < max(middles)


def test_frames_of_many_towns_read_back_as_a_frame_folder(tmp_path):
    write_frames(tmp_path, 6, (256, 144))
    stills = read_frame_folder(tmp_path)
    assert len(stills) == 6
    assert len({still.clip for still in stills}) == 2
    assert stills[0].read_bgr().shape == (144, 256, 3)
    assert stills[0].ground_truth((256, 144), (32, 18)).sum() == pytest.approx(1)
    kinds, _, tops, _, bottoms = np.vstack([still.boxes for still in stills]).T
    assert set(kinds) == {0, 1}
    assert (bottoms - tops)[kinds == 0].max() > 0.12 * 144


def test_trees_slide_out_of_the_image_rather_than_vanish(demo):
    shares = [(demo.labels(index) == Label.VEGETATION).mean() for index in range(320, 390)]
    assert max(shares) > 0.1
    assert np.abs(np.diff(shares)).max() < 0.035


def test_a_post_stands_before_a_long_wall_that_hides_a_shed():
    def footprint(near, far, right, left):
        return [(near, right), (far, right), (far, left), (near, left)]

    post, wall = footprint(38, 38.2, 5, 5.2), footprint(5, 50, 6, 12)
    shed = footprint(30, 33, 14, 17)
    tops_m, walls_m = np.array([6.0, 9, 1]), np.array([0.0, 9, 0])
    assert back_to_front(np.array([post, wall, shed]), tops_m, walls_m).tolist() == [1, 0]


@pytest.mark.parametrize(
    "setting", [{"seed": -1}, {"duration_s": 0}, {"rate_hz": 0}, {"size": (0, 9)}, {"fog_m": 0}]
)
def test_impossible_settings_are_refused(setting):
    with pytest.raises(SettingError):
        SyntheticDrive(**setting)
