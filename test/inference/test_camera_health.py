"""A camera that is frozen or black, and those that only seem so."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.core.frame import Frame
from driver_gaze_ros.inference.bearings import cell_angles
from driver_gaze_ros.inference.camera_health import CameraHealth, CameraStatus, blind_density
from driver_gaze_ros.networks.catalog import find_model
from driver_gaze_ros.networks.checkpoint import load_checkpoint

RANDOM = np.random.default_rng(0)
ROAD = np.linspace(40, 200, 360).astype(np.uint8)[:, None, None].repeat(640, 1).repeat(3, 2)


def noisy(picture, sigma=2):
    return (picture + RANDOM.normal(0, sigma, picture.shape)).clip(0, 255).astype(np.uint8)


def film(*scenes):
    """The verdict at the end of each scene: (pictures at 10 Hz, speed or None if unknown)."""
    watch, stamp_s, verdicts = CameraHealth(), 0.0, []
    for pictures, speed_mps in scenes:
        context = None if speed_mps is None else SimpleNamespace(speed_mps=speed_mps)
        for picture in pictures:
            sight = watch.see(Frame(stamp_s := stamp_s + 0.1, picture), context)
        verdicts.append(sight)
    return verdicts


LIVE, SAME = [noisy(ROAD) for _ in range(8)], [ROAD] * 8


@pytest.mark.parametrize("speed_mps", [None, 10, -2])
def test_a_camera_that_freezes_is_blind_until_its_next_picture(speed_mps):
    verdicts = film(*((pictures, speed_mps) for pictures in (LIVE, SAME[:4], SAME, LIVE[:1])))
    assert verdicts == [
        CameraStatus.CLEAR,
        CameraStatus.CLEAR,
        CameraStatus.FROZEN,
        CameraStatus.CLEAR,
    ]


def test_a_simulator_that_stands_is_clear_but_stopping_does_not_mend_a_frozen_camera():
    verdicts = film((LIVE, 5), (SAME, 2), (SAME, 0), (SAME, 10), (SAME, 0))
    # The fixes learn of the first stop a little late.
    assert verdicts == [
        CameraStatus.CLEAR,
        CameraStatus.FROZEN,
        CameraStatus.CLEAR,
        CameraStatus.FROZEN,
        CameraStatus.FROZEN,
    ]


def test_one_photograph_is_answered_until_the_vehicle_moves():
    assert film((SAME * 5, None), (SAME, 10)) == [CameraStatus.STILL, CameraStatus.FROZEN]
    assert not CameraStatus.STILL.blind


@pytest.mark.parametrize("colour", [(0, 0, 0), (16, 16, 16), (255, 255, 255), (0, 135, 0)])
def test_a_picture_of_one_colour_is_blank_whatever_its_noise(colour):
    flat = noisy(np.full_like(ROAD, colour))
    assert film(([flat], 10), (LIVE[:1], 10)) == [CameraStatus.BLANK, CameraStatus.CLEAR]


def test_a_dark_night_is_clear():
    lamp = np.zeros_like(ROAD)
    lamp[170:178, 300:308] = 200
    assert film(([noisy(lamp)], 10), ([noisy(ROAD // 16)], 10)) == [CameraStatus.CLEAR] * 2


def test_the_blind_answer_is_the_mean_prior():
    camera, ahead = Camera.from_fov((1280, 720), 110), np.radians([8, -3])
    bearings = torch.tensor(cell_angles(camera, (64, 48)) - ahead).float()
    expected = load_checkpoint(find_model("mean_prior"))(bearings[None])[0].exp().numpy()
    assert abs(blind_density(camera, ahead, (48, 64)) - expected).sum() < 0.01
