"""The dashboard video that `driver-gaze demo` records from the live graph."""
