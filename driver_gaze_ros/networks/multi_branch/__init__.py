"""Multi-branch (Palazzi et al., 2018): gaze from a clip's colour, optical flow and classes."""

from driver_gaze_ros.networks.multi_branch.network import MultiBranch

__all__ = ["MultiBranch"]
