"""Full-size models with random weights, to time those that ship without any."""

from pathlib import Path

import torch

from driver_gaze_ros.networks.catalog import WITHOUT_WEIGHTS, find_model
from driver_gaze_ros.networks.checkpoint import ARCHITECTURES, save_checkpoint
from driver_gaze_ros.networks.header import CLASSES

_ARCHITECTURE_OF = {"scout_plus": "scout_plus", "multi_branch_ra": "sharpened"}


def checkpoint_for(model: str, folder: Path) -> Path:
    """The same bytes every time, so that what was compiled for them is found again."""
    if model not in WITHOUT_WEIGHTS:
        return find_model(model)
    torch.manual_seed(0)
    network = ARCHITECTURES[_ARCHITECTURE_OF[model]]()
    for weights in network.parameters():
        if weights.dim() > 1 and not weights.any():  # or every answer would be flat, and so agree
            torch.nn.init.normal_(weights, std=0.1 / weights[0].numel() ** 0.5)
    save_checkpoint(network, path := folder / f"{model}.safetensors", {"weights": "random"})
    return path


def segmenter_in(folder: Path) -> str:
    """SegFormer-B0, laid out as on Hugging Face."""
    import transformers

    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    config = transformers.SegformerConfig.from_dict({"num_labels": CLASSES})
    model = transformers.SegformerForSemanticSegmentation(config)
    for part in (model, transformers.SegformerImageProcessor()):
        part.save_pretrained(folder / "segmenter")
    return str(folder / "segmenter")
