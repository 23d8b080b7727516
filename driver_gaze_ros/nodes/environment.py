"""The environment variables under which the graph runs well, and in private."""

import os
import secrets
import shutil

from driver_gaze_ros.core.files import share_dir

_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
SHARED_MEMORY_NEEDED = 512 << 20


def tuning() -> dict[str, str]:
    """What makes large images fast. Nothing that the user has set is overridden."""
    variables = {
        # Or glibc gives each image's memory back to the kernel, and faults it in again.
        "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
        "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
        # The nodes already share the cores; thread pools would only fight over them.
        "OPENBLAS_NUM_THREADS": "1",
        "OPENCV_FOR_THREADS_NUM": "1",
    }
    if _profile_suits():
        variables |= dict.fromkeys(_PROFILE_VARIABLES, camera_profile())
    return {name: value for name, value in variables.items() if name not in os.environ}


def camera_profile() -> str:
    """The Fast DDS profile that a publisher of large images needs."""
    return str(share_dir() / "config" / "fastdds.xml")


def use_small_segment() -> None:
    """For a process that sends no camera frames, before it starts ROS. A user's profile stays."""
    for name in _PROFILE_VARIABLES:
        if os.environ.get(name) == camera_profile():
            os.environ[name] = str(share_dir() / "config" / "fastdds_small.xml")


def _profile_suits() -> bool:
    return (
        not any(name in os.environ for name in (*_PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS"))
        # The profile's UDP transport would reach past this machine despite that setting.
        and os.environ.get("ROS_LOCALHOST_ONLY") != "1"
        and shutil.disk_usage("/dev/shm").free >= SHARED_MEMORY_NEEDED
    )


def isolate() -> None:
    """Put this process and its children on a ROS domain of their own, on this machine only, so
    that made-up sensor data never reaches a vehicle."""
    taken = {0, int(os.environ.get("ROS_DOMAIN_ID") or 0)}
    os.environ["ROS_DOMAIN_ID"] = str(secrets.choice(sorted(set(range(20, 100)) - taken)))
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "CYCLONEDDS_URI", *_PROFILE_VARIABLES):
        os.environ.pop(name, None)
    os.environ.update(tuning())


EXIT_MISCONFIGURED = 78  # EX_CONFIG: starting again would fail the same way
