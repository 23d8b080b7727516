from dataclasses import fields

import numpy as np
import pytest

from driver_gaze_ros.core.context import Context
from driver_gaze_ros.nodes.runtime import temporary_node
from driver_gaze_ros.nodes.transport import ContextPublisher, subscribe_to_context


@pytest.mark.parametrize("points", [0, 3])
def test_a_context_crosses_dds_unchanged(points):
    random = np.random.default_rng(0)
    road, junctions = random.normal(size=(points, 2)), random.normal(size=(points, 5))
    patches = random.integers(0, 255, (2, 32, 32), np.uint8)
    sent = Context(
        1.7e9 + 0.04, -33.5, 151.2, 12.0, -7.0, -2.5, 9.0, 0.1, road, junctions, *patches
    )
    received = []
    with temporary_node("both_ends") as (node, executor):
        publisher = ContextPublisher(node)
        subscribe_to_context(node, received.append, patches=True)
        for _ in range(100):
            publisher.publish(sent)
            executor.spin_once(timeout_sec=0.05)
    assert received[0].stamp_s == sent.stamp_s
    for field in fields(Context):
        assert getattr(received[0], field.name) == pytest.approx(
            getattr(sent, field.name), abs=1e-6
        )
