"""SCOUT+ through the real processes. The weights are random: the tests are of what reaches them."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from diagnostic_msgs.msg import DiagnosticStatus
from live import launched
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from driver_gaze_ros.cli.predict import predict
from driver_gaze_ros.core.context import PatchStyle
from driver_gaze_ros.drives.synthetic.drive import SyntheticDrive, write_synthetic
from driver_gaze_ros.inference.drawing import saliency_image
from driver_gaze_ros.messages.conversions import image_array, image_message, time_message
from driver_gaze_ros.messages.sensors import stamp_of
from driver_gaze_ros.networks.checkpoint import save_checkpoint
from driver_gaze_ros.networks.scout_plus import ScoutPlus
from driver_gaze_ros.streets.load import load_map
from driver_gaze_ros.streets.tracker import Tracker

DENSITY, PATCH = "/driver_gaze/density", "/driver_gaze/map/patch"
EAGER = {"backend": "eager", "device": "cpu"}  # an export to ONNX would take longer than the test
CAMERA_HZ, CLIP_HZ, FRAMES = 50, 25, 100


def checkpoint_of(folder, **settings):
    torch.manual_seed(0)
    network = ScoutPlus(heads=[1, 2, 4, 8], output_stride=4, **settings).eval()
    with torch.no_grad():
        for fusion in network.fusion.values():
            fusion.attention.in_proj_weight *= 4  # sharper attention, so that the map matters
    save_checkpoint(network, folder / "scout.safetensors", {})
    return network, folder / "scout.safetensors"


def correlation(first, second):
    return np.corrcoef(np.ravel(first), np.ravel(second))[0, 1]


@pytest.fixture(scope="module")
def replay(tmp_path_factory):
    """A quick network with a patch style of its own, on a 10 Hz drive with GPS and a map."""
    small = {"width": 12, "depths": [1, 1, 1, 1], "frame_size": [96, 64], "fused_blocks": [2]}
    style = {"radius_m": 50, "road_width_m": 3, "route": True}
    folder = tmp_path_factory.mktemp("replay")
    _, checkpoint = checkpoint_of(folder, **small, **style)
    drive = SyntheticDrive(0, duration_s=4, size=(160, 90), rate_hz=10)
    files = {
        "bag": folder / "01",
        "map": write_synthetic(drive, folder / "01"),
        "model": checkpoint,
    }
    with launched(**files, **EAGER) as graph:
        graph.listen({DENSITY: Image, PATCH: Image})
        assert graph.until_it_ends() == 0
    return SimpleNamespace(received=graph.received, drive=drive, **files)


def test_the_map_node_draws_the_patch_that_the_checkpoint_asks_for(replay):
    def agreement(style):
        tracker, found = Tracker(load_map(replay.map), style), []
        fixes, velocities = replay.drive.fixes(), replay.drive.velocities()
        for message in replay.received[PATCH][::10]:
            while velocities and velocities[0].stamp_s <= stamp_of(message):
                tracker.add_signal(replace(velocities.pop(0), converted=True))
            while fixes and fixes[0].stamp_s <= stamp_of(message):
                tracker.add_fix(fixes.pop(0))
            drawn = tracker.context(stamp_of(message), patches=True).patch
            found.append(correlation(drawn, image_array(message)))
        return np.nanmedian(found)

    assert agreement(PatchStyle(radius_m=50, road_width_m=3)) > 0.9
    assert agreement(PatchStyle(radius_m=50)) < 0.8
    assert agreement(PatchStyle(road_width_m=3)) < 0.8


def test_live_maps_are_those_of_predict_with_the_same_map(replay, tmp_path):
    def error(map_path, output):
        predict(replay.bag, output, str(replay.model), map_path, save_maps=True, **EAGER)
        errors = []
        for message in replay.received[DENSITY]:
            index = np.abs(replay.drive.stamps_s - stamp_of(message)).argmin()
            saved = cv2.imread(str(output / "maps" / f"{index:06d}.png"), cv2.IMREAD_UNCHANGED)
            live = saliency_image(image_array(message), saved.shape[::-1], np.uint16)
            errors.append(np.abs(live / 65535 - saved / 65535).mean())
        return np.median(errors)

    assert len(replay.received[DENSITY]) > len(replay.drive.stamps_s) / 4
    # Random weights give much the same map for any input, so the error needs a yardstick.
    assert error(replay.map, tmp_path / "with") < 0.5 * error(None, tmp_path / "without")


@pytest.fixture(scope="module")
def overrun(town, tmp_path_factory):
    """A slow network behind a fast camera, with no GPS. Predictions are kept by frame number,
    with how many frames had been sent when it came."""
    network, checkpoint = checkpoint_of(tmp_path_factory.mktemp("slow"), width=48)
    # Each pixel swells and fades slowly, so a frame lost on a busy machine changes a clip little.
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, (224, 224, 3)).astype(np.float32)
    noise = np.array([127 + 127 * np.cos(phases + index / 10) for index in range(FRAMES)])
    road = cv2.resize(town.drive.render(0), (224, 224))  # noise alone looks like a covered lens
    frames = np.uint8(0.75 * road + 0.25 * noise)
    sent, predictions = [], {}
    with launched(model=checkpoint, **EAGER) as graph:
        camera = graph.node.create_publisher(Image, "/camera/image_raw", FRAMES)

        def send():
            if (index := len(sent)) < FRAMES:
                header = Header(stamp=time_message(1000 + index / CAMERA_HZ))
                camera.publish(image_message(header, frames[index], "rgb8"))
                sent.append(index)

        def keep(message):
            index = round((stamp_of(message) - 1000) * CAMERA_HZ)
            predictions[index] = SimpleNamespace(density=image_array(message), sent=len(sent))

        graph.node.create_subscription(Image, DENSITY, keep, FRAMES)
        graph.until(lambda: camera.get_subscription_count() and graph.status("/gaze_node"))
        graph.node.create_timer(1 / CAMERA_HZ, send)
        graph.until(lambda: FRAMES - 1 in predictions)
        graph.until(lambda: graph.says("/map_node", "gps/fix"))
    statuses = [status for message in graph.received["/diagnostics"] for status in message.status]
    return SimpleNamespace(
        network=network, frames=frames, predictions=predictions, statuses=statuses
    )


def error_of(overrun, frames, patch_level=0):
    """How far the prediction to the last of these frames is from the network's own for them."""
    clip = torch.from_numpy(overrun.frames[frames])[None]
    patch = torch.full((1, 1, 128, 128), patch_level, dtype=torch.uint8)
    with torch.inference_mode():
        expected = overrun.network(clip, patch)[0].exp().numpy()
    return np.abs(overrun.predictions[frames[-1]].density - expected).sum()


