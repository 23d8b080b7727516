"""Folders as the SCOUT authors publish them, filled with the oracle's made-up weights."""

import json
import math
import zlib

import numpy as np
import torch
import yaml
from torchvision.models.video.swin_transformer import ShiftedWindowAttention3d

CASES = ("block3", "blocks234_route", "map_only")


def draw(name, shape):
    return np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)


def make_weight(key, shape):
    if key.endswith("relative_position_index"):
        return ShiftedWindowAttention3d(1, [2, 7, 7], [0, 0, 0], 1).relative_position_index
    noise = draw(key, shape)
    if key.endswith("relative_position_bias_table"):
        values = 0.5 * noise
    elif len(shape) > 1:
        gain = 2 if key.startswith(("map_encoder", "multihead_attn")) else 1
        values = gain * noise / math.sqrt(math.prod(shape[1:]))
    else:
        values = key.endswith("weight") + 0.1 * noise
    return torch.from_numpy(values).float()


def make_clip():
    return torch.from_numpy(draw("clip", (1, 3, 16, 224, 224))).float()


def make_patch(channels):
    cells = draw("map", (1, channels, 16, 16)) > 0.5
    return torch.from_numpy(cells.repeat(8, 2).repeat(8, 3)).float()


def read_case(data, case):
    """Their config, and the shape of each of their weights."""
    described = json.loads((data / "oracle" / f"scout_{case}.json").read_text())
    return described["config"], described["state_dict"]


def write_folder(folder, config, shapes):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    weights = {key: make_weight(key, shape) for key, shape in shapes.items()}
    torch.save(weights, folder / config["best_weights"])
    return folder
