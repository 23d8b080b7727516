"""Paints the town from back to front, as a picture or as class labels."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np

from driver_gaze_ros.core.context import Floats, Pixels
from driver_gaze_ros.drives.synthetic import mesh, scenery
from driver_gaze_ros.drives.synthetic.camera import Camera
from driver_gaze_ros.drives.synthetic.curves import seen_from, unit
from driver_gaze_ros.drives.synthetic.ground import GRASS, build_ground, carriageway
from driver_gaze_ros.drives.synthetic.mesh import Label, Model, box, cap, corners, lift, place
from driver_gaze_ros.drives.synthetic.textures import (
    SKY_TOP,
    SKY_WIDTH_PX,
    daylight,
    noise,
    tree_pictures,
)
from driver_gaze_ros.drives.synthetic.town import Town
from driver_gaze_ros.drives.synthetic.traffic import Trip
from driver_gaze_ros.drives.synthetic.visibility import back_to_front

FINE = 2  # pictures are painted this much larger and shrunk, which smooths their edges
SHIFT = 4  # bits of sub-pixel position
CLEAR_M = 210.0
SPECK_PX = 3.0
TILE_PX = 256
FULL_LIGHT = 200  # a gain of 1 in eight bits, with room for more


class Painter:
    """Frames depend only on the pose and the time; props are kept once they have been made."""

    def __init__(self, town: Town, traffic: list[Trip], camera: Camera, fog_m: float | None):
        rng = town.rng("look")
        self.camera, self.fog_m, self.range_m = camera, fog_m, fog_m or CLEAR_M
        overcast = 0.0 if town.seed == 0 else rng.random() ** 2
        self.day = daylight(rng, 1.0 if fog_m else overcast)
        if fog_m:  # against clouds, houses lost in the fog would show as silhouettes
            self.day.sky[:] = self.day.haze
        road = carriageway(town)
        self.ground = build_ground(town, road)
        self.ground_at = corners(self.ground)[..., :2].mean(1)
        self.props = scenery.furnish(town, road)
        self.props_at = np.array([prop.pose[:2] for prop in self.props])
        self.props_plan = np.array([prop.footprint for prop in self.props])
        self.car = scenery.car(np.zeros(3))
        self.cars = [(trip, self.car.make(rng)) for trip in traffic]
        self.rng_at = partial(town.rng, "prop")
        self.standing: dict[int, tuple[Floats, Floats]] = {}

        self.shadow_range_m = 25 + camera.focal_px / 8  # farther shadows are slivers
        width, height = camera.size
        self.horizon = height // 2
        # The camera is level, so each pixel always sees the same elevation or ground distance.
        right = (np.arange(width) - camera.centre_px[0]) / camera.focal_px
        down = (np.arange(height)[:, None] - camera.centre_px[1]) / camera.focal_px
        column = np.broadcast_to(np.arctan(right), (self.horizon, width))
        row = 1 + down[: self.horizon] / np.hypot(1, right) / SKY_TOP
        self.sky_column = (column * SKY_WIDTH_PX / (2 * np.pi)).astype(np.float32)
        self.sky_row = (row.clip(0, 1) * (len(self.day.sky) - 2)).astype(np.float32)
        depth_m = camera.height_m / down[self.horizon :].clip(1e-4)
        self.ground_clarity = self._clarity(depth_m * np.hypot(1, right)).astype(np.float32)
        haze = (1 - self.ground_clarity[..., None]) * self.day.haze
        self.ground_haze = haze.round().astype(np.uint8)
        # Grain fades out before a pixel outgrows it, or it would shimmer.
        row_m = depth_m**2 / (camera.height_m * camera.focal_px)
        self.grains = []  # the aggregate in the asphalt, then stains
        for slope, texel_m, blur_m, gain in ((0.35, 0.02, 0.05, 0.07), (1.1, 0.15, 1.5, 0.05)):
            strength = gain * self.ground_clarity / (1 + (row_m / blur_m) ** 2)
            grain = np.tile(noise(rng, TILE_PX, slope), (7, 7))  # quicker than wrapping around
            self.grains.append((grain, texel_m, strength.astype(np.float32)))

    def picture(self, pose: Floats, time_s: float) -> Pixels:
        width, height = self.camera.size
        props, shadows = self._gather(pose, time_s)
        turn = float((-pose[2] / (2 * np.pi) - 0.5) % 1 + 0.5) * SKY_WIDTH_PX
        sky = cv2.remap(self.day.sky, self.sky_column + turn, self.sky_row, cv2.INTER_LINEAR)
        floor = _filled((FINE * width, FINE * (height - self.horizon)), GRASS)
        ground = self._ground_near(pose)
        self._paint(floor, pose, ground, ground[:, mesh.COLOUR], self.horizon)
        lit = cv2.multiply(_shrunk(floor), self._ground_light(pose, shadows), scale=1 / FULL_LIGHT)
        backdrop = np.vstack([sky, cv2.add(lit, self.ground_haze)])
        canvas = cv2.resize(backdrop, None, fx=FINE, fy=FINE, interpolation=cv2.INTER_NEAREST)
        self._paint(canvas, pose, props, self._shade(pose, props))
        return _shrunk(canvas)

    def labels(self, pose: Floats, time_s: float) -> Pixels:
        width, height = self.camera.size
        canvas = np.full((FINE * height, FINE * width), Label.SKY, np.uint8)
        floor = canvas[FINE * self.horizon :]
        floor[:] = Label.TERRAIN
        ground, (props, _) = self._ground_near(pose), self._gather(pose, time_s)
        self._paint(floor, pose, ground, ground[:, [mesh.LABEL]], self.horizon)
        # What the haze swallows counts as sky, so that labels tell no more than the picture.
        floor[::FINE, ::FINE][self.ground_clarity == 0] = Label.SKY
        labels = np.where(self._shade(pose, props)[:, 3] > 0, props[:, mesh.LABEL], Label.SKY)
        self._paint(canvas, pose, props, labels[:, None])
        return canvas[::FINE, ::FINE].copy()

    def _clarity(self, range_m: Floats) -> Floats:
        """The share of a thing's colour that reaches the camera: none at the end of the range."""
        fraction = (range_m / self.range_m).clip(0, 1)
        return (1 - fraction**2) ** 2 if self.fog_m else (1 - 0.3 * fraction) * (1 - fraction**6)

    def _stand(self, model: Model, pose: Floats) -> tuple[Floats, Floats]:
        """A model's mesh at a pose, and the quads of its shadow."""
        quads = model.mesh.copy()
        quads[:, mesh.CORNERS] = place(corners(quads), pose).reshape(-1, 12)
        quads[:, mesh.NORMAL] = place(quads[:, mesh.NORMAL], pose * [0, 0, 1])
        shadows = []
        for solid in model.solids:
            points = place(solid, pose)
            flat = points[:, :2] - points[:, 2:] * self.day.sun[:2] / self.day.sun[2]
            shadows.append(cap(lift(cv2.convexHull(flat.astype(np.float32))[:, 0], 0)))
        return quads, np.concatenate(shadows)

    def _standing(self, k: int) -> tuple[Floats, Floats]:
        if k not in self.standing:
            prop = self.props[k]
            model = prop.make(self.rng_at(*prop.pose[:2].astype(int).tolist()))
            self.standing[k] = self._stand(model, prop.pose)
        return self.standing[k]

    def _gather(self, pose: Floats, time_s: float) -> tuple[Floats, Floats]:
        """The faces of all props in view, from back to front, and the shadows nearby."""
        near = np.flatnonzero(self._in_view(pose, self.props_at, self.range_m))
        cars = [(model, trip.pose(time_s)) for trip, model in self.cars if trip.under_way(time_s)]
        cars = [(model, at) for model, at in cars if self._in_view(pose, at[:2], self.range_m)]
        props = [self.props[k] for k in near] + [self.car] * len(cars)
        plans = [place(box(*self.car.half_m, 0), at)[None, :, :2] for _, at in cars]
        plan = seen_from(pose, np.concatenate([self.props_plan[near], *plans]))
        heights = np.reshape([(prop.height_m, prop.wall_m) for prop in props], (-1, 2))
        order = back_to_front(plan, *(heights - self.camera.height_m).T).tolist()
        moving = {k: self._stand(*car) for k, car in enumerate(cars, len(near)) if k in order}
        meshes = [(moving.get(k) or self._standing(near[k]))[0] for k in order]
        casting = near[self._in_view(pose, self.props_at[near], self.shadow_range_m)]
        shadows = [shadow for _, shadow in (*map(self._standing, casting), *moving.values())]
        quads = np.concatenate([self.ground[:0], *meshes])
        return self._large_enough(pose, quads), np.concatenate([np.empty((0, 4, 3)), *shadows])

    def _in_view(
        self, pose: Floats, points: Floats, range_m: float, margin_m: float = 20
    ) -> np.ndarray:
        forward, left = seen_from(pose, points).T
        return (np.hypot(forward, left) < range_m + margin_m / 2) & (abs(left) < forward + margin_m)

    def _large_enough(self, pose: Floats, quads: Floats) -> Floats:
        """The quads that face the camera and cover more than a speck of the picture."""
        sight = np.append(pose[:2], self.camera.height_m).astype(np.float32) - quads[:, :3]
        squared_m2 = np.einsum("ij,ij->i", sight, sight)
        slant = np.einsum("ij,ij->i", sight, quads[:, mesh.NORMAL]) / np.sqrt(squared_m2)
        area_px = quads[:, mesh.AREA] * slant * self.camera.focal_px**2 / squared_m2
        return quads[(area_px > SPECK_PX) | (quads[:, mesh.SPRITE] > 0)]

    def _ground_near(self, pose: Floats) -> Floats:
        near = self._in_view(pose, self.ground_at, self.range_m, margin_m=10)
        return self._large_enough(pose, self.ground[near])

    def _shade(self, pose: Floats, quads: Floats) -> Floats:
        """Colours (N, 4): RGB in this light and haze, then the clarity that went into them."""
        day, normals = self.day, quads[:, mesh.NORMAL]
        light = day.ambient * (1.08 + normals @ [[0.06], [0.04], [0.12]])  # shaded walls differ
        light = light + day.direct * (normals @ day.sun).clip(0)[:, None]
        light += quads[:, [mesh.GLOW]] * (1 - light)
        middles = (quads[:, 0:2] + quads[:, 6:8]) / 2
        clarity = self._clarity(np.hypot(*(middles - pose[:2]).T))[:, None]
        return np.hstack([day.haze + clarity * (light * quads[:, mesh.COLOUR] - day.haze), clarity])

    def _ground_light(self, pose: Floats, shadows: Floats) -> Pixels:
        """Sun, shadow, grain and haze as a gain for each pixel of the ground."""
        camera, day = self.camera, self.day
        size = self.ground_clarity.shape[::-1]
        light = _filled(size, (FULL_LIGHT * (day.ambient + day.direct * day.sun[2])).tolist())
        outlines = (camera.project(pose, shadows)[0] - [0, self.horizon]) * 2**SHIFT
        shade = (FULL_LIGHT * day.ambient).tolist()
        for outline in outlines.astype(np.int32):
            cv2.fillConvexPoly(light, outline, shade, cv2.LINE_8, SHIFT)
        # The homography from a pixel below the horizon to east and north.
        (u, v), ahead, right = camera.centre_px, unit(pose[2]), unit(pose[2] - np.pi / 2)
        rays = np.outer(right, [1, 0, -u]) + np.outer(ahead, [0, 0, camera.focal_px])
        down = np.array([0, 1, self.horizon - v + 1e-3])
        gain = self.ground_clarity.copy()
        for grain, texel_m, strength in self.grains:
            origin = pose[:2] / texel_m % TILE_PX + 3 * TILE_PX
            to_grain = np.vstack([rays * camera.height_m / texel_m + np.outer(origin, down), down])
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            gain += strength * cv2.warpPerspective(grain, to_grain, size, flags=flags)
        grey = cv2.cvtColor(cv2.convertScaleAbs(gain, alpha=FULL_LIGHT), cv2.COLOR_GRAY2RGB)
        return np.asarray(cv2.multiply(cv2.blur(light, (5, 3)), grey, scale=1 / FULL_LIGHT))

    def _paint(
        self, canvas: np.ndarray, pose: Floats, quads: Floats, colours: Floats, top_px: int = 0
    ) -> None:
        """Paint quads in order on a fine canvas that starts at the picture's row `top_px`."""
        crowns_m = 6.0 * (quads[:, [mesh.SPRITE]] > 0)  # still in view when their trunks are not
        outlines, shown = self.camera.project(pose, corners(quads), crowns_m)
        outlines = FINE * (outlines - [0, top_px] + 0.5) - 0.5
        fixed = (outlines * 2**SHIFT).astype(np.int32)
        trees = set(np.flatnonzero(quads[shown, mesh.SPRITE]).tolist())
        fills = zip(fixed, colours[shown].tolist(), strict=True)
        for k, (outline, colour) in enumerate(fills):
            if k in trees:
                self._hang_tree(canvas, int(quads[shown[k], mesh.SPRITE]), outlines[k], colour)
            else:
                cv2.fillConvexPoly(canvas, outline, colour, cv2.LINE_8, SHIFT)

    def _hang_tree(self, canvas: np.ndarray, kind: int, line: Floats, colour: list[float]) -> None:
        """Paint a tree's picture, facing the camera, over the outline of its upright line."""
        x, top_y, size = line[0, 0], line[4, 1], line[0, 1] - line[4, 1]
        bounds = [(x - 0.38 * size, top_y), (x + 0.38 * size, top_y + size)]
        (left, top), (right, bottom) = np.clip(bounds, 0, canvas.shape[1::-1]).astype(int).tolist()
        if right == left or bottom == top:
            return
        picture = min(tree_pictures(kind), key=lambda level: abs(len(level) - 0.8 * size))
        scale = size / len(picture)
        warp = np.array([[scale, 0, x - size / 2 - left], [0, scale, top_y - top]])
        patch = cv2.warpAffine(picture, warp, (right - left, bottom - top))
        leaves = cv2.threshold(cv2.extractChannel(patch, 3), 110, 1, cv2.THRESH_BINARY)[1]
        view = canvas[top:bottom, left:right]
        if canvas.ndim == 2:
            view[leaves > 0] = colour[0]
        else:
            rgb, clarity = cv2.cvtColor(patch, cv2.COLOR_RGBA2RGB), colour[3]
            hazy = cv2.convertScaleAbs(rgb, None, clarity, (1 - clarity) * self.day.haze.mean())
            cv2.copyTo(hazy, leaves, view)


def _filled(size: Sequence[int], colour: Sequence[float]) -> np.ndarray:
    return cv2.rectangle(np.empty((*size[::-1], 3), np.uint8), (0, 0), size, colour, -1)


def _shrunk(canvas: np.ndarray) -> np.ndarray:
    return cv2.resize(canvas, None, fx=1 / FINE, fy=1 / FINE, interpolation=cv2.INTER_AREA)
