"""The evaluation's templates, and the look that its plots share."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from driver_gaze_ros.report import html as pages

BLUE, ORANGE, GREY, INK = "#1f5fbf", "#d9730d", "#98a2ad", "#1c2530"

_STYLE: Any = {
    "text.parse_math": False,  # a bag's name may hold dollar signs
    "font.size": 9,
    "text.color": INK,
    "axes.titlesize": 10,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e8ebee",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "svg.hashsalt": "driver_gaze_ros",  # the same result gives the same file
}

render = partial(pages.render, __package__)


@contextmanager
def plot_style() -> Iterator[None]:
    """Make and embed figures inside this block."""
    with matplotlib.rc_context(_STYLE):
        yield


def embedded(figure: Figure) -> str:
    figure.savefig(svg := BytesIO(), format="svg", metadata={"Date": None})
    return pages.data_url("image/svg+xml", svg.getvalue())
