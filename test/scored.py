"""Small bags, folders and models whose scores are known, and a reader for the page."""

from html.parser import HTMLParser

import cv2
import numpy as np
import torch

from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.core.frame import FrameInfo
from driver_gaze_ros.core.gaze import Gaze, truth_map
from driver_gaze_ros.drives.bag_writer import write_bag
from driver_gaze_ros.drives.drive import Drive, Labels, interleave
from driver_gaze_ros.networks.base import log_normalise
from driver_gaze_ros.networks.checkpoint import save_checkpoint
from driver_gaze_ros.networks.glance.mean_prior import MeanPrior

SIZE, SIGMA_PX = (1920, 1080), 60
CENTRE, LEFT = (959.5, 539.5), (405.0, 539.5)  # the second is 30° from the first
TURN = {"action": "lateral", "lateral": "turn_left", "crossing": "signalized", "priority": "yield"}
SCRIPT = [  # two seconds each: where gaze rests, and the labels
    (CENTRE, {"action": "maintain", "lateral": "none"}),
    (LEFT, TURN | {"subsequence": "k"}),
    (LEFT, TURN | {"left_out": "u_turn"}),
    (None, {"action": "stopped"}),
]


def scripted(path, script=SCRIPT, **notes):
    """A bag without images. Each part has 16 frames, all within reach of its one gaze sample."""
    ticks, gaze, labels = [], [], []
    for number, (point, values) in enumerate(script):
        start_s = 100 + 2 * number
        ticks += [FrameInfo(start_s + frame / 50, SIZE) for frame in range(16)]
        gaze.append(Gaze(start_s, *point) if point else Gaze(start_s, np.nan, np.nan, 4))
        labels.append(Labels(start_s, values))
    events = interleave(ticks, gaze, labels, camera=Camera.from_fov(SIZE, 90))
    write_bag(Drive(events, notes=notes), path)
    return path


def prior(path, right_deg=0.0, sigma_deg=np.inf, **notes):
    """A checkpoint that always looks one way, or with no σ, everywhere alike."""
    network = MeanPrior()
    down, across = (torch.arange(n) - n // 2 for n in network.log_map.shape[1:])
    distances = ((across - right_deg) ** 2 + down[:, None] ** 2) / sigma_deg**2
    network.log_map = log_normalise(-0.5 * distances.clamp_max(30)[None])
    save_checkpoint(network, path, notes)
    return str(path)


STILL_SIZE = 160, 90
STILL_CENTRE, STILL_LEFT = (79.5, 44.5), (30.0, 44.5)


def write_frame(folder, name, looked_at=STILL_CENTRE, seed=0):
    """Random blocks as the frame, and a map that is blank without `looked_at`."""
    blocks = np.random.default_rng(seed).integers(0, 256, (9, 16, 3), np.uint8)
    gaze = np.zeros(STILL_SIZE[::-1])
    if looked_at:
        gaze = truth_map(np.array([looked_at]), STILL_SIZE, 12, STILL_SIZE)
        gaze = 255 * gaze / gaze.max()
    for part, image in (
        ("frames", cv2.resize(blocks, STILL_SIZE, interpolation=cv2.INTER_NEAREST)),
        ("maps", gaze.astype(np.uint8)),
    ):
        (folder / part / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / part / name), image)


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data
