"""A journal as one HTML page."""

from driver_gaze_ros.report import comparison, provenance, route, timeline, wording
from driver_gaze_ros.report.drawing import LEVELS, longest_first
from driver_gaze_ros.report.drive_log import BAND, DriveLog
from driver_gaze_ros.report.html import render
from driver_gaze_ros.report.manoeuvres import MIN_TURN_DEG
from driver_gaze_ros.report.provenance import Sources
from driver_gaze_ros.report.snapshots import RECENT_S
from driver_gaze_ros.streets.road_map import RoadMap

_CONSTANTS = {
    "levels": LEVELS,
    "route_width": route.WIDTH,
    "lane_size": (timeline.WIDTH, timeline.HEIGHT),
    "outline_size": comparison.OUTLINE_SIZE,
    "outlined_share": comparison.OUTLINED_SHARE,
    "band_share": BAND[1] - BAND[0],
    "min_turn_deg": MIN_TURN_DEG,
    "recent_s": RECENT_S,
}


def page(journal: DriveLog, sources: Sources, road_map: RoadMap | None) -> str:
    codes = journal.rows["gaze_code"]
    return render(
        __package__,
        "report.html",
        **_CONSTANTS,
        say=wording,
        journal=journal,
        sources=sources,
        judged=journal.knows("attentiveness"),
        subtitle=provenance.subtitle(sources, journal),
        caveats=list(provenance.caveats(sources, journal)),
        details=list(provenance.details(sources, journal)),
        longest=longest_first(journal.events),
        eyes={name: journal.share(codes == code) for code, name in wording.EYES.items()},
        route=route.lay_out_route(journal, road_map),
        strips=timeline.lay_out_timeline(journal),
        close_ups={e: timeline.close_up(journal, e) for e in journal.events if e.snapshot},
        pairs=comparison.compare(journal),
    )
