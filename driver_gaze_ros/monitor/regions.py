"""Missed regions: peaks of the prediction that stay heavy and are never looked at."""

from dataclasses import dataclass

from driver_gaze_ros.monitor.attentiveness import MIN_PEAK_WEIGHT, Glance, Peak
from driver_gaze_ros.monitor.state import MISSED_REGION, Alarm

ALARM_WEIGHT = 0.25  # of the predicted attention; the alarm ends below MIN_PEAK_WEIGHT
MISSED_AFTER_S = 2.0
_SAME_DEG = 10.0  # a peak this near to a region is that region, and a look this near sees it
_FORGOTTEN_AFTER_S = 0.5


@dataclass
class _Region:
    peak: Peak
    found_s: float  # when it last was a peak
    heavy_s: float = -float("inf")  # when it last had MIN_PEAK_WEIGHT
    unseen_s: float = 0.0
    seen: bool = False
    since_s: float | None = None


class MissedRegions:
    """Tracks the peaks from frame to frame."""

    def __init__(self) -> None:
        self._regions: list[_Region] = []

    def track(self, stamp_s: float, peaks: list[Peak]) -> None:
        unmatched, self._regions = self._regions, []
        for peak in peaks:
            gaps_deg = [abs(region.peak.direction - peak.direction) for region in unmatched]
            if gaps_deg and min(gaps_deg) < _SAME_DEG:
                region = unmatched.pop(gaps_deg.index(min(gaps_deg)))
                region.peak, region.found_s = peak, stamp_s
            else:
                region = _Region(peak, stamp_s)
            if peak.weight >= MIN_PEAK_WEIGHT:
                region.heavy_s = stamp_s
            self._regions.append(region)
        self._regions += [r for r in unmatched if abs(stamp_s - r.found_s) <= _FORGOTTEN_AFTER_S]
        for region in self._regions:
            if abs(stamp_s - region.heavy_s) > _FORGOTTEN_AFTER_S:
                region.unseen_s, region.since_s = 0.0, None

    def add(self, glance: Glance, on_road: bool, step_s: float) -> None:
        """Only time on the road counts: the rest is for the other alarm."""
        for region in self._regions:
            near = abs(glance.direction - region.peak.direction) < _SAME_DEG
            if near or (on_road and region.peak is glance.nearest):
                region.seen = True
            elif on_road and region.peak.weight >= ALARM_WEIGHT:
                region.unseen_s += step_s

    def reset_timers(self) -> None:
        """After a time in which the eyes could not be seen."""
        for region in self._regions:
            region.unseen_s, region.since_s = 0.0, None

    def alarms(self, stamp_s: float) -> list[Alarm]:
        raised = False
        for region in self._regions:
            if region.seen:
                region.since_s = None
            elif region.since_s is None and region.unseen_s >= MISSED_AFTER_S and not raised:
                region.since_s, raised = stamp_s, True  # one a frame, as the stamp names the event
        return [
            Alarm(MISSED_REGION, region.since_s, region.peak.pixel)
            for region in self._regions
            if region.since_s is not None
        ]
