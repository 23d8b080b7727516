# A start for your own params_file. These are the defaults; docs/interfaces.md lists every one.
/**/map_node:
  ros__parameters:
    map: ""

/**/gaze_node:
  ros__parameters:
    model: glance
    fov_deg: 90.0  # used only when there is no CameraInfo
    threads: 0
    latency_budget_ms: 60.0

/**/attention_node:
  ros__parameters:
    max_points: 5
    min_weight: 0.05
    overlay_width_px: 960

/**/monitor_node:
  ros__parameters:
    threshold: 0.4
