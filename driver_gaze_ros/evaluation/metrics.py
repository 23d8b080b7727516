"""The saliency metrics of a predicted density against the ground truth.

Each takes maps (batch, rows, columns) of one size that sum to 1, and returns (batch,).
Lower is better for `kld` and `kld_paper`, and higher for the rest.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

NAMES = ("kld", "kld_paper", "cc", "nss", "sim", "ig")

_GRID = (-2, -1)
_PAPER_EPSILON = 2.0**-23
_PAPER_PIXELS = 1920 * 1080


def kld(prediction: Tensor, truth: Tensor) -> Tensor:
    """Kullback-Leibler divergence in nats, with 0·ln 0 = 0."""
    return (torch.xlogy(truth, truth) - truth * _log(prediction)).sum(_GRID)


def kld_paper(prediction: Tensor, truth: Tensor) -> Tensor:
    """The divergence as SCOUT's test code has it, whose ε flatters a prediction.

    The inner ε grows with the cells, so that any grid gives the figure for 1920×1080.
    """
    floor = _PAPER_EPSILON * _PAPER_PIXELS / truth.shape[-2:].numel()
    return (truth * torch.log(_PAPER_EPSILON + truth / (prediction + floor))).sum(_GRID)


def cc(prediction: Tensor, truth: Tensor) -> Tensor:
    """Pearson's correlation; 0 if either map is flat."""
    return (_standardise(prediction) * _standardise(truth)).mean(_GRID)


def nss(prediction: Tensor, truth: Tensor) -> Tensor:
    """Normalised scanpath saliency, weighted by the blurred ground truth."""
    return (truth * _standardise(prediction)).sum(_GRID)


def sim(prediction: Tensor, truth: Tensor) -> Tensor:
    """Histogram intersection: the mass that the maps share, above each one's minimum."""
    prediction = normalise(prediction - prediction.amin(_GRID, keepdim=True))
    truth = normalise(truth - truth.amin(_GRID, keepdim=True))
    return torch.minimum(prediction, truth).sum(_GRID)


def ig(prediction: Tensor, truth: Tensor, baseline: Tensor) -> Tensor:
    """Information gain in bits over `baseline` (rows, columns), the mean training map."""
    return (kld(baseline, truth) - kld(prediction, truth)) / math.log(2)


def score(prediction: Tensor, truth: Tensor, baseline: Tensor) -> dict[str, Tensor]:
    """Every metric, by name."""
    scores = {
        metric.__name__: metric(prediction, truth) for metric in (kld, kld_paper, cc, nss, sim)
    }
    return {**scores, "ig": ig(prediction, truth, baseline)}


def to_density(log_density: Tensor, shape: tuple[int, ...]) -> Tensor:
    """A network's output as a density on a grid of (rows, columns), ready to be scored."""
    density = log_density.float().exp()
    if density.shape[1:] != shape:
        density = F.interpolate(density[:, None], shape, mode="bilinear")[:, 0]
    return normalise(density)


def normalise(maps: Tensor) -> Tensor:
    return maps / _positive(maps.sum(_GRID, keepdim=True))


def _standardise(maps: Tensor) -> Tensor:
    centred = maps - maps.mean(_GRID, keepdim=True)  # torch.std_mean is slow on a CPU
    return centred * _positive(centred.square().mean(_GRID, keepdim=True)).rsqrt()


def _log(maps: Tensor) -> Tensor:
    return _positive(maps).log()


def _positive(values: Tensor) -> Tensor:
    """Clamp what underflowed to zero, so that scores and gradients stay finite."""
    return values.clamp_min(1e-30)
