"""A synthetic drive: its camera frames, labels, GPS, map and gaze, all from one seed."""

import math
from functools import cached_property

import numpy as np

from driver_gaze_ros.core.context import Fix, Floats, Pixels, Velocity
from driver_gaze_ros.core.errors import SettingError
from driver_gaze_ros.drives.synthetic.camera import PinholeCamera
from driver_gaze_ros.drives.synthetic.gaze import plan_distraction, script_gaze
from driver_gaze_ros.drives.synthetic.renderer import Renderer
from driver_gaze_ros.drives.synthetic.town import Town, to_lat_lon, to_osm_xml
from driver_gaze_ros.drives.synthetic.traffic import Trajectory, plan_ego, plan_traffic

START_S = 1_750_000_000.0
QUICKEST_BLOCK_S = 7.0
GPS_DRIFT_M, GPS_DRIFT_S, GPS_JITTER_M = 1.5, 20.0, 0.6
VELOCITY_JITTER_MPS = 0.05


class SyntheticDrive:
    """A drive through a small town. Seed 0 with the defaults is the demo.

    With `fog_m` nothing shows beyond that distance and the road has no side streets, so only the
    map tells of the next bend, toward which the gaze already swings. About 25 m works well.
    """

    def __init__(
        self,
        seed: int = 0,
        *,
        duration_s: float = 40.0,
        size: tuple[int, int] = (960, 540),
        rate_hz: float = 25.0,
        fog_m: float | None = None,
    ) -> None:
        frames = round(duration_s * rate_hz)
        if seed < 0 or rate_hz <= 0 or frames < 1 or min(size) < 16:
            raise SettingError(
                "A synthetic drive needs a seed of 0 or more, a duration and a rate that give at "
                "least one frame, and a size of at least 16×16."
            )
        if fog_m is not None and fog_m <= 0:
            raise SettingError(f"fog_m is the visibility in metres: make it positive, not {fog_m}.")
        self._duration_s, self._fog_m, self._camera = duration_s, fog_m, PinholeCamera(size)
        self._times_s = np.arange(frames) / rate_hz
        blocks = math.ceil(duration_s / QUICKEST_BLOCK_S) + 4  # the road goes on out of sight
        self._town = Town(seed, blocks, side_streets=fog_m is None)
        self._ego = plan_ego(self._town)
        self._distraction_s = plan_distraction(self._ego, duration_s, self._town.rng("distraction"))
        self.size, self.focal_px = size, self._camera.focal_px
        self.stamps_s = START_S + self._times_s

    @property
    def distraction_s(self) -> tuple[float, float] | None:
        """The stamps between which the driver looks away; None if the drive is too short."""
        span = self._distraction_s
        return None if span is None else (START_S + span[0], START_S + span[1])

    def render(self, index: int) -> Pixels:
        """The frame (H, W, 3), RGB."""
        return self._renderer.render(self._ego.pose(self._times_s[index]), self._times_s[index])

    def labels(self, index: int) -> Pixels:
        """The frame's Cityscapes train ids (H, W)."""
        return self._renderer.labels(self._ego.pose(self._times_s[index]), self._times_s[index])

    def true_fixes(self) -> list[Fix]:
        """Where the camera is at each frame."""
        return _to_fixes(self._times_s, self._ego.pose(self._times_s)[:, :2], None)

    def fixes(self) -> list[Fix]:
        """GNSS fixes at 1 Hz: the true position with a slow drift and white noise."""
        times_s = np.arange(0.0, self._duration_s)
        noise = self._town.rng("gps").normal(size=(len(times_s), 2, 2))
        drift, memory = GPS_DRIFT_M * noise[:, 0], math.exp(-1 / GPS_DRIFT_S)
        for k in range(1, len(drift)):
            drift[k] = memory * drift[k - 1] + math.sqrt(1 - memory**2) * drift[k]
        points = self._ego.pose(times_s)[:, :2] + drift + GPS_JITTER_M * noise[:, 1]
        return _to_fixes(times_s, points, math.hypot(GPS_DRIFT_M, GPS_JITTER_M))

    def velocities(self) -> list[Velocity]:
        """Velocity over the ground at 10 Hz, slightly noisy."""
        times_s = np.arange(math.ceil(10 * self._duration_s)) / 10
        noisy = self._town.rng("velocity").normal(self._ego.velocity(times_s), VELOCITY_JITTER_MPS)
        return [Velocity(*row) for row in np.column_stack([START_S + times_s, noisy]).tolist()]

    def gaze(self) -> Floats:
        """(frames, 3): u and v in pixels, then 0 scene, 1 mirror, 2 cabin, 3 blink or saccade."""
        return script_gaze(
            self._times_s,
            self._camera,
            self._ego,
            self._traffic,
            self._distraction_s,
            self._fog_m,
            self._town.rng("gaze"),
        )

    def osm_xml(self) -> str:
        """The town's map as OpenStreetMap XML."""
        return to_osm_xml(self._town)

    @cached_property
    def _traffic(self) -> list[Trajectory]:
        return plan_traffic(self._town, self._ego, self._duration_s)

    @cached_property
    def _renderer(self) -> Renderer:
        return Renderer(self._town, self._traffic, self._camera, self._fog_m)


def _to_fixes(times_s: Floats, points: Floats, sigma_m: float | None) -> list[Fix]:
    rows = np.column_stack([START_S + times_s, to_lat_lon(points)]).tolist()
    return [Fix(stamp_s, lat, lon, sigma_m) for stamp_s, lat, lon in rows]
