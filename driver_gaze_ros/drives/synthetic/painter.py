"""Paints the town from back to front, as a picture or as class labels."""

from functools import cache

import cv2
import numpy as np

from driver_gaze_ros.context import Floats, Pixels
from driver_gaze_ros.drives.synthetic import mesh, scenery
from driver_gaze_ros.drives.synthetic.camera import Camera
from driver_gaze_ros.drives.synthetic.curves import seen_from, unit
from driver_gaze_ros.drives.synthetic.ground import GRASS, build_ground, carriageway
from driver_gaze_ros.drives.synthetic.mesh import Label, Model, cap, corners, lift, place
from driver_gaze_ros.drives.synthetic.textures import SKY_TOP, daylight, noise, tree_pictures
from driver_gaze_ros.drives.synthetic.town import Town
from driver_gaze_ros.drives.synthetic.traffic import Trip
from driver_gaze_ros.drives.synthetic.visibility import back_to_front

FINE = 2  # pictures are painted this much larger and shrunk, which smooths their edges
SHIFT = 4  # bits of sub-pixel position
CLEAR_M = 210.0
SHADOW_RANGE_M = 100.0
SMALLEST_PX = 2.0


class Painter:
    def __init__(self, town: Town, traffic: list[Trip], camera: Camera, fog_m: float | None):
        rng = town.rng("look")
        self.camera, self.fog_m, self.range_m = camera, fog_m, fog_m or CLEAR_M
        overcast = 0.0 if town.seed == 0 else rng.random() ** 2
        self.day = daylight(rng, 1.0 if fog_m else overcast)
        road = carriageway(town)
        self.ground = build_ground(town, road)
        self.ground_at = corners(self.ground)[..., :2].mean(1)
        self.props = scenery.furnish(town, road)
        self.props_at = np.array([prop.pose[:2] for prop in self.props])
        self.cars = [(trip, scenery.car(np.zeros(3), rng)) for trip in traffic]
        self.standing = cache(lambda k: self._stand(self.props[k].model, self.props[k].pose))

        width, height = camera.size
        self.horizon = height // 2
        right = (np.arange(width) - camera.centre_px[0]) / camera.focal_px
        down = (np.arange(height)[:, None] - camera.centre_px[1]) / camera.focal_px
        column = np.broadcast_to(np.arctan(right), (self.horizon, width))
        row = 1 + down[: self.horizon] / np.hypot(1, right) / SKY_TOP
        self.sky_column = (column * self.day.sky.shape[1] / (2 * np.pi)).astype(np.float32)
        self.sky_row = (row.clip(0, 1) * (len(self.day.sky) - 1)).astype(np.float32)
        depth_m = camera.height_m / down[self.horizon :].clip(1e-4)
        self.ground_clarity = self._clarity(depth_m * np.hypot(1, right)).astype(np.float32)
        haze = (1 - self.ground_clarity[..., None]) * self.day.haze
        self.ground_haze = haze.round().astype(np.uint8)
        # Grain fades out before a pixel outgrows it, or it would shimmer.
        row_m = depth_m**2 / (camera.height_m * camera.focal_px)
        self.grains = [
            (noise(rng, 256, slope), texel_m, (gain / (1 + (row_m / blur_m) ** 2)).astype("f4"))
            for slope, texel_m, blur_m, gain in ((0.35, 0.02, 0.05, 0.07), (1.1, 0.15, 1.5, 0.05))
        ]

    def picture(self, pose: Floats, time_s: float) -> Pixels:
        width, height = self.camera.size
        props, shadows = self._gather(pose, time_s)
        turn = float(-pose[2] / (2 * np.pi) % 1 * self.day.sky.shape[1])
        sky = cv2.remap(
            self.day.sky, self.sky_column + turn, self.sky_row, 1, borderMode=cv2.BORDER_WRAP
        )
        floor = np.empty((FINE * (height - self.horizon), FINE * width, 3), np.uint8)
        cv2.rectangle(floor, (0, 0), floor.shape[1::-1], GRASS, -1)
        ground = self._ground_near(pose)
        self._paint(floor, pose, ground, ground[:, mesh.COLOUR], self.horizon)
        floor_small = cv2.resize(
            floor, None, fx=1 / FINE, fy=1 / FINE, interpolation=cv2.INTER_AREA
        )
        lit = cv2.multiply(floor_small, self._ground_light(pose, shadows), scale=1 / 200)
        backdrop = np.vstack([sky, cv2.add(lit, self.ground_haze)])
        canvas = cv2.resize(backdrop, None, fx=FINE, fy=FINE, interpolation=cv2.INTER_NEAREST)
        self._paint(canvas, pose, props, self._shade(pose, props))
        return np.asarray(cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA))

    def labels(self, pose: Floats, time_s: float) -> Pixels:
        width, height = self.camera.size
        canvas = np.full((FINE * height, FINE * width), Label.SKY, np.uint8)
        floor = canvas[FINE * self.horizon :]
        floor[:] = Label.TERRAIN
        ground, (props, _) = self._ground_near(pose), self._gather(pose, time_s)
        self._paint(floor, pose, ground, ground[:, [mesh.LABEL]], self.horizon)
        self._paint(canvas, pose, props, props[:, [mesh.LABEL]])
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

    def _gather(self, pose: Floats, time_s: float) -> tuple[Floats, Floats]:
        """The faces of all props in view, from back to front, and the shadows nearby."""
        forward, left = seen_from(pose, self.props_at).T
        range_m = np.hypot(forward, left)
        near = np.flatnonzero((range_m < self.range_m + 10) & (np.abs(left) < forward + 25))
        cars = [(car, trip.pose(time_s)) for trip, car in self.cars if trip.under_way(time_s)]
        cars = [(car, at) for car, at in cars if -8 < seen_from(pose, at[:2])[0] < self.range_m]
        props = [self.props[k] for k in near] + [car for car, _ in cars]
        footprints = [self.props[k].footprint for k in near]
        footprints += [place(lift(car.footprint, 0), at)[:, :2] for car, at in cars]
        heights = np.reshape([(prop.height_m, prop.wall_m) for prop in props], (-1, 2))
        plan = seen_from(pose, np.reshape(footprints, (-1, 4, 2)))
        order = back_to_front(plan, *(heights - self.camera.height_m).T)
        moving = {k: self._stand(car.model, at) for k, (car, at) in enumerate(cars, len(near))}
        meshes = [(moving[k] if k in moving else self.standing(near[k]))[0] for k in order]
        shadows = [self.standing(k)[1] for k in near[range_m[near] < SHADOW_RANGE_M]]
        shadows += [shadow for _, shadow in moving.values()]
        quads = np.concatenate([self.ground[:0], *meshes])
        sight = quads[:, :3] - np.append(pose[:2], self.camera.height_m)
        facing = np.einsum("ij,ij->i", sight, quads[:, mesh.NORMAL]) <= 0
        shown = facing & self._large_enough(quads[:, mesh.SIZE], np.hypot(*sight[:, :2].T))
        return quads[shown], np.concatenate([np.empty((0, 4, 3)), *shadows])

    def _large_enough(self, size_m: Floats, range_m: Floats) -> np.ndarray:
        return size_m * self.camera.focal_px > SMALLEST_PX * range_m

    def _ground_near(self, pose: Floats) -> Floats:
        forward, left = seen_from(pose, self.ground_at).T
        near = (forward < self.range_m) & (np.abs(left) < forward + 10)
        # The ground is seen at a slant, so its details shrink faster than distance alone says.
        slant_m = forward * np.sqrt(np.abs(forward) / 12)
        return self.ground[near & self._large_enough(self.ground[:, mesh.SIZE], slant_m)]

    def _shade(self, pose: Floats, quads: Floats) -> Floats:
        """Colours (N, 4): RGB in this light and haze, then the clarity that went into them."""
        day, normals = self.day, quads[:, mesh.NORMAL]
        light = day.ambient * (1 + 0.12 * normals @ [[0.5], [0.3], [1.0]] + 0.08)
        light = light + day.direct * (normals @ day.sun).clip(0)[:, None]
        light += quads[:, [mesh.GLOW]] * (1 - light)
        middles = (quads[:, 0:2] + quads[:, 6:8]) / 2
        clarity = self._clarity(np.hypot(*(middles - pose[:2]).T))[:, None]
        return np.hstack([day.haze + clarity * (light * quads[:, mesh.COLOUR] - day.haze), clarity])

    def _ground_light(self, pose: Floats, shadows: Floats) -> Pixels:
        """Sun, shadow, grain and haze as a gain for each pixel of the ground, where 200 is 1."""
        camera, day = self.camera, self.day
        size = self.ground_clarity.shape[::-1]
        light = np.empty_like(self.ground_haze)
        cv2.rectangle(
            light, (0, 0), size, (200 * (day.ambient + day.direct * day.sun[2])).tolist(), -1
        )
        outlines = (camera.project(pose, shadows)[0] - [0, self.horizon]) * 2**SHIFT
        shade = (200 * day.ambient).tolist()
        for outline in outlines.astype(np.int32):
            cv2.fillConvexPoly(light, outline, shade, cv2.LINE_8, SHIFT)
        # The homography from a pixel below the horizon to east and north.
        (u, v), ahead, right = camera.centre_px, unit(pose[2]), unit(pose[2] - np.pi / 2)
        rays = np.outer(right, [1, 0, -u]) + np.outer(ahead, [0, 0, camera.focal_px])
        down = np.array([0, 1, self.horizon - v + 1e-3])
        gain = np.ones(size[::-1], np.float32)
        for grain, texel_m, strength in self.grains:
            origin = pose[:2] / texel_m % len(grain)
            to_grain = np.vstack([rays * camera.height_m / texel_m + np.outer(origin, down), down])
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            gain += strength * cv2.warpPerspective(
                grain, to_grain, size, None, flags, cv2.BORDER_WRAP
            )
        grey = cv2.cvtColor(
            cv2.convertScaleAbs(gain * self.ground_clarity, alpha=200), cv2.COLOR_GRAY2RGB
        )
        return np.asarray(cv2.multiply(cv2.blur(light, (5, 3)), grey, scale=1 / 200))

    def _paint(
        self, canvas: np.ndarray, pose: Floats, quads: Floats, colours: Floats, top_px: int = 0
    ) -> None:
        """Paint quads in order on a fine canvas that starts at the picture's row `top_px`."""
        outlines, shown = self.camera.project(pose, corners(quads))
        outlines = FINE * (outlines - [0, top_px] + 0.5) - 0.5
        fixed = (outlines * 2**SHIFT).astype(np.int32)
        sprites = quads[shown, mesh.SPRITE].astype(int).tolist()
        for k, colour in enumerate(colours[shown].tolist()):
            if sprites[k]:
                self._hang_tree(canvas, sprites[k], outlines[k], colour)
            else:
                cv2.fillConvexPoly(canvas, fixed[k], colour, cv2.LINE_8, SHIFT)

    def _hang_tree(self, canvas: np.ndarray, kind: int, line: Floats, colour: list[float]) -> None:
        size = line[0, 1] - line[4, 1]
        corner = np.array([(line[0, 0] + line[2, 0] - size) / 2, line[4, 1]])
        bounds = np.clip(
            [corner + np.array([0.12 * size, 0]), corner + np.array([0.88 * size, size])],
            0,
            canvas.shape[1::-1],
        )
        (left, top), (right, bottom) = bounds.astype(int).tolist()
        if right == left or bottom == top:
            return
        picture = next(
            (p for p in tree_pictures(kind) if len(p) < 1.3 * size), tree_pictures(kind)[-1]
        )
        scale = size / len(picture)
        warp = np.column_stack([scale * np.eye(2), corner - [left, top] + scale / 2])
        patch = cv2.warpAffine(picture, warp, (right - left, bottom - top))
        leaves = cv2.compare(cv2.extractChannel(patch, 3), 110, cv2.CMP_GT)
        view = canvas[top:bottom, left:right]
        if canvas.ndim == 2:
            view[leaves > 0] = colour[0]
        else:
            clarity = colour[3]
            tint = np.column_stack([clarity * np.eye(3, 4), (1 - clarity) * self.day.haze])
            cv2.copyTo(cv2.transform(patch, tint), leaves, view)
