"""The `driver-gaze` command, one file per subcommand.

Each imports its libraries inside the function, so that `--help` is quick and
an extra that is not installed matters only to the commands that need it.
"""
