"""From OpenStreetMap and GPS fixes to the vehicle's context: pose, road ahead and patches."""
