"""A drive's numbers as text: times, distances, and the sentences of the summary."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from driver_gaze_ros.core.gaze import GazeCode
from driver_gaze_ros.monitor.state import LOOKING_AWAY, MISSED_REGION, MISSED_ROAD_USER
from driver_gaze_ros.report.drive_log import DriveLog, mean_of
from driver_gaze_ros.report.events import Outcome, PersonInPath, Snapshot
from driver_gaze_ros.report.manoeuvres import Manoeuvre
from driver_gaze_ros.report.plots import KMH_PER_MPS

GAZE_CODE_NAMES = {
    GazeCode.SCENE: "road scene",
    GazeCode.MIRROR: "mirrors",
    GazeCode.CABIN: "cabin",
    GazeCode.BLINK_OR_SACCADE: "blinks and saccades",
    GazeCode.LOST: "not tracked",
}
_OUTCOMES = {
    Outcome.SEEN: "seen",
    Outcome.MISSED: "missed",
    Outcome.NOT_SEEN: "briefly and unseen",
    Outcome.UNKNOWN: "while the eyes were not tracked",
}
MOSTLY = 0.8  # of the time
_NEAR_JUNCTION_S = 3.0
_NEAR_DEG = 3


def clock(time_s: float, decimals: int = 0) -> str:
    """As a player shows it: 0:26, 1:02:03."""
    minutes, seconds = divmod(np.floor(time_s * 10**decimals + 0.01) / 10**decimals, 60)
    hours, minutes = divmod(int(minutes), 60)
    width = 3 + decimals if decimals else 2
    end = f"{seconds:0{width}.{decimals}f}"
    return f"{hours}:{minutes:02}:{end}" if hours else f"{minutes}:{end}"


def duration(span_s: float) -> str:
    if span_s < 9.95:
        return f"{span_s:.1f}\xa0s"
    if round(span_s) < 3600:
        parts = zip(divmod(round(span_s), 60), ("min", "s"), strict=True)
    else:
        parts = zip(divmod(round(span_s / 60), 60), ("h", "min"), strict=True)
    return " ".join(f"{amount}\xa0{unit}" for amount, unit in parts if amount)


def distance(length_m: float) -> str:
    if length_m < 995:
        return f"{round(length_m, -1):.0f}\xa0m"
    return f"{round(length_m / 1000, 1):g}\xa0km"


def percent(fraction: float) -> str:
    """A fraction that is neither none nor all never reads as if it were."""
    if 0 < fraction < 0.005:
        return "under 1\xa0%"
    return ">99\xa0%" if 0.995 <= fraction < 1 - 1e-9 else f"{100 * fraction:.0f}\xa0%"


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s" if count else f"no {noun}s"


def people(count: int) -> str:
    return "1 person" if count == 1 else f"{count:,} people"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count) or counted(count, "time")


def drive_summary(log: DriveLog) -> str:
    lasted = f"The drive lasted {duration(log.duration_s)}"
    if not log.has("speed_mps"):
        return f"{lasted}."
    if {s.manoeuvre for s in log.stretches} <= {Manoeuvre.STANDING, Manoeuvre.UNKNOWN}:
        return f"{lasted}, and the vehicle stood still." if _mostly_located(log) else f"{lasted}."
    turns = counted(sum(stretch.is_turn for stretch in log.stretches), "turn")
    passed = len(log.junctions_s)
    junctions = f" and {counted(passed, 'junction')}" if passed else ""
    covered = f"covered {distance(log.distance_m)}, with {turns}{junctions}"
    if _mostly_located(log):
        return f"{lasted} and {covered}."
    return f"{lasted}. While its position was known, it {covered}."


def _mostly_located(log: DriveLog) -> bool:
    return log.known_fraction("lat") >= MOSTLY


def driver_summary(log: DriveLog) -> str:
    if not log.has("attentiveness"):
        return (
            "It has no usable gaze, so this report shows only where an attentive driver would "
            "have looked. It says nothing of how this driver did."
        )
    known = log.known_fraction("attentiveness")
    lead = "The" if known > 0.9 else f"In the {percent(known)} of it that could be judged, the"
    found = ", and ".join(_findings(log)) or "raised no event"
    return f"{lead} monitor {found}.{_while_standing(log)}"


def people_summary(log: DriveLog) -> str:
    if not log.people:
        return ""
    total = len(log.people)
    were = f"{people(total)} {'was' if total == 1 else 'were'} in the path"
    if not log.has("attentiveness"):
        return f"{were}."
    outcomes = Counter(person.outcome for person in log.people)
    counts = [f"{outcomes[each]:,} {name}" for each, name in _OUTCOMES.items() if outcomes[each]]
    return f"{were}: {', '.join(counts)}."


def outcome(person: PersonInPath) -> str:
    """Whether the driver saw them, and how soon."""
    after_s = person.seen_after_s
    if person.outcome is Outcome.MISSED:
        return (
            "Missed: never seen"
            if after_s is None
            else f"Missed: seen only after {duration(after_s)}"
        )
    if after_s is not None:
        return (
            f"Seen after {duration(after_s)}"
            if after_s >= 0.05
            else "Seen as they entered the path, or before"
        )
    if person.outcome is Outcome.UNKNOWN:
        return "Unknown: the eyes were not tracked"
    return "Not seen, but gone before the alarm was due"


def _while_standing(log: DriveLog) -> str:
    """A lapse at a standstill is another matter than one at speed."""
    during = [log.manoeuvre_at(event.start_s) for event in log.events]
    standing = during.count(Manoeuvre.STANDING)
    if not standing:
        return ""
    if standing == len(during):
        return f" The vehicle was standing {'then' if standing == 1 else 'each time'}."
    return f" The vehicle was standing for {standing:,} of the {len(during):,} events."


def _findings(log: DriveLog) -> Iterator[str]:
    if away := [event.duration_s for event in log.events if event.kind == LOOKING_AWAY]:
        in_all = " in all" if len(away) > 1 else ""
        yield f"saw the driver look away {times(len(away))}, for {duration(sum(away))}{in_all}"
    kinds, missed = Counter(event.kind for event in log.events), []
    if count := kinds[MISSED_ROAD_USER]:
        missed.append(counted(count, MISSED_ROAD_USER))
    if count := kinds[MISSED_REGION]:
        missed.append(f"{counted(count, 'region')} that drew the prediction but not the eyes")
    if missed:
        yield f"found {' and '.join(missed)}"


def headline_figures(log: DriveLog) -> list[tuple[str, str]]:
    """The headline numbers, each with its name."""
    shown = [(duration(log.duration_s), "long")]
    if log.has("speed_mps"):
        shown.append((distance(log.distance_m), "driven" if _mostly_located(log) else "with GPS"))
    attentiveness = mean_of(log.rows, "attentiveness")
    if attentiveness is None:
        return shown
    kinds = Counter(event.kind for event in log.events)
    missed = (MISSED_ROAD_USER, MISSED_REGION) if log.people else (MISSED_REGION,)
    return [
        (f"{attentiveness:.2f}", "mean attentiveness"),
        (f"{kinds[LOOKING_AWAY]:,}", "looking away"),
        *((f"{kinds[kind]:,}", kind if kinds[kind] == 1 else f"{kind}s") for kind in missed),
        (percent(log.known_fraction("attentiveness")), "of the time judged"),
        *shown,
    ]


def circumstances(log: DriveLog, time_s: float) -> str:
    """Such as "turning left at 18 km/h, near a junction"; nothing without GPS."""
    manoeuvre, speed_mps = log.manoeuvre_at(time_s), log.row_at(time_s)["speed_mps"]
    if manoeuvre is Manoeuvre.UNKNOWN or np.isnan(speed_mps):
        return ""
    phrase = manoeuvre.value
    if manoeuvre is not Manoeuvre.STANDING:
        phrase = "reversing" if speed_mps < 0 else phrase
        phrase += f" at {abs(speed_mps) * KMH_PER_MPS:.0f}\xa0km/h"
    near = any(abs(time_s - at_s) <= _NEAR_JUNCTION_S for at_s in log.junctions_s)
    return phrase.capitalize() + (", near a junction" if near else "")


def gaze_summary(snapshot: Snapshot) -> str:
    """Where the eyes mostly were in the moments before the snapshot."""
    if snapshot.gaze_code is GazeCode.CABIN:
        return "Eyes in the cabin"
    if snapshot.gaze_code is GazeCode.MIRROR:
        return "Eyes on a mirror"
    if snapshot.offset_deg is None:
        return "" if snapshot.gaze_code is None else "Eyes outside the camera's view"
    right_deg, down_deg = snapshot.offset_deg.tolist()
    target = "the predicted spot" if snapshot.region is None else "the region"
    target = target if snapshot.box is None else "the person"
    min_deg = max(_NEAR_DEG, abs(right_deg) / 2, abs(down_deg) / 2)
    angles = {"right of": right_deg, "left of": -right_deg, "below": down_deg, "above": -down_deg}
    parts = [f"{angle:.0f}° {side}" for side, angle in angles.items() if angle >= min_deg]
    if not parts and snapshot.box is not None:
        return "The person crossed the line of sight, but the eyes did not follow"
    return f"Eyes about {' and '.join(parts)} {target}" if parts else f"Eyes near {target}"
