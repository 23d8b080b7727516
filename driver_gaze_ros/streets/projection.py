"""Between degrees and a flat frame in metres."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from pyproj import Geod, Proj

from driver_gaze_ros.core.context import Floats

EARTH = Geod(ellps="WGS84")
_STEP_DEG = 1e-4


def call_pyproj(convert: Callable[..., Any], *values: Any) -> Any:
    """Arrays in, arrays out: under NumPy 1, pyproj turns an array of one element into a number."""
    if isinstance(values[0], np.ndarray) and values[0].shape == (1,):
        return tuple(np.array([result]) for result in convert(*(value[0] for value in values)))
    return convert(*values)


class Projection:
    """A stereographic plane that touches the Earth at `lat`, `lon`.

    It keeps angles and, unlike UTM, has no zone edges and no seam at the date line.
    Both conversions take numbers or arrays.
    """

    def __init__(self, lat: float, lon: float) -> None:
        self.lat, self.lon = float(lat), float(lon)
        self._proj = Proj(proj="stere", lat_0=self.lat, lon_0=self.lon, ellps="WGS84")

    @classmethod
    def around(cls, lat: Floats, lon: Floats) -> "Projection":
        """Centred on the points, even where they straddle the date line."""
        return cls(float(lat.mean()), float(np.angle(np.exp(1j * np.radians(lon)).sum(), deg=True)))

    def to_metres(self, lat: Any, lon: Any) -> tuple[Any, Any]:
        return call_pyproj(self._proj, lon, lat)

    def to_degrees(self, east: Any, north: Any) -> tuple[Any, Any]:
        lon, lat = call_pyproj(partial(self._proj, inverse=True), east, north)
        return lat, lon

    def true_east(self, lat: float, lon: float) -> complex:
        """One metre due east at a place, in this plane: 1 at the centre, and slowly turning."""
        _, _, step_m = EARTH.inv(lon, lat, lon + _STEP_DEG, lat)
        step = complex(*self.to_metres(lat, lon + _STEP_DEG)) - complex(*self.to_metres(lat, lon))
        return step / step_m
