"""How a drive's numbers read."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from driver_gaze_ros.core.gaze import GazeCode
from driver_gaze_ros.monitor.state import LOOKING_AWAY, MISSED_REGION
from driver_gaze_ros.report.drive_log import DriveLog, mean_of
from driver_gaze_ros.report.manoeuvres import Manoeuvre
from driver_gaze_ros.report.snapshots import Snapshot
from driver_gaze_ros.report.timeline import KMH_PER_MPS

EYES = {
    GazeCode.SCENE: "road scene",
    GazeCode.MIRROR: "mirrors",
    GazeCode.CABIN: "cabin",
    GazeCode.BLINK_OR_SACCADE: "blinks and saccades",
    GazeCode.LOST: "not tracked",
}
_NEAR_JUNCTION_S = 3.0
_NEAR_DEG = 3


def clock(time_s: float, decimals: int = 0) -> str:
    """As a player shows it: 0:26, 1:02:03."""
    minutes, seconds = divmod(np.floor(time_s * 10**decimals + 0.01) / 10**decimals, 60)
    hours, minutes = divmod(int(minutes), 60)
    lead = f"{hours}:{minutes:02}" if hours else minutes
    return f"{lead}:{seconds:0{3 + decimals if decimals else 2}.{decimals}f}"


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


def percent(share: float) -> str:
    """A share that is neither none nor all never reads as if it were."""
    if 0 < share < 0.005:
        return "under 1\xa0%"
    return ">99\xa0%" if 0.995 <= share < 1 - 1e-9 else f"{100 * share:.0f}\xa0%"


def counted(count: int, noun: str) -> str:
    return f"{count or 'no':{',' * bool(count)}} {noun}{'s' * (count != 1)}"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count) or counted(count, "time")


def the_drive(journal: DriveLog) -> str:
    lasted = f"The drive lasted {duration(journal.duration_s)}"
    if not journal.knows("speed_mps"):
        return f"{lasted}."
    if {s.manoeuvre for s in journal.stretches} <= {Manoeuvre.STANDING, Manoeuvre.UNKNOWN}:
        return f"{lasted}, and the vehicle stood still."
    turns = counted(sum(stretch.is_turn for stretch in journal.stretches), "turn")
    passed = len(journal.junctions_s)
    junctions = f" and {counted(passed, 'junction')}" if passed else ""
    return f"{lasted} and covered {distance(journal.distance_m)}, with {turns}{junctions}."


def the_driver(journal: DriveLog) -> str:
    if not journal.knows("attentiveness"):
        return (
            "It has no usable gaze, so this report shows only where an attentive driver would "
            "have looked. It says nothing of how this driver did."
        )
    known = journal.share(np.isfinite(journal.rows["attentiveness"]))
    lead = "The" if known > 0.9 else f"In the {percent(known)} of it that could be judged, the"
    found = ", and ".join(_findings(journal)) or "raised no event"
    return f"{lead} monitor {found}.{_while_standing(journal)}"


def _while_standing(journal: DriveLog) -> str:
    """A look aside at a red light is another matter than one at speed."""
    during = [journal.manoeuvre_at(event.start_s) for event in journal.events]
    if not (standing := during.count(Manoeuvre.STANDING)):
        return ""
    if standing == len(during):
        return f" The vehicle was standing {'then' if standing == 1 else 'each time'}."
    return f" The vehicle was standing for {standing:,} of the {len(during):,} events."


def _findings(journal: DriveLog) -> Iterator[str]:
    if away := [event.duration_s for event in journal.events if event.kind == LOOKING_AWAY]:
        in_all = " in all" * (len(away) > 1)
        yield f"saw the driver look away {times(len(away))}, for {duration(sum(away))}{in_all}"
    if missed := sum(event.kind == MISSED_REGION for event in journal.events):
        yield f"found {counted(missed, 'region')} that drew the prediction but not the eyes"


def figures(journal: DriveLog) -> list[tuple[str, str]]:
    """The headline numbers, each with its name."""
    rows, shown = journal.rows, [(duration(journal.duration_s), "long")]
    if journal.knows("speed_mps"):
        shown.append((distance(journal.distance_m), "driven"))
    if (attentiveness := mean_of(rows, "attentiveness")) is None:
        return shown
    kinds = Counter(event.kind for event in journal.events)
    return [
        (f"{attentiveness:.2f}", "mean attentiveness"),
        (f"{kinds[LOOKING_AWAY]:,}", "looking away"),
        (f"{kinds[MISSED_REGION]:,}", "missed region" + "s" * (kinds[MISSED_REGION] != 1)),
        (percent(journal.share(np.isfinite(rows["attentiveness"]))), "of the time judged"),
        *shown,
    ]


def circumstances(journal: DriveLog, time_s: float) -> str:
    """Such as "turning left at 18 km/h, near a junction"; nothing without GPS."""
    manoeuvre, speed_mps = journal.manoeuvre_at(time_s), journal.row_at(time_s)["speed_mps"]
    if manoeuvre is Manoeuvre.UNKNOWN or np.isnan(speed_mps):
        return ""
    said = manoeuvre.value
    if manoeuvre is not Manoeuvre.STANDING:
        said = "reversing" if speed_mps < 0 else said
        said += f" at {abs(speed_mps) * KMH_PER_MPS:.0f}\xa0km/h"
    near = any(abs(time_s - at_s) <= _NEAR_JUNCTION_S for at_s in journal.junctions_s)
    return said.capitalize() + ", near a junction" * near


def eyes(snapshot: Snapshot) -> str:
    """Where they mostly were in the moments before the picture."""
    if snapshot.eyes is GazeCode.CABIN:
        return "Eyes in the cabin"
    if snapshot.eyes is GazeCode.MIRROR:
        return "Eyes on a mirror"
    if snapshot.offset_deg is None:
        return "" if snapshot.eyes is None else "Eyes outside the camera's view"
    right_deg, down_deg = snapshot.offset_deg.tolist()
    target = "the predicted spot" if snapshot.region is None else "the region"
    least_deg = max(_NEAR_DEG, abs(right_deg) / 2, abs(down_deg) / 2)
    angles = {"right of": right_deg, "left of": -right_deg, "below": down_deg, "above": -down_deg}
    said = [f"{angle:.0f}° {side}" for side, angle in angles.items() if angle >= least_deg]
    return f"Eyes about {' and '.join(said)} {target}" if said else f"Eyes near {target}"
