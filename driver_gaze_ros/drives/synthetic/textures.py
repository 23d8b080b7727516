"""Pictures made from noise: the light and sky of a day, the grain of the ground, and trees."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from driver_gaze_ros.core.context import Floats, Pixels
from driver_gaze_ros.drives.synthetic.curves import unit

TREE_KINDS = 4
SKY_WIDTH_PX = 2048
SKY_TOP = 0.8  # the tangent of the highest elevation in a panorama


def noise(rng: Generator, size_px: int, slope: float) -> Floats:
    """A square that tiles, of deviation 1. The steeper its spectrum, the cloudier it is."""
    frequency = np.hypot(np.fft.fftfreq(size_px)[:, None], np.fft.rfftfreq(size_px))
    frequency[0, 0] = np.inf
    field = np.fft.irfft2(np.fft.rfft2(rng.normal(size=(size_px, size_px))) / frequency**slope)
    return (field / field.std()).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Daylight:
    """`sun` points at the sun. `direct` and `ambient` are RGB gains, `haze` is a colour."""

    sun: Floats
    direct: Floats
    ambient: Floats
    haze: Floats
    sky: Pixels


def daylight(rng: Generator, overcast: float) -> Daylight:
    """A day from clear (0) to overcast (1). Its sky is twice round, clockwise from east."""
    elevation = rng.uniform(0.65, 1.05)
    sun = np.append(np.cos(elevation) * unit(rng.uniform(-np.pi, np.pi)), np.sin(elevation))
    direct = (1 - overcast) * np.array([0.58, 0.53, rng.uniform(0.39, 0.46)])
    ambient = np.array([0.6, 0.62, 0.68]) + overcast * np.array([0.24, 0.22, 0.17])
    haze = np.array([204.0, 216, 228]) + overcast * np.array([4, -8, -20])
    rise = np.linspace(SKY_TOP, 0, 256)[:, None, None]
    sky = haze + (np.array([70, 128, 208]) - haze) * (1 - np.exp(-3.2 * rise)) * (1 - overcast)
    # Clouds lie on a ceiling, so they crowd together toward the horizon.
    ceiling = unit(np.linspace(0, 2 * np.pi, SKY_WIDTH_PX)) * 60 / (rise + 0.16)
    field = cv2.remap(
        noise(rng, 512, 1.55),
        ceiling.astype(np.float32),
        None,
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_WRAP,
    )[..., None]
    cover = np.clip(field - 0.45 + 2 * overcast, 0, 1) * np.clip(7 * rise - 0.3, 0, 1)
    sky = sky + cover * (250 - 22 * overcast - 18 * np.clip(field - 1, 0, 2) - sky)
    return Daylight(sun, direct, ambient, haze, np.tile(sky.astype(np.uint8), (1, 2, 1)))


@cache
def tree_pictures(kind: int) -> list[Pixels]:
    """One tree, RGBA, on a square: at full size and then halved again and again."""
    rng, size = np.random.default_rng(kind), 512
    picture = np.zeros((size, size, 4), np.uint8)
    green = np.array([[96, 128, 52], [76, 112, 56], [118, 136, 54], [84, 122, 70]][kind - 1])
    picture[..., :3] = green * 0.5  # what the rim blends with as the picture shrinks
    clumps = unit(rng.uniform(0, 2 * np.pi, 90)) * np.sqrt(rng.random((90, 1)))
    centres = [256, 192] + clumps * [rng.uniform(115, 150), 150]
    bark = (62, 52, 42, 255)
    cv2.fillConvexPoly(picture, np.array([[245, 511], [267, 511], [261, 280], [251, 280]]), bark)
    for x, y in centres[:14].astype(int).tolist():
        cv2.line(picture, (256, int(rng.integers(290, 370))), (x, y), bark, 4)
    for clump, centre in zip(clumps, centres, strict=True):
        leaves = rng.normal(0, 1, (130, 2)).clip(-2.2, 2.2)
        # Light comes from above, on the crown as a whole and on each clump.
        light = rng.normal(0.78 - 0.24 * clump[1] - 0.17 * leaves[:, 1], 0.09) + rng.normal(0, 0.08)
        spots = (centre + leaves * [15, 11]).astype(int).tolist()
        for spot, colour in zip(spots, np.outer(light.clip(0.25), green).tolist(), strict=True):
            cv2.circle(picture, spot, 2 + spot[0] % 2, (*colour, 255), -1)
    sizes = [(size >> level,) * 2 for level in range(6)]
    return [np.asarray(cv2.resize(picture, s, interpolation=cv2.INTER_AREA)) for s in sizes]
