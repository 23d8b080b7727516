"""Public data sets of driver gaze, read as they are downloaded."""
