"""The route on its streets, north up."""

from dataclasses import dataclass

import numpy as np
import shapely

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.report import drawing
from driver_gaze_ros.report.drive_log import DriveLog, Rows
from driver_gaze_ros.report.events import Event
from driver_gaze_ros.streets.geometry import as_points
from driver_gaze_ros.streets.projection import Projection
from driver_gaze_ros.streets.road_map import RoadMap

WIDTH = 4000  # in the units of the paths, which are a fraction of a pixel
MAX_STREET_POINTS = 40_000
_MAX_STEPS = 4000
_MAX_MARKED = 50  # more events would hide the route
_MIN_SPAN_M = 150.0
_MARGIN = 1.25
_FLATTEST, _TALLEST = 0.42, 0.6  # height over width
_BLEED = 400  # of streets above and below, for the taller frame that a phone shows
_LABEL_ROOM = 3.2  # percent of the width
_LEAP_M, _TOP_SPEED_MPS = 50.0, 100.0


@dataclass(frozen=True)
class Route:
    """Paths span `WIDTH` by `height`. Places are percentages of those, as x + i·y."""

    height: int
    streets: str
    whole: str
    by_level: dict[int, str]  # in the order to draw them, so that the lowest shows
    start: complex
    end: complex
    times: list[tuple[float, complex]]
    events: dict[Event, complex]
    numbered: dict[Event, bool]
    scale_m: float
    scale_percent: float


@dataclass(frozen=True)
class _Sheet:
    projection: Projection
    centre_m: Floats
    width_m: float
    height: int

    @classmethod
    def around(cls, rows: Rows) -> "_Sheet":
        projection = Projection.around(rows["lat"], rows["lon"])
        xy_m = np.column_stack(projection.to_metres(rows["lat"], rows["lon"]))
        low_m, high_m = xy_m.min(axis=0), xy_m.max(axis=0)
        across_m, down_m = np.maximum(high_m - low_m, (2 * _MIN_SPAN_M, _MIN_SPAN_M)) * _MARGIN
        shape = np.clip(down_m / across_m, _FLATTEST, _TALLEST)
        width_m = max(across_m, down_m / shape)
        return cls(projection, (low_m + high_m) / 2, width_m, round(WIDTH * shape))

    def locate(self, lat: Floats, lon: Floats) -> Floats:
        """(N, 2) in the units of the paths."""
        offsets_m = np.column_stack(self.projection.to_metres(lat, lon)) - self.centre_m
        return offsets_m * (1, -1) * WIDTH / self.width_m + (WIDTH / 2, self.height / 2)

    def percent(self, point: complex) -> complex:
        return complex(100 * point.real / WIDTH, 100 * point.imag / self.height)


def lay_out_route(journal: DriveLog, road_map: RoadMap | None) -> Route | None:
    """None for a drive without GPS."""
    rows = journal.rows[np.isfinite(journal.rows["lat"])]
    if not len(rows):
        return None
    sheet = _Sheet.around(rows)
    xy = sheet.locate(rows["lat"], rows["lon"])
    points, times_s = as_points(xy), np.ascontiguousarray(rows["time_s"])
    whole, by_level = _trace(rows, xy, sheet.width_m / WIDTH)

    def point_at(time_s: float) -> complex:
        return points[min(int(times_s.searchsorted(time_s)), len(points) - 1)]

    def located(time_s: float) -> bool:
        return bool(np.isfinite(journal.row_at(time_s)["lat"]))

    room, ends = _LABEL_ROOM * WIDTH / 100, (points[0], points[-1])
    places = {event: point_at(event.start_s) for event in journal.events if located(event.start_s)}
    numbered = drawing.numbered(places, room)
    marked = places if len(places) <= _MAX_MARKED else numbered
    step_s = drawing.clock_step_s(journal.duration_s, 10)
    marks_s = list(filter(located, np.arange(step_s, journal.duration_s, step_s).tolist()))
    taken = [*ends, *map(places.__getitem__, numbered)]
    marks_s = drawing.uncrowded(marks_s, point_at, 1.5 * room, taken)
    scale_m = drawing.round_down(sheet.width_m / 5)
    return Route(
        height=sheet.height,
        streets=_streets(road_map, sheet) if road_map else "",
        whole=whole,
        by_level=by_level,
        start=sheet.percent(ends[0]),
        end=sheet.percent(ends[1]),
        times=[(time_s, sheet.percent(point_at(time_s))) for time_s in marks_s],
        events={event: sheet.percent(places[event]) for event in marked},
        numbered=numbered,
        scale_m=scale_m,
        scale_percent=100 * scale_m / sheet.width_m,
    )


def _trace(rows: Rows, xy: Floats, unit_m: float) -> tuple[str, dict[int, str]]:
    """The route in steps of about a pixel or more: whole, and by each step's mean attentiveness."""
    moves, pauses_s = np.abs(np.diff(as_points(xy))), np.diff(rows["time_s"])
    leaps = moves * unit_m > _LEAP_M + _TOP_SPEED_MPS * pauses_s
    broken = leaps | (pauses_s > rows["weight_s"][:-1] + 3)  # where the way is not known
    along = np.append(0, np.where(broken, 0, moves).cumsum())
    steps = along // max(10.0, along[-1] / _MAX_STEPS)
    whole: list[Floats] = []
    by_level: dict[int, list[Floats]] = {}
    for piece in np.split(np.arange(len(rows)), np.flatnonzero(broken) + 1):
        starts = np.flatnonzero(np.diff(steps[piece], prepend=-1))
        line = xy[piece[np.append(starts, -1)]]
        levels = drawing.levels(drawing.bin_means(rows["attentiveness"][piece], starts))
        whole.append(line)
        for level in set(levels.tolist()):
            runs = drawing.spans(levels == level)
            by_level.setdefault(level, []).extend(line[run.start : run.stop + 1] for run in runs)
    order = sorted(by_level, key=lambda level: (level != drawing.UNKNOWN_LEVEL, -level))
    return drawing.svg_path(whole), {level: drawing.svg_path(by_level[level]) for level in order}


def _streets(road_map: RoadMap, sheet: _Sheet) -> str:
    """The roads on the sheet. If they are too many, the main and the long ones."""
    centre = road_map.projection.to_metres(*sheet.projection.to_degrees(*sheet.centre_m))
    near = road_map.roads.near(shapely.Point(centre), 0.7 * sheet.width_m)
    shapes = road_map.roads.shapes[near]
    shapes = shapes[np.lexsort((-shapely.length(shapes), road_map.road_table["rank"][near]))]
    shapes = shapely.transform(
        shapes, lambda xy_m: sheet.locate(*road_map.projection.to_degrees(*xy_m.T))
    )
    lines = shapely.get_parts(
        shapely.clip_by_rect(shapes, 0, -_BLEED, WIDTH, sheet.height + _BLEED)
    )
    lines = shapely.simplify(lines, 1.5, preserve_topology=False)
    lines = lines[~shapely.is_empty(lines)]
    lines = lines[shapely.get_num_coordinates(lines).cumsum() <= MAX_STREET_POINTS]
    return drawing.svg_path(map(shapely.get_coordinates, lines))
