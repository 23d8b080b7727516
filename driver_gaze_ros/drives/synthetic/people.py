"""A walking figure, heading along x: its build and clothes, and its mesh at a point of the gait."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.drives.synthetic import geometry
from driver_gaze_ros.drives.synthetic.geometry import Label, Model, circle, faces

SKINS = np.array([[236, 196, 170], [214, 164, 130], [180, 128, 92], [128, 86, 60], [84, 56, 42]])
HAIRS = np.array([[26, 22, 20], [58, 40, 28], [108, 72, 40], [190, 156, 96], [176, 174, 170]])
TOPS = np.array(
    [
        *([30, 31, 36], [228, 226, 220], [36, 50, 88], [172, 38, 40], [112, 116, 122]),
        *([62, 86, 60], [218, 176, 52], [74, 130, 190], [176, 144, 104], [222, 112, 40]),
        *([210, 140, 160], [84, 56, 44], [52, 54, 60], [104, 62, 128]),
    ]
)
TROUSERS = np.array(
    [[28, 29, 33], [42, 56, 88], [76, 102, 140], [84, 86, 92], [170, 150, 116], [206, 202, 192]]
)
SHOES = np.array([[24, 24, 26], [72, 48, 34], [224, 222, 216]])

STRIDE_M = 1.45  # two steps
_HEIGHT_M = 1.75  # of the figure below, before it is scaled
_SIDES = 10  # of each limb; the first faces forward
_RING = circle(1.0, _SIDES)
_LEVELS = np.array([0.0, 0.07, 0.3, 0.65, 0.92, 1.0])  # of a limb's rings, from its lower end
_LIMB = np.array([0.3, 0.72, 0.82, 1.0, 0.95, 0.4])  # and their radii
_BALL = np.array([0.1, 0.55, 0.9, 1.0, 0.62, 0.1])
_TRUNK = np.array([0.9, 0.95, 0.88, 1.0, 1.02, 0.35])
_SKIRT = np.array([1.2, 1.2, 1.12, 1.02, 0.88, 0.8])


@dataclass(frozen=True, eq=False)
class Figure:
    """`colours` are by part of the body: one RGB, or one for each of its quads."""

    height_m: float
    girth: float
    colours: dict[str, Floats]
    has_skirt: bool
    has_backpack: bool

    def model(self, walked_m: float | None) -> Model:
        """The figure after walking this far, or standing."""
        phase = 2 * np.pi * (walked_m or 0.0) / STRIDE_M * _HEIGHT_M / self.height_m
        limbs = self._limbs(phase, swing=0.0 if walked_m is None else 1.0)
        names, lower, upper, radii_m, profiles = map(np.array, zip(*limbs, strict=True))
        rings = _rings(lower, upper, radii_m, profiles)
        rings[..., 2] -= rings[..., 2].min()  # the lower foot is on the ground
        rings *= np.array([self.girth, self.girth, 1]) * self.height_m / _HEIGHT_M
        turned = np.roll(rings, -1, axis=2)
        quads = np.stack([rings[:, :-1], turned[:, :-1], turned[:, 1:], rings[:, 1:]], axis=3)
        shape = len(_LEVELS) - 1, _SIDES, 3
        colours = np.array([np.broadcast_to(self.colours[name], shape) for name in names])
        mesh = faces(quads, colours.reshape(-1, 3), Label.PERSON)
        mesh[:, geometry.AREA] *= 400  # so that its small quads are not culled
        solids = [ring.reshape(-1, 3) for ring in rings[np.isin(names, _SHADOWED)]]
        return Model(mesh, solids)

    def _limbs(self, phase: float, swing: float) -> list[tuple]:
        """Each one's name, lower and upper end, radii (forward, sideways) and profile."""

        def below(joint: Floats, length_m: float, forward_rad: float) -> Floats:
            return joint + length_m * np.array([np.sin(forward_rad), 0, -np.cos(forward_rad)])

        limbs: list[tuple] = [
            ("hips", (0, 0, 0.8), (0, 0, 1.03), (0.115, 0.17), _LIMB),
            ("trunk", (0, 0, 0.93), (0.015, 0, 1.5), (0.125, 0.19), _TRUNK),
            ("skin", (0.015, 0, 1.47), (0.03, 0, 1.58), (0.055, 0.055), _LIMB),
            ("head", (0.045, 0, 1.52), (0.025, 0, 1.76), (0.105, 0.088), _BALL),
        ]
        if self.has_skirt:
            limbs.append(("skirt", (0, 0, 0.58), (0, 0, 1.02), (0.17, 0.19), _SKIRT))
        if self.has_backpack:
            limbs.append(("backpack", (-0.19, 0, 1.0), (-0.17, 0, 1.44), (0.1, 0.15), _LIMB))
        for side in (-1, 1):
            forward, lifted = side * swing * np.sin(phase), swing * max(side * np.cos(phase), 0)
            hip = np.array([0, 0.09 * side, 0.92])
            knee = below(hip, 0.43, 0.4 * forward + 0.2 * lifted)
            ankle = below(knee, 0.42, 0.4 * forward - 0.12 * swing - 0.7 * lifted)
            shoulder = np.array([0.01, 0.2 * side, 1.44])
            elbow = below(shoulder, 0.3, -0.36 * forward) + np.array([0, 0.035 * side, 0])
            wrist = below(elbow, 0.25, 0.3 - 0.5 * forward)
            heel, toe = below(ankle, 0.07, -1.1), below(ankle, 0.2, 1.35 + 0.3 * forward)
            limbs += [
                ("thigh", 1.1 * knee - 0.1 * hip, hip, (0.095, 0.088), _LIMB),
                ("shin", ankle, 1.1 * knee - 0.1 * ankle, (0.068, 0.064), _LIMB),
                ("shoe", toe, heel, (0.05, 0.05), _LIMB),
                ("arm", 1.1 * elbow - 0.1 * shoulder, shoulder, (0.06, 0.054), _LIMB),
                ("forearm", wrist, 1.1 * elbow - 0.1 * wrist, (0.048, 0.045), _LIMB),
                ("skin", 1.45 * wrist - 0.45 * elbow, wrist, (0.042, 0.028), _BALL),
            ]
        return limbs


