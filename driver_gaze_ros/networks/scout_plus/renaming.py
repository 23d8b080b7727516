"""Reading state dicts whose modules are named otherwise."""

import re
from collections.abc import Mapping

from torch import Tensor

# timm and the SCOUT authors name a block's two linear layers; torchvision numbers them.
MLP_NAMES = {r"\.mlp\.fc1\.": ".mlp.0.", r"\.mlp\.fc2\.": ".mlp.3."}


def rename(weights: Mapping[str, Tensor], rules: Mapping[str, str]) -> dict[str, Tensor]:
    """Put each key through every (pattern, replacement) in turn."""
    renamed = {}
    for key, tensor in weights.items():
        for pattern, replacement in rules.items():
            key = re.sub(pattern, replacement, key)
        renamed[key] = tensor
    return renamed
