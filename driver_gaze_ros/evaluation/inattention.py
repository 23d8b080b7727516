"""Scoring the monitor against spans labelled attentive (`k`) or inattentive (`i`)."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from driver_gaze_ros.evaluation import bootstrap
from driver_gaze_ros.monitor.state import MonitorState

_LABELS = ATTENTIVE, INATTENTIVE = "k", "i"
LATE_S = 0.5  # an alarm this soon after an inattentive span still catches it
_LONGEST_FRAME_S = 1.0  # a longer step is a gap in the recording


class Tally:
    """One run's verdicts, frame by frame."""

    def __init__(self) -> None:
        self.spans: dict[tuple[str, str], list[float]] = defaultdict(list)  # their known scores
        self.caught: set[str] = set()
        self.is_false: dict[tuple[str, float], bool] = {}  # for each alarm
        self.ordinary_s = self.unknown_s = self.total_s = 0.0
        self._stamp_s = math.inf
        self._lapse: tuple[str, float] = "", -math.inf  # the last inattentive span, and its end

    def add(self, verdict: MonitorState, labels: Mapping[str, str]) -> None:
        label, span = labels.get("subsequence"), labels.get("span", "")
        if label in _LABELS:
            scores = self.spans[label, span]
            if verdict.attentiveness is not None:
                scores.append(verdict.attentiveness)
        if label == INATTENTIVE:
            self._lapse = span, verdict.stamp_s
        lapsing = 0 <= verdict.stamp_s - self._lapse[1] <= LATE_S
        for alarm in verdict.alarms:
            event = alarm.kind, alarm.since_s
            self.is_false[event] = self.is_false.get(event, True) and not lapsing
            if lapsing:
                self.caught.add(self._lapse[0])
        step_s, self._stamp_s = verdict.stamp_s - self._stamp_s, verdict.stamp_s
        if 0 < step_s <= _LONGEST_FRAME_S:
            self.total_s += step_s
            if verdict.attentiveness is None:
                self.unknown_s += step_s
            elif not lapsing:
                self.ordinary_s += step_s

    def means(self, label: str) -> list[float]:
        return [
            fmean(scores) for (kind, _), scores in self.spans.items() if kind == label and scores
        ]


def summarise_monitor(tallies: Sequence[Tally], seed: int = 0) -> dict[str, Any] | None:
    """None unless spans of both kinds have a score."""
    tallies = [tally for tally in tallies if tally.spans]
    attentive, inattentive = ([t.means(label) for t in tallies] for label in _LABELS)
    counts = np.array([[len(run) for run in kind] for kind in (attentive, inattentive)])
    if not counts.sum(1).all():
        return None
    wins = np.array([[_wins(these, those) for those in inattentive] for these in attentive])
    spans = [label for tally in tallies for label, _ in tally.spans]
    false_alarms = sum(sum(tally.is_false.values()) for tally in tallies)
    ordinary_s, total_s = sum(t.ordinary_s for t in tallies), sum(t.total_s for t in tallies)
    return {
        "auc": float(wins.sum() / counts.sum(1).prod()),
        "interval": bootstrap.pairs_interval(wins, np.outer(*counts), seed),
        "attentive_spans": spans.count(ATTENTIVE),
        "inattentive_spans": spans.count(INATTENTIVE),
        "unscored_spans": len(spans) - int(counts.sum()),
        "caught_share": sum(len(tally.caught) for tally in tallies) / spans.count(INATTENTIVE),
        "false_alarms": false_alarms,
        "false_alarms_per_5_min": 300 * false_alarms / max(ordinary_s, 1.0),
        "unknown_share": sum(tally.unknown_s for tally in tallies) / max(total_s, 1.0),
    }


def _wins(higher: list[float], lower: list[float]) -> float:
    """The pairs that are in this order. A tie counts a half."""
    return float(np.sum(np.sign(np.subtract.outer(higher, lower)) + 1) / 2)
