"""Checks of what was heard."""

from collections.abc import Iterator, Mapping
from itertools import product
from statistics import median
from typing import Any

from driver_gaze_ros.bringup.doctor.finding import Finding, Level
from driver_gaze_ros.bringup.doctor.heard import Link, Stream
from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.core.context import Fix, Velocity
from driver_gaze_ros.core.errors import InputError
from driver_gaze_ros.core.timing import AGREEMENT_S
from driver_gaze_ros.inference.camera_health import CameraHealth, CameraStatus
from driver_gaze_ros.messages.images import ImageReader
from driver_gaze_ros.nodes.environment import camera_profile
from driver_gaze_ros.streets.road_map import RoadMap
from driver_gaze_ros.streets.tracker import Tracker

_MOST_LOST = 0.1
_STOCK_SEGMENT_BYTES = 512 << 10  # of Fast DDS's shared memory
_PROFILE_MEND = (
    "Start the camera's driver with FASTRTPS_DEFAULT_PROFILES_FILE={} and reliable QoS, or use "
    "its compressed topic."
)


def judge_topic(role: str, stream: Stream, needed: bool) -> Finding:
    if stream.times_s:
        return Finding(Level.OK, role, f"{len(stream.times_s)} messages on {stream.topic}.")
    if needed or stream.published:
        return Finding(Level.FAULT, role, stream.silence)
    return Finding(Level.NOTE, role, f"{stream.silence} It is optional.")


def judge_qos(links: Mapping[str, Link]) -> Iterator[Finding]:
    faults = []
    for topic, link in links.items():
        for writer, reader in product(*link):
            deaf = f"{reader.node} hears nothing from {writer.node} on {topic}"
            if reader.reliable and not writer.reliable:
                faults.append(f"{deaf}, which is best effort. Subscribe best effort too.")
            elif reader.latched and not writer.latched:
                faults.append(f"{deaf}, which is volatile. Subscribe volatile too.")
    yield from (Finding(Level.FAULT, "QoS", fault) for fault in dict.fromkeys(faults))
    if not faults:
        yield Finding(Level.OK, "QoS", "No subscriber asks for more than its publishers offer.")


def judge_losses(images: Stream, infos: Stream, image_bytes: int) -> Iterator[Finding]:
    """When most images are lost, their stamps no longer show it. But CameraInfo, which is small
    and sent with each, does."""
    came, profile_mend = len(images.times_s), _PROFILE_MEND.format(camera_profile())
    if not came:
        if images.published and len(infos.times_s) > 1:
            text = f"CameraInfo arrives, but no image does. {profile_mend}"
            yield Finding(Level.FAULT, "losses", text)
        return
    stamps_s = {stamp_s for _, stamp_s in images.times_s}
    announced_s = {stamp_s for _, stamp_s in infos.times_s}
    sent = came + images.dropped
    if len(stamps_s & announced_s) > came / 2:  # or else CameraInfo keeps a pace of its own
        sent = max(sent, sum(stamp_s >= min(stamps_s) for stamp_s in announced_s))
    arrived = f"{came} of {sent} images of {image_bytes / 1e6:.2f} MB arrived."
    if sent - came <= max(_MOST_LOST * sent, 2):
        yield Finding(Level.OK, "losses", arrived)
    elif image_bytes > _STOCK_SEGMENT_BYTES:
        yield Finding(Level.FAULT, "losses", f"{arrived} {profile_mend}")
    else:
        yield Finding(Level.FAULT, "losses", f"{arrived} Check the driver's load and the network.")


def judge_pictures(images: list[Any], calibration: Camera | None) -> Iterator[Finding]:
    """`images` are messages from about a second apart."""
    if not images:
        return
    read, watch = ImageReader(), CameraHealth()
    try:
        frames = [read(image, second) for second, image in enumerate(images)]
    except InputError as fault:
        yield Finding(Level.FAULT, "picture", str(fault))
        return
    sight, size = [watch.see(frame, None) for frame in frames][-1], frames[-1].size
    shown = "{}×{}".format(*size)
    if sight is CameraStatus.BLANK:
        yield Finding(Level.FAULT, "picture", "It is black or blank. Check the lens and exposure.")
    elif sight is not CameraStatus.CLEAR:
        text = "It does not change. Unless that is meant, restart the camera's driver."
        yield Finding(Level.NOTE, "picture", text)
    else:
        yield Finding(Level.OK, "picture", f"{shown}, and readable.")
    if calibration is None:
        text = "There is none, so fov_deg is used. Set it, or publish CameraInfo beside the image."
        yield Finding(Level.NOTE, "calibration", text)
    elif not calibration.fits(size):
        text = "It is for {}×{}, and frames are {}. Calibrate the camera in this mode."
        yield Finding(Level.FAULT, "calibration", text.format(*calibration.size, shown))
    else:
        yield Finding(Level.OK, "calibration", f"The focal length is {calibration.fx:.0f} px.")


