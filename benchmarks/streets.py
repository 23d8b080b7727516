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
from driver_gaze_ros.streets.geometry import as_points
from driver_gaze_ros.streets.load import load_map, save_map
from driver_gaze_ros.streets.osm import Node, read_osm
from driver_gaze_ros.streets.patches import PatchPainter
from driver_gaze_ros.streets.road_map import build_map
from driver_gaze_ros.streets.tracker import Tracker

FRAME_RATE_HZ = 25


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


def nearest_road(road_map, fixes):
    points = shapely.points(positions(road_map.projection, fixes))
    roads = road_map.roads.shapes[shapely.STRtree(road_map.roads.shapes).nearest(points)]
    return shapely.get_point(shapely.shortest_line(roads, points), 0)


def matching(data):
    table = Table("track", "fixes", "nearest road", "ours", "ms a fix", title="Share within 1 m")
    rows = []
    for folder in sorted((data / "matching").iterdir()):
        road_map, fixes = load_map(folder / "map.osm"), read_track(folder / "fixes.csv")
        lat, lon = np.loadtxt(folder / "route.csv", delimiter=",", skiprows=1).T
        route = shapely.linestrings(*road_map.projection.to_metres(lat, lon))
        contexts, ms = timed(follow, road_map, fixes)
        ours = shapely.points(positions(road_map.projection, contexts))
        shares = [
            shapely.dwithin(route, p, 1).mean() for p in (nearest_road(road_map, fixes), ours)
        ]
        rows.append([*shares, ms / len(fixes)])
        table.add_row(folder.name, str(len(fixes)), *(f"{value:.3f}" for value in rows[-1]))
    table.add_row("mean", "", *(f"{value:.3f}" for value in np.mean(rows, axis=0)))
    return table


def motion(data):
    """Every tenth fix of a 10 Hz track, with noise, against central differences of all of it."""
    road_map, track = load_map(data / "kitti/loops.osm"), read_track(data / "kitti/loops.csv")
    stamps_s = np.array([fix.stamp_s for fix in track])
    path = as_points(positions(road_map.projection, track))
    truth = (path[4:] - path[:-4]) / (stamps_s[4:] - stamps_s[:-4])
    frames = np.flatnonzero(np.abs(truth) > 2) + 2
    frames = frames[frames >= 30]

    table = Table("noise, m", "method", "speed, m/s", "course, °", title="Mean error at 1 Hz")
    for noise_m in (0.3, 2.0):
        noisy = path[::10] + np.random.default_rng(0).normal(0, noise_m, (len(path[::10]), 2)) @ (
            1,
            1j,
        )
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
            speed_error = np.abs(speed_mps - np.abs(truth[frames - 2])).mean()
            course_error = np.abs(
                np.angle(np.exp(1j * yaw_rad) / truth[frames - 2], deg=True)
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
    for measure in (matching, motion, patches, costs):
        Console().print(measure(Path(os.environ["DRIVER_GAZE_DATA"])))