_SHADOWED = ("trunk", "head", "thigh", "shin")


def random_figure(rng: Generator) -> Figure:
    def colour(palette: Floats) -> Floats:
        return (rng.choice(palette) * rng.uniform(0.85, 1.1)).clip(0, 255)

    def cloth(rgb: Floats) -> Floats:
        """Folds, as a slightly different shade for each quad."""
        return (rgb * rng.normal(1, 0.05, (len(_LEVELS) - 1, _SIDES, 1))).clip(0, 255)

    skin, hair, top, trousers = map(colour, (SKINS, HAIRS, TOPS, TROUSERS))
    head, trunk = cloth(hair), cloth(top)
    head[:3, [-2, -1, 0, 1]] = skin
    head[2, [-1, 0]] = 0.82 * skin  # the eyes and brows
    if rng.random() < 0.6:  # short hair
        head[:2] = skin
    if rng.random() < 0.35:  # an open jacket
        trunk[:, [-1, 0]] = colour(TOPS)
    has_skirt, bare_legs, bare_arms, has_backpack = rng.random(4) < (0.25, 0.2, 0.3, 0.25)
    colours = {
        "skin": skin,
        "head": head,
        "trunk": trunk,
        "arm": cloth(0.92 * top),
        "forearm": skin if bare_arms else cloth(0.92 * top),
        "hips": cloth(trousers),
        "skirt": cloth(top if rng.random() < 0.6 else colour(TOPS)),  # or a long coat
        "thigh": cloth(trousers),
        "shin": skin if bare_legs else cloth(trousers),
        "shoe": colour(SHOES),
        "backpack": cloth(colour(TOPS)),
    }
    return Figure(
        rng.uniform(1.52, 1.92), rng.uniform(0.95, 1.22), colours, has_skirt, has_backpack
    )


def _rings(lower: Floats, upper: Floats, radii_m: Floats, profiles: Floats) -> Floats:
    """Elliptic rings (limbs, levels, sides, 3) about the axes between two ends (limbs, 3)."""
    axes, left = upper - lower, np.array([0.0, 1.0, 0.0])
    forward = np.cross(left, axes)
    forward /= np.linalg.norm(forward, axis=1, keepdims=True)
    ellipses = _RING @ np.stack([radii_m[:, :1] * forward, radii_m[:, 1:] * left], axis=1)
    centres = lower[:, None] + _LEVELS[:, None] * axes[:, None]
    return centres[:, :, None] + profiles[..., None, None] * ellipses[:, None]
