"""The sensor topics of a drive: their default names, and finding them among others."""

from collections.abc import Mapping

from driver_gaze_ros.core.errors import InputError, SeveralTopicsError

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"

TYPES = {
    "image": (IMAGE, COMPRESSED_IMAGE),
    "camera_info": ("sensor_msgs/msg/CameraInfo",),
    "fix": ("sensor_msgs/msg/NavSatFix",),
    "velocity": ("geometry_msgs/msg/TwistStamped", "geometry_msgs/msg/TwistWithCovarianceStamped"),
    "gaze": ("geometry_msgs/msg/PointStamped",),
}
# Relative, so that a namespace applies.
NAMES = {
    "image": "camera/image_raw",
    "camera_info": "camera/camera_info",
    "fix": "gps/fix",
    "velocity": "gps/vel",
    "gaze": "driver/gaze",
}
# For training and evaluation. Being under driver_gaze/, none is ever taken for a sensor.
ANNOTATIONS = {
    "labels": "driver_gaze/truth/labels",
    "fixations": "driver_gaze/truth/fixations",
    "truth_map": "driver_gaze/truth/map",
    "classes": "driver_gaze/truth/classes",
}
SELECTABLE_ROLES = ("image", "fix", "velocity", "gaze")
COMPRESSED = "/compressed"


def default_name(role: str, message_type: str) -> str:
    return (NAMES | ANNOTATIONS)[role] + (COMPRESSED if message_type == COMPRESSED_IMAGE else "")


def camera_info_topic(image_topic: str) -> str:
    return f"{_parent(image_topic.removesuffix(COMPRESSED))}/camera_info"


def candidates(role: str, topics: Mapping[str, str]) -> list[str]:
    """The `topics` (name to type) whose type suits `role`, apart from our own outputs."""
    fitting = (name for name, kind in topics.items() if kind in TYPES[role])
    return sorted(name for name in fitting if "/driver_gaze/" not in name)


def find_topics(topics: Mapping[str, str], chosen: Mapping[str, str]) -> dict[str, str]:
    """The topic for each role that has one: the user's choice, or else the only one that fits.

    Predictions need no gaze, so several gaze topics are an error only if `chosen` has that role.
    """
    found: dict[str, str] = {}
    for role in SELECTABLE_ROLES:
        names = candidates(role, topics)
        if topic := chosen.get(role):
            found[role] = "/" + topic.lstrip("/")
            if topics.get(found[role]) not in TYPES[role]:
                available = ", ".join(names) or "none"
                raise InputError(f"The bag has no {role} topic {topic}. It has: {available}.")
            continue
        names = _likeliest(role, names, found)
        if len(names) == 1:
            found[role] = names[0]
        elif names and (role != "gaze" or role in chosen):
            raise SeveralTopicsError(role, names)
    # A drive without video still has its CameraInfo, under the default name.
    info_topic = camera_info_topic(found.get("image", f"/{NAMES['image']}"))
    if info_topic in topics:
        found["camera_info"] = info_topic
    return found


def find_annotations(topics: Mapping[str, str]) -> dict[str, str]:
    """The topic for each role of `ANNOTATIONS` that has one."""
    pairs = ((role, name) for role in ANNOTATIONS for name in topics)
    return {role: name for role, name in pairs if name == f"/{default_name(role, topics[name])}"}


def _likeliest(role: str, names: list[str], found: Mapping[str, str]) -> list[str]:
    """Narrow down the candidates for a role, given the topics `found` for earlier roles."""
    names = [name for name in names if not name.endswith("/compressedDepth")]
    # Prefer a raw topic to its own compressed copy.
    names = [n for n in names if not (n.endswith(COMPRESSED) and _parent(n) in names)]
    # Commands and clicked points share these types, so the name must agree too.
    if role == "velocity":
        names = [n for n in names if "fix" in found and _parent(n) == _parent(found["fix"])]
        names = [name for name in names if "cmd" not in name]
    if role == "gaze":
        names = [name for name in names if "gaze" in name]
    return [n for n in names if n.removesuffix(COMPRESSED) == f"/{NAMES[role]}"] or names


def _parent(topic: str) -> str:
    return topic.rpartition("/")[0]
