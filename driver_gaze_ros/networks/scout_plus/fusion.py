"""The scene-map transformer: the map asks, and the scene answers."""

from torch import Tensor, nn


class Fusion(nn.Module):
    """The authors repeat the map's features over time and channels, which allows two savings.

    Every time step asks the same, so one is computed. And their residual connection adds one
    number to all of a token's channels, which the norm takes off again, so it is left out.
    """

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(channels, heads, batch_first=True)
        self.norm = nn.LayerNorm(channels)

    def forward(self, scene: Tensor, roads: Tensor) -> Tensor:
        """(batch, time, rows, columns, channels), (batch, 1, rows, columns) → as the first."""
        tokens = scene.flatten(1, 3)
        query = roads.flatten(1)[..., None].expand(-1, -1, scene.shape[-1])
        answer, _ = self.attention(query, tokens, tokens, need_weights=False)
        return self.norm(answer).view_as(scene[:, :1]).expand_as(scene)
