"""Checks of this computer, which need no ROS."""

from pathlib import Path
from typing import NamedTuple

from driver_gaze_ros.bringup.doctor.finding import Finding, Level
from driver_gaze_ros.nodes.environment import SHARED_MEMORY_NEEDED

_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"


class TorchView(NamedTuple):
    version: str
    cuda_version: str | None
    gpus: list[str]


def judge_shared_memory(free_bytes: int) -> Finding:
    free = f"/dev/shm has {free_bytes >> 20} MB free"
    if free_bytes >= SHARED_MEMORY_NEEDED:
        return Finding(Level.OK, "shared memory", f"{free}.")
    return Finding(
        Level.FAULT,
        "shared memory",
        f"{free}, and large images need {SHARED_MEMORY_NEEDED >> 20}. In Docker pass "
        "--shm-size=1g. `fastdds shm clean` frees what killed nodes left.",
    )


def judge_gpu(device: str, torch: TorchView | None) -> Finding:
    """`torch` is None where there is no call to ask it: no GPU is fitted or wanted."""
    if torch is None:
        reason = "as device:= asks" if device == "cpu" else "as there is no NVIDIA GPU"
        return Finding(Level.OK, "GPU", f"The model runs on the CPU, {reason}.")
    index = device.partition(":")[2]
    number = int(index) if index.isdecimal() else 0
    if number < len(torch.gpus):
        return Finding(Level.OK, "GPU", f"torch {torch.version} sees {torch.gpus[number]}.")
    if torch.gpus:
        text = f"There is no {device}: torch sees only {len(torch.gpus)}. Use device:=auto."
    elif torch.cuda_version is None:
        text = (
            f"torch {torch.version} is built without CUDA. Install a CUDA build (on a Jetson, "
            "NVIDIA's own), or use device:=cpu."
        )
    else:
        text = (
            f"torch {torch.version} sees no GPU. Check that nvidia-smi shows CUDA "
            f"{torch.cuda_version} or later, that CUDA_VISIBLE_DEVICES hides nothing, and that "
            "Docker has --gpus all; or use device:=cpu."
        )
    return Finding(Level.FAULT, "GPU", text)


def ask_torch(device: str) -> TorchView | None:
    if not (device.startswith("cuda") or (device == "auto" and has_nvidia_gpu())):
        return None
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    gpus = [torch.cuda.get_device_name(number) for number in range(count)]
    return TorchView(torch.__version__, torch.version.cuda, gpus)


def has_nvidia_gpu(root: Path = Path("/")) -> bool:
    """From the hardware, since a missing driver is one of the faults to find."""
    return (root / "etc/nv_tegra_release").exists() or any(
        (card / "vendor").read_text().startswith(_NVIDIA_VENDOR)
        and (card / "class").read_text().startswith(_DISPLAY_CLASS)
        for card in root.glob("sys/bus/pci/devices/*")
    )
