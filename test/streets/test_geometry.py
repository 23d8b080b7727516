import cmath
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod

from driver_gaze_ros.streets.geometry import (
    Polyline,
    Projection,
    as_points,
    as_xy,
    turn_rad,
    wrap_rad,
)

EARTH = Geod(ellps="WGS84")
lats, lons, azimuths = st.floats(-85, 85), st.floats(-180, 180), st.floats(0, 360)
vectors = st.complex_numbers(min_magnitude=0.1, max_magnitude=1000)


@given(lats, lons, azimuths, st.floats(1, 50_000))
def test_the_plane_keeps_distance_and_bearing_from_its_centre(lat, lon, azimuth, distance_m):
    plane = Projection(lat, lon)
    far_lon, far_lat, _ = EARTH.fwd(lon, lat, azimuth, distance_m)
    east, north = plane.to_metres(far_lat, far_lon)
    expected = cmath.rect(distance_m, math.radians(90 - azimuth))
    assert complex(east, north) == pytest.approx(expected, rel=1e-4)
    back_lat, back_lon = plane.to_degrees(east, north)
    assert EARTH.inv(back_lon, back_lat, far_lon, far_lat)[2] < 0.01


@given(lats, lons, azimuths, azimuths)
def test_true_east_carries_any_direction_into_the_plane(lat, lon, away, azimuth):
    plane = Projection(lat, lon)
    lon, lat, _ = EARTH.fwd(lon, lat, away, 300_000)
    next_lon, next_lat, _ = EARTH.fwd(lon, lat, azimuth, 1.0)
    step = complex(*plane.to_metres(next_lat, next_lon)) - complex(*plane.to_metres(lat, lon))
    expected = cmath.rect(1, math.radians(90 - azimuth))
    assert step / plane.true_east(lat, lon) == pytest.approx(expected, abs=1e-3)


def test_the_centre_of_points_across_the_date_line():
    plane = Projection.around(np.array([10.0, 12.0]), np.array([179.0, -179.5]))
    assert (plane.lat, plane.lon) == pytest.approx((11.0, 179.75))


@given(vectors, st.floats(-20, 20))
def test_turns_are_positive_to_the_left(vector, angle_rad):
    turned_rad = turn_rad(vector, vector * cmath.rect(3, angle_rad))
    assert abs(turned_rad) <= math.pi
    assert wrap_rad(turned_rad - angle_rad) == pytest.approx(0, abs=1e-9)


@given(st.lists(vectors, min_size=1, max_size=8), st.floats(0, 1), st.floats(0, 1))
def test_a_polyline_is_addressed_by_distance(steps, first, second):
    points = np.cumsum([0, *steps])
    line = Polyline(as_points(as_xy(points)))
    assert line.length_m == pytest.approx(np.abs(steps).sum())
    assert line.at(line.along_m) == pytest.approx(points)
    assert line.chord(-5, line.length_m + 5) == pytest.approx(points[-1])
    chord = line.chord(first * line.length_m, second * line.length_m)
    assert abs(chord) <= abs(first - second) * line.length_m + 1e-6


def test_an_array_of_one_point_stays_an_array():
    plane = Projection(45, 7)
    east, north = plane.to_metres(np.array([45.0]), np.array([7.0]))
    assert np.shape([east, north, *plane.to_degrees(east, north)]) == (4, 1)