def judge_clocks(images: Stream, fixes: Stream, lacks_clock: bool) -> Iterator[Finding]:
    if lacks_clock:
        text = "Nothing publishes /clock. Play the bag with --clock, or leave out use_sim_time:=."
        yield Finding(Level.FAULT, "clocks", text)
    stuck = [s for s in (images, fixes) if len(s.times_s) > 1 == len({t for _, t in s.times_s})]
    for stream in stuck:
        # Arrival times stand in, except that a repeated stamp on a fix marks a stale position.
        level = Level.FAULT if stream is fixes and fixes.times_s[0][1] else Level.NOTE
        text = f"The stamps on {stream.topic} never change. Have its driver stamp each message."
        yield Finding(level, "clocks", text)
    if stuck or not (images.times_s and fixes.times_s):
        return
    ahead_s = median(_camera_ahead_s(images, *times_s) for times_s in fixes.times_s)
    if abs(ahead_s) <= AGREEMENT_S:
        text = f"The camera's and the receiver's are {abs(ahead_s):.2f} s apart."
        yield Finding(Level.OK, "clocks", text)
    else:
        yield Finding(
            Level.FAULT,
            "clocks",
            f"The camera's is {abs(ahead_s):.1f} s {'ahead of' if ahead_s > 0 else 'behind'} the "
            "receiver's, which the graph can allow for only roughly. Have both drivers stamp by "
            "one clock, kept with chrony or PTP.",
        )


def _camera_ahead_s(images: Stream, arrival_s: float, stamp_s: float) -> float:
    frame_arrival_s, frame_stamp_s = min(images.times_s, key=lambda t: abs(t[0] - arrival_s))
    return (frame_stamp_s - frame_arrival_s) - (stamp_s - arrival_s)


def judge_position(readings: list[Fix | Velocity], road_map: RoadMap | None) -> Finding:
    """For a receiver that was heard."""
    if not (fixes := [item for item in readings if isinstance(item, Fix)]):
        text = "The receiver has none that is usable. Give its antenna a view of the sky."
        return Finding(Level.FAULT, "position", text)
    lat, lon = fixes[-1].lat, fixes[-1].lon
    place = f"{lat:.3f} {lon:.3f}"
    fetch = f"Get one with `driver-gaze map fetch --point {place} --radius 3000 -o here.map`."
    if road_map is None:
        return Finding(Level.NOTE, "position", f"Without map:= there is no road ahead. {fetch}")
    plane = road_map.projection
    if road_map.covers(*plane.to_metres(lat, lon)):
        return Finding(Level.OK, "position", f"{place} is on the map.")
    text = f"{place} is outside the map, which lies around {plane.lat:.3f} {plane.lon:.3f}. {fetch}"
    return Finding(Level.FAULT, "position", text)


def judge_motion(readings: list[Fix | Velocity]) -> Iterator[Finding]:
    """Whatever the map node would say of them."""
    if set(map(type, readings)) != {Fix, Velocity}:
        return
    tracker = Tracker(None)
    for item in readings:
        if isinstance(item, Fix):
            tracker.add_fix(item)
        else:
            tracker.add_velocity(item)
    if warnings := [fault.message for fault in tracker.faults()]:
        yield Finding(Level.FAULT, "motion", " ".join(warnings))
    else:
        yield Finding(Level.OK, "motion", "The velocity agrees with the fixes.")


def judge_nodes(statuses: Mapping[str, str]) -> Iterator[Finding]:
    """These are only notes: a cause among them that is a fault has a check of its own."""
    for name, message in sorted(statuses.items()):
        yield Finding(Level.OK if message == "OK" else Level.NOTE, "node", f"{name}: {message}")
