"""All the checks, in the order in which one would mend them."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from driver_gaze_ros.bringup.doctor import machine, sensors
from driver_gaze_ros.bringup.doctor.finding import Finding, Level
from driver_gaze_ros.bringup.doctor.heard import Observations
from driver_gaze_ros.bringup.graph import Process, describe
from driver_gaze_ros.bringup.supervisor import require_ros
from driver_gaze_ros.core.errors import DriverGazeError
from driver_gaze_ros.streets.load import load_map
from driver_gaze_ros.streets.road_map import RoadMap


def examine(arguments: Mapping[str, str], listen_s: float) -> Iterator[Finding]:
    """`arguments` are those of the launch."""
    nodes, road_map = {}, None
    device = arguments.get("device") or "auto"
    try:
        nodes = {process.name: process for process in describe(arguments)}
        device = _parameters(nodes["gaze_node"]).get("device", device)
        if path := _parameters(nodes["map_node"]).get("map"):
            road_map = load_map(Path(path).expanduser())
        yield Finding(Level.OK, "arguments", "The settings, the model and any files are sound.")
    except DriverGazeError as error:
        yield Finding(Level.FAULT, "arguments", str(error))
    yield machine.judge_shared_memory(shutil.disk_usage("/dev/shm").free)
    yield machine.judge_gpu(device, machine.ask_torch(device))
    try:
        require_ros()
    except DriverGazeError as error:
        yield Finding(Level.FAULT, "ROS", str(error))
        return
    if not nodes:  # so the topics are not known
        return
    from driver_gaze_ros.bringup.doctor.survey import listen

    domain = os.environ.get("ROS_DOMAIN_ID") or 0
    yield Finding(Level.OK, "ROS", f"Listening on domain {domain} for {listen_s:g} s.")
    heard = listen(nodes["gaze_node"].ros_arguments, listen_s)
    if "player_node" in nodes and not heard.statuses:
        yield Finding(Level.NOTE, "bag", "Start the replay to have its messages checked too.")
        return
    named = [role for role in heard.streams if arguments.get(f"{role}_topic")]
    yield from _judge(heard, ["image", *named, *(["fix"] if road_map else [])], road_map)


def _judge(
    heard: Observations, needed: Sequence[str], road_map: RoadMap | None
) -> Iterator[Finding]:
    streams = heard.streams
    for role in ("image", "fix", "velocity"):
        yield sensors.judge_topic(role, streams[role], role in needed)
    yield from sensors.judge_qos(heard.links)
    image_bytes = max((len(image.data) for image in heard.images), default=0)
    yield from sensors.judge_losses(streams["image"], streams["camera_info"], image_bytes)
    yield from sensors.judge_pictures(heard.images, heard.calibration)
    yield from sensors.judge_clocks(streams["image"], streams["fix"], heard.lacks_clock)
    if streams["fix"].times_s:
        yield sensors.judge_position(heard.readings, road_map)
    yield from sensors.judge_motion(heard.readings)
    yield from sensors.judge_nodes(heard.statuses)


def _parameters(process: Process) -> dict[str, Any]:
    words = process.ros_arguments
    rules = (
        rule.partition(":=")
        for flag, rule in zip(words[::2], words[1::2], strict=True)
        if flag == "-p"
    )
    return {name: json.loads(value) for name, _, value in rules}
