"""Accuracy and cost of map matching, beside the nearest road.

DRIVER_GAZE_DATA=/path/to/data python benchmarks/streets.py

Times are process CPU time, so that other work on the machine disturbs them little.
"""

import csv
import math
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import shapely
from rich.console import Console
from rich.table import Table

from driver_gaze_ros.core.context import Fix, PatchStyle
from driver_gaze_ros.drives.tracks import read_track
from driver_gaze_ros.streets.geometry import as_points, as_xy
from driver_gaze_ros.streets.load import load_map, save_map
from driver_gaze_ros.streets.osm import Node, read_osm
from driver_gaze_ros.streets.patches import PatchPainter
from driver_gaze_ros.streets.road_map import build_map
from driver_gaze_ros.streets.tracker import Tracker

FRAME_RATE_HZ = 25
PARKED_S = 240


def timed(work, *arguments):
    """The result, and the milliseconds it took."""
    start_s = time.process_time()
    return work(*arguments), 1000 * (time.process_time() - start_s)


def follow(road_map, fixes):
    tracker, contexts = Tracker(road_map), []
    for fix in fixes:
        tracker.add_fix(fix)
        contexts.append(tracker.context(fix.stamp_s))
    return contexts


def positions(projection, places):
    """(N, 2) in metres, of anything that has `lat` and `lon`."""
    return np.column_stack(projection.to_metres(*np.array([(p.lat, p.lon) for p in places]).T))


def read_case(folder):
    """The map, the fixes, and the true route as a line in metres."""
    road_map = load_map(folder / "map.osm")
    lat, lon = np.loadtxt(folder / "route.csv", delimiter=",", skiprows=1).T
    route = shapely.linestrings(*road_map.projection.to_metres(lat, lon))
    return road_map, read_track(folder / "fixes.csv"), route


def shares_on_route(road_map, fixes, contexts, route):
    """The share of fixes within 1 m of the route: by the nearest road, and by the tracker."""
    nearest = road_map.roads.nearest(positions(road_map.projection, fixes))
    ours = [(c.east_m, c.north_m) if c else (math.inf, math.inf) for c in contexts]
    return [shapely.dwithin(route, shapely.points(xy_m), 1).mean() for xy_m in (nearest, ours)]


def matching(data):
    table = Table("track", "fixes", "nearest road", "ours", "ms a fix", title="Share within 1 m")
    rows = []
    for folder in sorted((data / "matching").iterdir()):
        road_map, fixes, route = read_case(folder)
        contexts, ms = timed(follow, road_map, fixes)
        shares = shares_on_route(road_map, fixes, contexts, route)
        rows.append([*shares, ms / len(fixes)])
        table.add_row(folder.name, str(len(fixes)), *(f"{value:.3f}" for value in rows[-1]))
    table.add_row("mean", "", *(f"{value:.3f}" for value in np.mean(rows, axis=0)))
    return table


def parked(data):
    """Four minutes parked within 30 m of another road, then the real track goes on.

    The stop is synthetic: the fixes drift by 3 m, and in a cold start they begin on the other road.
    """
    rng, rows = np.random.default_rng(1), {"warm": [], "cold": []}
    for folder in sorted((data / "matching").iterdir()):
        road_map, fixes, route = read_case(folder)
        path = as_points(positions(road_map.projection, fixes))
        points = shapely.points(as_xy(path))
        roads = road_map.roads.shapes
        others = roads[~shapely.dwithin(route, roads, 6)]
        links = shapely.shortest_line(points, others[shapely.STRtree(others).nearest(points)])
        to_other = as_points(shapely.get_coordinates(links)[1::2]) - path
        places = np.flatnonzero((np.abs(to_other) < 30) & shapely.dwithin(route, points, 8))
        for place in rng.permutation(places)[:4]:
            for start, row in rows.items():
                error = gnss_drift(rng, PARKED_S)
                if start == "cold":
                    error += to_other[place] * np.exp(-np.arange(PARKED_S) / 20)
                track = np.concatenate((path[place] + error, path[place:][:30]))
                lat, lon = road_map.projection.to_degrees(track.real, track.imag)
                fixes = list(map(Fix, range(len(track)), lat.tolist(), lon.tolist()))
                row.append(shares_on_route(road_map, fixes, follow(road_map, fixes), route))
    table = Table("start", "stops", "nearest road", "ours", title="Share within 1 m, parked")
    for start, row in rows.items():
        table.add_row(start, str(len(row)), *(f"{share:.3f}" for share in np.mean(row, axis=0)))
    return table


def gnss_drift(rng, count, sigma_m=3.0, memory_s=60):
    """(count,) at 1 Hz: a first-order Gauss-Markov error, smoothed as a GNSS receiver does."""
    decay = math.exp(-1 / memory_s)
    steps = rng.normal(0, sigma_m * math.sqrt(1 - decay**2), (count, 2)) @ (1, 1j)
    drift = np.convolve(steps, decay ** np.arange(count))
    return np.convolve(drift, np.ones(8) / 8)[:count]


