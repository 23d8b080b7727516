"""One checkpoint from those of a base model and of Reinforced Attention."""

from pathlib import Path

from driver_gaze_ros.core.errors import ModelError
from driver_gaze_ros.networks.checkpoint import load_checkpoint, save_checkpoint
from driver_gaze_ros.networks.header import read_header
from driver_gaze_ros.networks.reinforced.sharpened import Sharpened


def join(base: Path, attention: Path, target: Path, sigma: float, floor: float) -> None:
    """Write a checkpoint of the model `base`, sharpened by the Reinforced Attention `attention`."""
    base_header, attention_header = read_header(base), read_header(attention)
    if attention_header.architecture != "reinforced_attention":
        raise ModelError(
            f"{attention} holds {attention_header.architecture}, not reinforced_attention. "
            "Train that with config/reinforced_attention.yaml."
        )
    try:
        network = Sharpened(
            base_header.architecture, base_header.settings, attention_header.settings, sigma, floor
        )
    except ValueError as error:
        raise ModelError(f"{base} and {attention} cannot be joined: {error}.") from error
    network.base.load_state_dict(load_checkpoint(base).state_dict())
    network.attention.load_state_dict(load_checkpoint(attention).state_dict())
    notes = {"base": base_header.notes, "attention": attention_header.notes}
    # What `evaluate` warns of, if it holds for either part.
    summary = {
        "trained_on": sorted(
            {bag for part in notes.values() for bag in part.get("trained_on", ())}
        ),
        "future_velocity": any(part.get("future_velocity") for part in notes.values()),
    }
    save_checkpoint(network, target, summary | notes)
