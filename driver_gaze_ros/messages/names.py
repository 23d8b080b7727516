"""The topics that we publish, relative to the graph's namespace, and our coordinate frames."""

PATCH = "driver_gaze/map/patch"
ROUTE_PATCH = "driver_gaze/map/route_patch"
MATCHED_FIX = "driver_gaze/map/fix"
ODOMETRY = "driver_gaze/map/odometry"
ROAD_AHEAD = "driver_gaze/map/road_ahead"
JUNCTIONS = "driver_gaze/map/junctions"
ROADS = "driver_gaze/map/roads"
ATTENTION_RAYS = "driver_gaze/map/attention_rays"
MAP_OBJECT_MARKERS = "driver_gaze/map/object_markers"
MAP_ALARM_MARKERS = "driver_gaze/map/alarm_markers"
DENSITY = "driver_gaze/density"
CAMERA_INFO = "driver_gaze/camera_info"
GLIMPSES = "driver_gaze/glimpses"
OBJECTS = "driver_gaze/objects"
SALIENCY = "driver_gaze/saliency"
OVERLAY = "driver_gaze/overlay"
ATTENTION_POINTS = "driver_gaze/attention_points"
ATTENTION_MARKERS = "driver_gaze/attention_markers"
OBJECT_MARKERS = "driver_gaze/object_markers"
ATTENTIVENESS = "driver_gaze/attentiveness"
ALARM_MARKERS = "driver_gaze/alarm_markers"
SEEN_OBJECTS = "driver_gaze/seen_objects"
DIAGNOSTICS = "/diagnostics"

MAP_FRAME = "driver_gaze_map"  # east, north, up
GPS_FRAME = "driver_gaze_gps"  # of the fixes and velocities in the bags that we write
VEHICLE_FRAME = "driver_gaze_vehicle"  # forward, left, up