def motion(data):
    """Every tenth fix of a 10 Hz track, with noise, against central differences of all of it."""
    road_map, track = load_map(data / "kitti/loops.osm"), read_track(data / "kitti/loops.csv")
    stamps_s = np.array([fix.stamp_s for fix in track])
    path = as_points(positions(road_map.projection, track))
    true_velocity = (path[4:] - path[:-4]) / (stamps_s[4:] - stamps_s[:-4])
    frames = np.flatnonzero(np.abs(true_velocity) > 2) + 2
    frames = frames[frames >= 30]

    table = Table("noise, m", "method", "speed, m/s", "course, °", title="Mean error at 1 Hz")
    for noise_m in (0.3, 2.0):
        noise = np.random.default_rng(0).normal(0, noise_m, (len(path[::10]), 2))
        noisy = path[::10] + as_points(noise)
        differences = np.diff(noisy) / np.diff(stamps_s[::10])
        latest = differences[frames // 10 - 1]
        velocities = {"last two fixes": (np.abs(latest), np.angle(latest))}
        for name, tracker in (("filter", Tracker(None)), ("filter and map", Tracker(road_map))):
            for stamp_s, point in zip(stamps_s[::10], noisy, strict=True):
                tracker.add_fix(
                    Fix(stamp_s, *road_map.projection.to_degrees(point.real, point.imag))
                )
            contexts = map(tracker.context, stamps_s[frames].tolist())
            velocities[name] = np.array([(c.speed_mps, c.yaw_rad) for c in contexts]).T
        for name, (speed_mps, yaw_rad) in velocities.items():
            speed_error = np.abs(speed_mps - np.abs(true_velocity[frames - 2])).mean()
            course_error = np.abs(
                np.angle(np.exp(1j * yaw_rad) / true_velocity[frames - 2], deg=True)
            ).mean()
            table.add_row(str(noise_m), name, f"{speed_error:.2f}", f"{course_error:.1f}")
    return table


def patches(data):
    road_map = load_map(data / "dreyeve/modena_traced.osm")
    table = Table("patch", "correlation", "ms, cold", title="Against the SCOUT authors'")
    for row in csv.DictReader((data / "oracle/patches.csv").read_text().splitlines()):
        position = complex(*road_map.projection.to_metres(float(row["lat"]), float(row["lon"])))
        ours, ms = timed(
            PatchPainter(road_map, PatchStyle()).roads,
            position,
            math.radians(90 - float(row["course_deg"])),
        )
        theirs = cv2.imread(str(data / "oracle" / row["file"]), cv2.IMREAD_GRAYSCALE)
        table.add_row(row["file"], f"{np.corrcoef(ours.flat, theirs.flat)[0, 1]:.2f}", f"{ms:.2f}")
    return table


def costs(data):
    """One drive, on its own map and on that map with ever more copies of a country beside it."""
    town = list(read_osm(data / "kitti/loops.osm"))
    country = list(read_osm(data / "osm/liechtenstein.osm.pbf"))
    fixes = read_track(data / "kitti/loops.csv")[::10]
    frames_s = np.arange(fixes[0].stamp_s, fixes[-1].stamp_s, 1 / FRAME_RATE_HZ).tolist()

    def moved(way, copy):
        nodes = [Node((copy, n.id), n.lat + 1.5, n.lon - 1 + 0.2 * copy) for n in way.nodes]
        return way._replace(nodes=nodes)

    table = Table("map", "roads", "load", "fix", "context", "with patches", title="Milliseconds")
    for copies in (0, 1, 10):
        with TemporaryDirectory() as folder:
            ways = town + [moved(way, copy) for copy in range(copies) for way in country]
            save_map(build_map(ways), Path(folder, "map"))
            road_map, load_ms = timed(load_map, Path(folder, "map"))
        tracker = Tracker(road_map)
        fix_ms = np.mean([timed(tracker.add_fix, fix)[1] for fix in fixes])
        context_ms = np.mean([timed(tracker.context, stamp_s)[1] for stamp_s in frames_s])
        patches_ms = np.mean([timed(with_patches, tracker, stamp_s)[1] for stamp_s in frames_s])
        table.add_row(
            f"town + {copies} × Liechtenstein",
            str(len(road_map.roads)),
            *(f"{ms:.3f}" for ms in (load_ms, fix_ms, context_ms, patches_ms)),
        )
    return table


def with_patches(tracker, stamp_s):
    return tracker.context(stamp_s, patches=True)


if __name__ == "__main__":
    if "DRIVER_GAZE_DATA" not in os.environ:
        sys.exit("Set DRIVER_GAZE_DATA to the folder of real recordings.")
    for measure in (matching, parked, motion, patches, costs):
        Console().print(measure(Path(os.environ["DRIVER_GAZE_DATA"])))
