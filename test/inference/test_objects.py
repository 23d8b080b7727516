import numpy as np
import pytest
import torch

from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.core.context import Context
from driver_gaze_ros.core.objects import PERSON, VEHICLE
from driver_gaze_ros.inference.objects import (
    Detections,
    attend_to_objects,
    box_shares,
    decode_detections,
)
from driver_gaze_ros.networks.glance.detection import INITIAL_BIAS, detection_losses

CAMERA = Camera.from_fov((1280, 720), 90)
UNIFORM = np.full((48, 80), 1 / (48 * 80), np.float32)


def attend(right_m, kind=PERSON, score=0.9, ahead_rad=0.0, context=None):
    """Something 1.7 m tall and 0.5 m wide, 10 m ahead."""
    corners_m = np.array([[right_m - 0.25, -0.4], [right_m + 0.25, 1.3]])
    box = (corners_m / 10 * CAMERA.fx / CAMERA.size + 0.5).reshape(1, 4)
    detections = Detections(np.array([kind]), np.array([score]), box)
    return attend_to_objects(UNIFORM, detections, CAMERA, np.array([ahead_rad, 0]), context)


def left_bend(on_map, heading_error_rad=0.0, radius_m=12):
    turn = np.arange(4) * 5 / radius_m
    road = radius_m * (np.sin(turn) + 1j * (1 - np.cos(turn))) * np.exp(1j * heading_error_rad)
    road = np.column_stack([road.real, road.imag])[: 4 * on_map]
    return Context(0, 0, 0, 0, 0, 0, 6, 0 if on_map else 6 / radius_m, road, np.zeros((0, 5)))


def test_maps_that_minimise_the_loss_decode_to_their_boxes():
    boxes = torch.tensor([[[PERSON, 0.41, 0.3, 0.46, 0.7], [VEHICLE, 0.3, 0.35, 0.62, 0.68]]])
    maps = torch.tensor(INITIAL_BIAS).view(1, -1, 1, 1).repeat(1, 1, 12, 20).requires_grad_()
    optimiser = torch.optim.Adam([maps], 0.1)
    for _ in range(150):
        optimiser.zero_grad()
        sum(detection_losses(maps, boxes, torch.ones(1)).values()).backward()
        optimiser.step()
    found = decode_detections(maps[0].detach().numpy())
    assert sorted(found.classes) == [PERSON, VEHICLE]
    assert found.boxes[found.classes.argsort()] == pytest.approx(boxes[0, :, 1:].numpy(), abs=0.01)
    assert sum(detection_losses(maps, boxes * 0, torch.zeros(1)).values()) == 0


def test_an_empty_road_changes_nothing():
    detections = decode_detections(np.full((10, 12, 20), -200, np.float32))
    density, objects = attend_to_objects(UNIFORM, detections, CAMERA, np.zeros(2), None)
    assert density is UNIFORM
    assert objects == ()


def test_a_person_in_the_path_draws_attention_and_one_far_from_it_does_not():
    density, [crossing] = attend(1.5)
    assert density.sum() == pytest.approx(1)
    assert (crossing.class_name, crossing.in_path) == ("person", True)
    assert (crossing.u, crossing.height) == pytest.approx((639.5 + 96, 108.8))
    assert crossing.share > 0.15
    _, [beside] = attend(2.5)
    _, [far] = attend(6)
    assert not beside.in_path
    assert crossing.share > beside.share > 0.1 > 0.02 > far.share


def test_a_vehicle_is_reported_but_moves_no_attention():
    density, [car] = attend(0, VEHICLE)
    assert density is UNIFORM
    assert (car.class_name, car.in_path) == ("vehicle", True)


def test_the_path_starts_straight_ahead_and_not_at_the_centre():
    assert attend(4, ahead_rad=0.35)[1][0].in_path
    assert not attend(0, ahead_rad=0.35)[1][0].in_path


@pytest.mark.parametrize(
    "context", [left_bend(False), left_bend(True), left_bend(True, heading_error_rad=-0.6)]
)
def test_the_path_follows_a_bend(context):
    assert attend(-4, context=context)[1][0].in_path
    assert not attend(1.5, context=context)[1][0].in_path


def test_a_share_counts_parts_of_cells_in_the_grown_box():
    [share] = box_shares(UNIFORM, np.array([[0.103, 0.2, 0.3, 0.507]]), (1000, 500))
    assert share == pytest.approx((0.197 + 0.04) * (0.307 + 0.08))
