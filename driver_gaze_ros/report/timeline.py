"""The drive against time, in one strip or, if it is long, in several."""

import math
from dataclasses import dataclass

import numpy as np

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.report import drawing
from driver_gaze_ros.report.drive_log import DriveLog, Rows
from driver_gaze_ros.report.events import Event
from driver_gaze_ros.report.manoeuvres import Stretch

WIDTH, HEIGHT = 3000, 200  # of each lane, in the units of its paths
KMH_PER_MPS = 3.6
_BINS, _TICKS = 600, 6
_CLOSE_UP_BINS, _CLOSE_UP_TICKS = 60, 4
_AROUND_S = 6.0
_ONE_STRIP_S = 600.0
_MAX_STRIPS = 6
_LABEL_ROOM = 3.2  # percent of the width


@dataclass(frozen=True)
class Strip:
    """`lanes` are paths by name. Other places are times, which `percent` puts on the strip."""

    start_s: float
    span_s: float
    ticks_s: list[float]
    top_kmh: int
    lanes: dict[str, str]
    events: list[Event]
    numbered: dict[Event, bool]
    turns: list[Stretch]

    def percent(self, time_s: float) -> float:
        return round(min(max(100 * (time_s - self.start_s) / self.span_s, 0), 100), 2)


def lay_out_timeline(journal: DriveLog) -> list[Strip]:
    span_s = journal.duration_s
    if span_s > _ONE_STRIP_S * 1.1:
        span_s = max(_ONE_STRIP_S, 300 * math.ceil(span_s / 1.001 / _MAX_STRIPS / 300))
    # A sliver gets no strip of its own: the others stretch.
    count = max(1, math.ceil(journal.rows["time_s"][-1] / span_s - 0.01))
    span_s = max(span_s, journal.duration_s / count)
    return [_strip(journal, n * span_s, span_s, _BINS, _TICKS) for n in range(count)]


def close_up(journal: DriveLog, event: Event) -> Strip:
    """The seconds around an event, as far as the drive has them."""
    start_s = max(0.0, event.start_s - _AROUND_S)
    span_s = min(journal.duration_s, event.end_s + _AROUND_S) - start_s
    return _strip(journal, start_s, span_s, _CLOSE_UP_BINS, _CLOSE_UP_TICKS)


def _strip(journal: DriveLog, start_s: float, span_s: float, bins: int, ticks: int) -> Strip:
    end_s = start_s + span_s
    rows = journal.rows_between(start_s, end_s)
    top_kmh = 10 * math.ceil(KMH_PER_MPS * max(journal.top_speed_mps, 1) / 10)
    events = [e for e in journal.events if e.start_s < end_s and e.end_s >= start_s]
    begun = {event: event.start_s for event in events if event.start_s >= start_s}
    step_s = drawing.clock_step_s(span_s / 1.01, ticks)
    ticks_s = step_s * np.arange(math.ceil(start_s / step_s - 0.01), end_s / step_s + 0.01)
    junctions = [
        (t - start_s) * WIDTH / span_s for t in journal.junctions_s if start_s <= t < end_s
    ]
    posts = drawing.svg_path(np.array([(x, 0), (x, HEIGHT)]) for x in junctions)
    return Strip(
        start_s=start_s,
        span_s=span_s,
        ticks_s=ticks_s.tolist(),
        top_kmh=top_kmh,
        lanes=_lanes(rows, start_s, span_s, top_kmh, bins) | {"junctions": posts},
        events=events,
        numbered=drawing.numbered(begun, span_s * _LABEL_ROOM / 100),
        turns=[
            s for s in journal.stretches if s.is_turn and s.start_s < end_s and s.end_s > start_s
        ],
    )


def _lanes(rows: Rows, start_s: float, span_s: float, top_kmh: int, bins: int) -> dict[str, str]:
    x = (rows["time_s"] - start_s) * WIDTH / span_s
    starts = np.flatnonzero(np.diff(x // (WIDTH / bins), prepend=-1))
    # The last frame before a gap in the recording, or before the strip's end.
    lasts = np.diff(rows["time_s"], append=np.inf) > rows["weight_s"] + span_s / bins
    starts = np.union1d(starts, np.flatnonzero(lasts[:-1]) + 1)
    after_gap = np.roll(lasts, 1)[starts]

    def outlines(upper: Floats, lower: Floats | None = None) -> str:
        """Binned values from 0 to 1, as a line or as the area between two."""
        pieces = []
        for run in drawing.spans(np.isfinite(upper)):
            known = np.arange(run.start, run.stop)
            for piece in np.split(known, np.flatnonzero(after_gap[known[1:]]) + 1):
                line = np.column_stack([x[starts[piece]], HEIGHT * (1 - upper[piece].clip(0, 1))])
                if lower is not None:
                    back = np.column_stack([line[:, 0], HEIGHT * (1 - lower[piece])])
                    line = np.vstack([line, back[::-1]])
                pieces.append(line)
        return drawing.svg_path(pieces, closed=lower is not None)

    def mean(column: str) -> Floats:
        return drawing.bin_means(rows[column], starts)

    # The lowest of each bin, since a mean would hide a short lapse in a long drive.
    lowest = np.fmin.reduceat(rows["attentiveness"], starts)
    speed = np.abs(mean("speed_mps")) * KMH_PER_MPS / top_kmh
    floor = np.zeros(len(starts))
    seen = np.flatnonzero(np.isfinite(rows["gaze_x"]))
    seen = seen[:: len(seen) // (3 * bins) + 1]
    dots = np.column_stack([x[seen], HEIGHT * rows["gaze_x"][seen].clip(0, 1)])
    return {
        "attentiveness": outlines(lowest),
        "attentiveness_area": outlines(lowest, floor),
        "band": outlines(1 - mean("band_left"), 1 - mean("band_right")),
        "gaze": "".join(f"M{u:.0f} {v:.0f}h0" for u, v in dots.tolist()),
        "speed": outlines(speed),
        "speed_area": outlines(speed, floor),
    }
