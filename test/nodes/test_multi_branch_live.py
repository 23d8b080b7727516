"""Multi-branch with Reinforced Attention through the real processes, with random weights."""

import csv
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from live import launched
from reduced import ATTENTION, MULTI_BRANCH, save_segformer
from sensor_msgs.msg import Image, PointCloud2
from visualization_msgs.msg import MarkerArray

from driver_gaze_ros.cli.predict import predict
from driver_gaze_ros.cli.sharpen import sharpen
from driver_gaze_ros.messages.conversions import cloud_array, image_array
from driver_gaze_ros.messages.sensors import stamp_of
from driver_gaze_ros.networks.checkpoint import save_checkpoint
from driver_gaze_ros.networks.multi_branch import MultiBranch
from driver_gaze_ros.networks.reinforced import ReinforcedAttention

TOPICS = {
    "/driver_gaze/glimpses": PointCloud2,
    "/driver_gaze/attention_markers": MarkerArray,
    "/driver_gaze/overlay": Image,
}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    pytest.importorskip("transformers")
    folder = tmp_path_factory.mktemp("multi_branch_ra")
    base = MultiBranch(**MULTI_BRANCH | {"segmenter": save_segformer(folder / "segformer")})
    agent = ReinforcedAttention(**ATTENTION)
    with torch.no_grad():
        agent.core[0].weight *= 3  # so that the point moves with what it senses
    for name, network in (("base", base), ("agent", agent)):
        save_checkpoint(network, folder / name, {})
    sharpen(str(folder / "base"), str(folder / "agent"), folder / "model.safetensors")
    return folder / "model.safetensors"


@pytest.fixture(scope="module")
def received(town, checkpoint):
    """With no map: speed and course need none."""
    with launched(bag=town.bag, model=checkpoint, backend="eager", device="cpu") as graph:
        graph.listen(TOPICS)
        assert graph.until_it_ends() == 0
    clouds, arrays, overlays = (graph.received[topic] for topic in TOPICS)
    markers = {stamp_of(array.markers[0]): array.markers for array in arrays}
    overlays = {stamp_of(overlay): overlay for overlay in overlays}
    return [
        SimpleNamespace(
            stamp_s=s, glimpses=cloud_array(glimpses), markers=markers[s], overlay=overlays[s]
        )
        for glimpses in clouds
        if (s := stamp_of(glimpses)) in markers and s in overlays
    ]


def test_the_live_point_is_that_of_predict(received, town, checkpoint, tmp_path):
    predict(town.bag, tmp_path, str(checkpoint), backend="eager", device="cpu")
    with (tmp_path / "attention.csv").open() as file:
        offline = np.float64([(row["ra_u"], row["ra_v"]) for row in csv.DictReader(file)])
    indices = [np.abs(town.drive.stamps_s - prediction.stamp_s).argmin() for prediction in received]
    misses_px = np.hypot(
        *(offline[indices] - [prediction.glimpses[-1, :2] for prediction in received]).T
    )
    assert len(received) > 10
    assert np.median(misses_px) < 0.5 * np.hypot(*offline.std(0))


def test_the_markers_point_along_the_glimpses_and_at_the_point(received, town):
    prediction = received[-1]
    assert prediction.glimpses[0] == pytest.approx([319.5, 179.5, 640 / 3, 360 / 3])
    markers = {marker.ns: marker for marker in prediction.markers}
    places = [*markers["glimpses"].points, markers["reinforced_attention"].pose.position]
    pixels = town.drive.focal_px * np.array([(p.x / p.z, p.y / p.z) for p in places])
    assert pixels + np.array([319.5, 179.5]) == pytest.approx(prediction.glimpses[:, :2], abs=0.01)


def test_the_overlay_shows_the_point_and_the_last_glimpse(received):
    *_, glimpse, point = received[-1].glimpses
    edge = glimpse[0] + glimpse[2] / 2 * np.sign(319.5 - glimpse[0]), glimpse[1]
    for u, v in np.round([point[:2], edge]).astype(int):
        assert image_array(received[-1].overlay)[v, u].tolist() == [255, 230, 0]
