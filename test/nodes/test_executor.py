from time import monotonic

import pytest
from rosgraph_msgs.msg import Clock

from driver_gaze_ros.messages.conversions import time_message
from driver_gaze_ros.nodes.runtime import ThrottlingExecutor, now_s, temporary_node, wall_timer


def test_a_fast_clock_is_read_at_50_hz_at_most_and_its_last_tick_is_not_missed():
    with temporary_node("follower", ["-p", "use_sim_time:=true"]) as (node, executor):
        executor.remove_node(node)
        throttling = ThrottlingExecutor()
        clock, ticks, times_s = node.create_publisher(Clock, "/clock", 1), [], set()

        def tick():
            times_s.add(now_s(node))
            if len(times_s) < 10:
                ticks.append(len(ticks) + 1)
                clock.publish(Clock(clock=time_message(ticks[-1])))
            elif now_s(node) == pytest.approx(ticks[-1]):
                throttling.request_stop()

        wall_timer(node, 0.001, tick)
        start_s = monotonic()
        throttling.spin_node(node)
    assert len(times_s) <= 2 + 50 * (monotonic() - start_s)
