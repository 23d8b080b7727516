"""Whether the driver is attentive: measured gaze compared with predicted attention."""
