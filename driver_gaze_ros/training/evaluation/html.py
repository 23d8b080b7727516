"""Pages that need nothing but their own file, and the look that their plots share."""

from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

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


def render(template: str, **values: Any) -> str:
    """Fill a template that extends `base.html`. Every value is escaped."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(values)


@contextmanager
def plot_style() -> Iterator[None]:
    """Make and embed figures inside this block."""
    with matplotlib.rc_context(_STYLE):
        yield


def embedded(figure: Figure) -> str:
    """The `src` of an <img>, in which a browser runs nothing."""
    figure.savefig(svg := BytesIO(), format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"
