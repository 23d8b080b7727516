"""From the decoder's scores to a log density, through the authors' sigmoid and blur."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.transforms.functional import gaussian_blur

from driver_gaze_ros.networks.base import full_precision, log_normalise

_SIGMA_OF_SIDE = 2 / 224
_FLOOR = 1e-20  # of the peak; it only keeps the logarithm finite


class LogDensity(nn.Module):
    """The authors blur before their loss and before scoring, so the blur is served as well."""

    blur_rows: Tensor
    blur_columns: Tensor

    def __init__(self, grid: tuple[int, int], blur: bool) -> None:
        super().__init__()
        self.blur = blur
        self.register_buffer("blur_rows", _blur_matrix(grid[0]), persistent=False)
        self.register_buffer("blur_columns", _blur_matrix(grid[1]).T, persistent=False)

    def forward(self, scores: Tensor) -> Tensor:
        """(batch, rows, columns) → the same shape."""
        log_saliency = -F.softplus(-scores.float())  # ONNX's log-sigmoid loses the far tail
        if self.blur:
            saliency = (log_saliency - log_saliency.detach().amax((1, 2), keepdim=True)).exp()
            with full_precision(saliency):  # half precision would lose the tails
                log_saliency = (self.blur_rows @ saliency @ self.blur_columns + _FLOOR).log()
        return log_normalise(log_saliency)


def _blur_matrix(size: int) -> Tensor:
    """Blurs each column of what it multiplies, far faster than a one-channel convolution."""
    sigma = _SIGMA_OF_SIDE * size
    taps = 2 * math.ceil(round(2.5 * sigma, 6)) + 1
    return gaussian_blur(torch.eye(size)[None], [1, taps], [sigma])[0]
