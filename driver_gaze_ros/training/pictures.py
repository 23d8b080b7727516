"""Sample pictures for TensorBoard."""

import torch
from torch import Tensor
from torch.nn import functional as F

_MOST = 8
_HEAT = torch.tensor([1.0, 0.2, 0.0]).view(3, 1, 1)


def contact_sheet(clip: Tensor | None, truth: Tensor, prediction: Tensor) -> Tensor:
    """Samples side by side (3, rows, columns): the truth above and the prediction below.

    They lie over each clip's newest frame, or over black if the network sees none.
    """
    if clip is None:
        frames = torch.zeros(1, 3, *truth.shape[1:])
    else:
        frames = clip[:_MOST, -1].cpu().permute(0, 3, 1, 2) / 255
    rows = []
    for maps in (truth, prediction):
        heat = F.interpolate(maps[:_MOST, None].float().cpu(), frames.shape[2:], mode="bilinear")
        opacity = 0.8 * heat / heat.amax((2, 3), keepdim=True)
        rows.append(torch.cat(list(torch.lerp(frames, _HEAT, opacity)), dim=2))
    return torch.cat(rows, dim=1)
