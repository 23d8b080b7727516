"""The frames that the attention node keeps for its overlay, at 1080p and 25 Hz."""

import weakref

import pytest

from driver_gaze_ros.nodes.attention_node import FrameBuffer

PIXELS = bytes(1920 * 1080 * 3)


class Message:
    data = PIXELS


def test_memory_is_bounded_when_no_density_comes():
    frames, alive = FrameBuffer(span_s=3.0), weakref.WeakSet()
    for index in range(200):
        message = Message()
        alive.add(message)
        frames.add(index / 25, message)
        assert len(alive) * len(PIXELS) < 64e6
    assert frames.pop(199 / 25) is message


@pytest.mark.parametrize("frames_per_density", [1, 5, 8, 9, 20, 250])
@pytest.mark.parametrize("lead", [-1, 0, 2])
def test_a_model_of_any_speed_finds_its_frames(frames_per_density, lead):
    """`lead` is how many frames the gaze node is ahead of the attention node."""
    frames, found = FrameBuffer(span_s=20.0), []
    for index in range(6 * frames_per_density + 12):
        frames.add(index / 25, Message())
        if index % frames_per_density == 0:
            predicted = min(index - frames_per_density + lead, index)
            found.append(frames.pop(predicted / 25) is not None)
            frames.expect_next_density()
    assert all(found[2:])