def clip_ending_at(index):
    return index - CAMERA_HZ // CLIP_HZ * np.arange(16)[::-1]


def test_a_slow_model_skips_to_the_newest_frame(overrun):
    predicted = list(overrun.predictions)
    assert predicted == sorted(predicted)
    assert len(predicted) < FRAMES / 2
    # After each prediction, it takes the frame that is then the newest.
    newest = [prediction.sent - 1 for prediction in overrun.predictions.values()]
    assert np.median(np.subtract(newest[:-1], predicted[1:])) < np.median(np.diff(predicted)) / 2


def test_a_slow_models_clips_hold_the_frames_that_it_skipped(overrun):
    predicted, ratios = np.array(list(overrun.predictions)), []
    for clip in map(clip_ending_at, predicted[predicted >= CAMERA_HZ][-3:]):
        with_gaps = predicted[np.abs(predicted - clip[:, None]).argmin(1)]
        ratios.append(error_of(overrun, clip) / error_of(overrun, with_gaps))
    assert min(ratios) < 0.5


def test_with_no_fix_the_patch_is_blank(overrun):
    clip = clip_ending_at(FRAMES - 1)
    assert error_of(overrun, clip) < 0.5 * error_of(overrun, clip, patch_level=255)


def test_diagnostics_say_that_there_is_no_fix(overrun):
    warnings = {(s.name, s.message) for s in overrun.statuses if s.level == DiagnosticStatus.WARN}
    assert any(name == "/gaze_node" and "No GPS position" in said for name, said in warnings)
    assert any(name == "/map_node" and "/gps/fix" in said for name, said in warnings)


def test_without_weights_the_launch_says_how_to_get_them(driver_gaze):
    said = " ".join(driver_gaze("launch", "model:=scout_plus", ok=False).stderr.split())
    assert "driver-gaze import-scout" in said
    assert "driver-gaze train config/scout_plus.yaml" in said
