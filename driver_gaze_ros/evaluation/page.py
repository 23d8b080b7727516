"""A result as one HTML page."""

from driver_gaze_ros.evaluation import plots, wording
from driver_gaze_ros.evaluation.html import embedded, plot_style, render
from driver_gaze_ros.evaluation.results import LOWER_IS_BETTER, Result

_PICTURED = ("all", "turn_left", "turn_right", "yield")


def page(result: Result) -> str:
    document = result.document
    pictured = {name: result.mean_maps[name] for name in _PICTURED if name in result.mean_maps}
    with plot_style():
        figures = {
            "subsets": embedded(plots.by_subset(document["subsets"])),
            "runs": embedded(plots.by_run(document["runs"])),
            "maps": embedded(plots.mean_maps(pictured)),
        }
    return render(
        "evaluation.html", result=document, figures=figures, say=wording, falling=LOWER_IS_BETTER
    )
