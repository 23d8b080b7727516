"""`driver-gaze bench`: timing all that a user waits for, each beside a baseline of the same run."""
