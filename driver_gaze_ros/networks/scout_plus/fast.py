"""Parts that give the same numbers as trained ones, for a batch of one, by less arithmetic."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.video.swin_transformer import PatchEmbed3d

from driver_gaze_ros.networks.imagenet import Normalise
from driver_gaze_ros.networks.scout_plus.fusion import Fusion
from driver_gaze_ros.networks.scout_plus.settings import TIME_STEPS

_CHUNK_VALUES = 150_000  # 2.4 MB in the hidden layer, which is four times as wide


class RawPatchEmbed(nn.Module):
    """One matrix product on grey levels, with their normalisation folded into its weights."""

    def __init__(self, embed: PatchEmbed3d, normalise: Normalise) -> None:
        super().__init__()
        self.patch_size, self.norm = embed.tuple_patch_size, embed.norm
        weight = embed.proj.weight.permute(0, 2, 3, 4, 1) / normalise.deviation
        bias = embed.proj.get_parameter("bias") - (weight * normalise.mean).flatten(1).sum(1)
        self.linear = _linear(weight.flatten(1), bias)

    def forward(self, clip: Tensor) -> Tensor:
        """(1, 3, 16, height, width) → (1, 4, rows, columns, channels)."""
        time, tall, wide = self.patch_size
        rows, columns = clip.shape[3] // tall, clip.shape[4] // wide
        pixels = clip.permute(0, 2, 3, 4, 1).reshape(TIME_STEPS, time, rows, tall, columns, -1)
        patches = pixels.permute(0, 2, 4, 1, 3, 5).reshape(1, TIME_STEPS, rows, columns, -1)
        return self.norm(self.linear(patches))


class RankOneFusion(nn.Module):
    """A query is r·a + b, for one number r from the map. So of a key only its products with a and
    b matter: two numbers for each head, which are read straight from the token."""

    def __init__(self, fusion: Fusion) -> None:
        super().__init__()
        attention, self.norm = fusion.attention, fusion.norm
        self.heads, self.out = attention.num_heads, attention.out_proj
        to_query, to_key, to_value = attention.in_proj_weight.chunk(3)
        query_bias, _, value_bias = attention.in_proj_bias.chunk(3)  # softmax ignores the keys'
        line = torch.stack([to_query.sum(1), query_bias]).view(2, self.heads, -1).transpose(0, 1)
        products = line @ to_key.unflatten(0, (self.heads, -1)) / math.sqrt(attention.head_dim)
        self.key, self.value = _linear(products.flatten(0, 1)), _linear(to_value, value_bias)

    def forward(self, scene: Tensor, roads: Tensor) -> Tensor:
        """As `Fusion`."""
        tokens = scene.flatten(1, 3)
        query = F.pad(roads.reshape(1, 1, -1, 1), (0, 1), value=1).expand(-1, self.heads, -1, -1)
        key, value = (
            project(tokens).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for project in (self.key, self.value)
        )
        answer = (query @ key.mT).softmax(3) @ value
        return self.norm(self.out(answer.transpose(1, 2).reshape_as(scene[:, :1]))).expand_as(scene)


class InChunks(nn.Module):
    """A perceptron, given so few tokens at a time that its hidden layer stays in a CPU's cache."""

    def __init__(self, perceptron: nn.Module) -> None:
        super().__init__()
        self.perceptron = perceptron

    def forward(self, tokens: Tensor) -> Tensor:
        chunks = tokens.flatten(0, 3).chunk(max(round(tokens.numel() / _CHUNK_VALUES), 1))
        return torch.cat([self.perceptron(chunk) for chunk in chunks]).view_as(tokens)


def _linear(weight: Tensor, bias: Tensor | None = None) -> nn.Linear:
    linear = nn.Linear(weight.shape[1], len(weight), bias=bias is not None)
    linear.load_state_dict({"weight": weight} | ({} if bias is None else {"bias": bias}))
    return linear
