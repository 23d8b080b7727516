"""The shipped glance, through the code that serves it."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from driver_gaze_ros import Predictor
from driver_gaze_ros.core.camera import Camera, CameraConfig
from driver_gaze_ros.core.context import Context, Fix, Velocity
from driver_gaze_ros.core.files import share_dir
from driver_gaze_ros.core.frame import Frame, FrameInfo
from driver_gaze_ros.drives.bag_reader import Bag
from driver_gaze_ros.drives.drive import Drive, interleave
from driver_gaze_ros.drives.playback import Playback
from driver_gaze_ros.drives.sources import open_drive
from driver_gaze_ros.drives.tracks import read_track
from driver_gaze_ros.inference.preprocessor import Preprocessor
from driver_gaze_ros.networks.catalog import BLENDS, find_model, without_frames
from driver_gaze_ros.streets.load import load_map

SIZE = 1920, 1080
KITTI = Camera((1241, 376), 718.9, 718.9, 607.2, 185.2)


class Model:
    def __init__(self, checkpoint):
        self.predictor = Predictor(checkpoint)

    def on(self, events, road_map=None, config=None, every=1):
        self.predictor.preprocessor = Preprocessor(self.predictor.inputs, config, road_map)
        frames = Playback(Drive(iter(events)), self.predictor, every)
        return np.array([frame.prediction.density for frame in frames if frame.prediction])

    def bending(self, radius_m, config=None, on_map=True):
        """After ten seconds at 10 m/s on a circle; a positive radius turns left."""
        turn = np.arange(25) * 5 / radius_m
        road = radius_m * np.column_stack([np.sin(turn), 1 - np.cos(turn)])[: 25 * on_map]
        preprocessor, rate = Preprocessor(self.predictor.inputs, config), 10 / radius_m
        for s in np.arange(0, 10.1, 0.5):
            preprocessor.add_context(
                Context(s, 0, 0, 0, 0, rate * s, 10, rate, road, np.zeros((0, 5)))
            )
        return self.predictor.run(preprocessor.add_frame(FrameInfo(10.0, SIZE))).density


@pytest.fixture(scope="module")
def glance():
    return Model(find_model("glance"))


@pytest.fixture(scope="module")
def context():
    return Model(without_frames(find_model("glance")))


def centre(densities):
    """Across, as a share of the width."""
    columns = densities.shape[-1]
    return densities.sum(-2) @ (np.arange(columns) + 0.5) / columns


def correlations(these, those):
    return np.array(
        [np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in zip(these, those, strict=True)]
    )


def spoiled(reading):
    match reading:
        case Frame():
            return replace(reading, pixels=reading.pixels[:, ::-1])
        case Fix():
            return replace(reading, lat=reading.lat + 1e-4)
        case Velocity():
            return replace(reading, east_mps=reading.north_mps)
        case Camera():
            return replace(reading, fx=reading.fx / 2)
    return reading


@pytest.mark.parametrize("gps_early_s", [0, 0.9])
def test_nothing_stamped_after_a_frame_changes_its_prediction(glance, town, gps_early_s):
    """Not even if it arrives first, as a fix does when the camera is slow."""

    def arrival_s(event):
        return event[0] - gps_early_s * isinstance(event[1], Fix | Velocity)

    events = sorted(Bag(town.bag).drive().events, key=arrival_s)
    road_map, last = load_map(town.map), 39  # the frame just before a fix
    cut_s = town.drive.stamps_s[last] + 1e-3
    changed = [(at_s, spoiled(reading) if at_s > cut_s else reading) for at_s, reading in events]
    before, after = glance.on(events, road_map), glance.on(changed, road_map)
    assert np.array_equal(before[: last + 1], after[: last + 1])
    assert not np.allclose(before[last + 1], after[last + 1])


def test_without_a_fix_the_scene_alone_decides(glance, town):
    events = [(0, Frame(0, town.drive.render(0)))]
    scene = Model(share_dir() / "models/glance_student.safetensors").on(events)
    scene = scene ** BLENDS["glance"]["sharpness"]
    assert glance.on(events) == pytest.approx(scene / scene.sum(), abs=1e-6)


def test_without_a_fix_or_a_frame_it_is_the_mean_map(context):
    events = [(0, FrameInfo(0, SIZE))]
    assert context.on(events) == pytest.approx(Model(find_model("mean_prior")).on(events), abs=1e-5)


@pytest.mark.parametrize("on_map", [True, False])
def test_a_bend_draws_gaze_into_it(context, on_map):
    left, straight, right = (centre(context.bending(r, on_map=on_map)) for r in (60, 1e6, -60))
    assert straight == pytest.approx(0.5, abs=0.02)
    assert left < straight - 0.04
    assert right > straight + 0.04


def test_left_hand_traffic_is_the_mirror_image(context):
    mirrored = context.bending(-60, CameraConfig(left_hand_traffic=True))
    assert mirrored[:, ::-1] == pytest.approx(context.bending(60), abs=1e-6)


def test_the_context_lies_in_angles_about_straight_ahead(context):
    def peak_deg(config):
        density = context.bending(60, config)
        weights = density.sum(0) ** 8
        pixel = np.array([[centre(weights[None] / weights.sum()) * SIZE[0], 540]])
        return np.degrees(config.camera(SIZE, None).angles(pixel)[0, 0])

    assert peak_deg(CameraConfig(fov_deg=60)) == pytest.approx(
        peak_deg(CameraConfig(fov_deg=110)), abs=1
    )
    askew = CameraConfig(straight_ahead=(0.6, 0.5))  # 11.3° to the right
    assert peak_deg(askew) == pytest.approx(peak_deg(CameraConfig()) + 11.3, abs=1)


def test_straight_ahead_is_learned_from_the_scene(glance, town):
    """A crop moves the vanishing point to (220, 180) of 540×250."""
    image = town.drive.render(0)[:250, 100:]
    flickering = (cv2.add(image, (index % 2,) * 4) for index in range(150))  # so not frozen
    frames = (Frame(index / 5, pixels) for index, pixels in enumerate(flickering))
    fixes = [Fix(float(s), 45 + s * 1e-4, 7.0) for s in range(30)]
    glance.on(interleave(frames, fixes))
    expected = Camera.from_fov((540, 250), 90).angles(np.array([[220, 180]]))[0]
    learned = glance.predictor.preprocessor.straight_ahead.angles(Camera.from_fov((540, 250), 90))
    assert np.degrees(learned) == pytest.approx(np.degrees(expected), abs=2.5)


def test_the_context_pulls_attention_into_a_real_ramp(glance, data):
    ramp = data / "kitti" / "ramp"

    def centres(track):
        events = [(0, KITTI), *open_drive(ramp.with_suffix(".mp4"), track=track).events]
        return centre(glance.on(events, load_map(ramp.with_suffix(".osm"))))

    pull = centres(ramp.with_suffix(".csv")) - centres(None)
    assert pull[10:].min() > 0
    assert pull[10:].mean() > 0.02


def test_the_rate_of_fixes_and_a_velocity_matter_little(context, data):
    road_map = load_map(data / "kitti" / "loops.osm")
    track = read_track(data / "kitti" / "loops.csv")[:1000]
    stamps_s, lat, lon = np.array([(f.stamp_s, f.lat, f.lon) for f in track]).T
    east, north = road_map.projection.to_metres(lat, lon)
    velocities = list(map(Velocity, stamps_s[1:], np.diff(east) * 10, np.diff(north) * 10))

    def at(rate_hz, *velocity):
        times_s = np.arange(0, stamps_s[-1], 1 / rate_hz)
        fixes = map(
            Fix, times_s, np.interp(times_s, stamps_s, lat), np.interp(times_s, stamps_s, lon)
        )
        return context.on(
            interleave((FrameInfo(s, SIZE) for s in stamps_s), fixes, *velocity), road_map, every=5
        )

    trained_on = at(1)
    for other in (at(1, velocities), at(10), at(100), at(100, velocities)):
        assert correlations(trained_on, other).mean() > 0.9


def test_offline_too_a_black_camera_gets_the_mean_map(glance):
    black = [Frame(0, np.zeros((360, 640, 3), np.uint8))]
    [fallback] = glance.on(interleave(black))
    [usual] = Model(find_model("mean_prior")).on(interleave(black))
    usual = cv2.resize(usual, fallback.shape[::-1])
    assert np.corrcoef(fallback.ravel(), usual.ravel())[0, 1] > 0.99
