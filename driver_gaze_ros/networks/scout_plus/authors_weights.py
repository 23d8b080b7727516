"""From a state dict that the SCOUT authors' code saved to our network."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from driver_gaze_ros.core.errors import ModelError
from driver_gaze_ros.networks.scout_plus.authors_config import settings_from
from driver_gaze_ros.networks.scout_plus.decoder import stack_taps
from driver_gaze_ros.networks.scout_plus.map_decoder import fold
from driver_gaze_ros.networks.scout_plus.network import ScoutPlus
from driver_gaze_ros.networks.scout_plus.renaming import MLP_NAMES, rename
from driver_gaze_ros.networks.weights import read_tensors

_NAMES = {
    r"^backbone(_3d)?\.": "encoder.",
    r"\.layers\.(\d)\.blocks\.": r".stages.\1.",
    r"\.downsamples\.": ".merges.",
    **MLP_NAMES,
    **{rf"^multihead_attn\.{index}\.": f"fusion.{4 - index}.attention." for index in range(4)},
    **{rf"^norm\.{index}\.": f"fusion.{4 - index}.norm." for index in range(4)},
    **{rf"\.convtsp{index + 1}\.(0|conv3_1)\.": f".rounds.{index}." for index in range(4)},
    r"\.convtsp4\.conv3_2\.": ".head.conv.",
    r"\.convtsp4\.conv3_3\.": ".head.readout.",
}


def find_weights(folder: Path, config: Mapping[str, Any]) -> Path:
    """The file that `best_weights` names or, if it names none, the folder's only one."""
    named = config.get("best_weights")
    if named not in (None, "None"):  # their template's `None` is a string to YAML
        if not (path := folder / Path(str(named)).name).is_file():
            raise ModelError(
                f"{path} is missing. Download it, or set best_weights in config.yaml to a file "
                "that is there."
            )
        return path
    if len(found := list(folder.glob("*.pt"))) != 1:
        raise ModelError(
            f"{folder} holds {len(found)} .pt files. Set best_weights in config.yaml to the one "
            "to import."
        )
    return found[0]


def import_network(config: Mapping[str, Any], path: Path) -> ScoutPlus:
    """The network that their parsed `config.yaml` describes, with every weight from `path`."""
    settings = settings_from(config)
    theirs = read_tensors(path)
    try:
        network = ScoutPlus(**settings)
        network.load_state_dict(_convert(theirs, folded=not network.variant.scene))
    except (KeyError, IndexError, ValueError, RuntimeError) as error:
        detail = " ".join(str(error).split())[:300]
        raise ModelError(
            f"{path} does not fit its config.yaml ({detail}). Use the two from the same run."
        ) from error
    return network.eval()


def _convert(theirs: Mapping[str, Tensor], folded: bool) -> dict[str, Tensor]:
    weights = {
        key: tensor
        for key, tensor in rename(theirs, _NAMES).items()
        if not key.endswith("relative_position_index")  # a constant
    }
    if folded:
        kernels = [weights.pop(f"decoder.rounds.{index}.weight") for index in range(4)]
        weights |= {f"decoder.{key}": tensor for key, tensor in fold(kernels).items()}
    return {
        key: stack_taps(tensor) if key.startswith("decoder.") and tensor.ndim == 5 else tensor
        for key, tensor in weights.items()
    }
