"""A result in the terminal, within 80 columns."""

from rich import box
from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from driver_gaze_ros.evaluation import wording
from driver_gaze_ros.evaluation.results import LOWER_IS_BETTER, Json

_SUBSET_METRIC = "kld_paper"  # as in the SCOUT+ paper's tables
_STYLES = {"better": "green", "worse": "red", "": ""}


def tables(document: Json) -> Group:
    return Group(
        Text(document["model"]["name"], "bold"),
        Text(wording.conditions(document)),
        _overall(document["subsets"]["overall"]["all"]),
        _by_subset(document["subsets"]),
        Text(wording.LEGEND, "dim"),
        *([Text(wording.monitor(document["monitor"]))] if document["monitor"] else []),
        *(Text(caveat, "yellow") for caveat in document["caveats"]),
    )


def _overall(summary: Json) -> Table:
    table = _table("", "model", "interval", "mean map", "Gaussian", "gain", "interval")
    for metric, name in wording.METRICS.items():
        table.add_row(
            f"{name} {'↓' if metric in LOWER_IS_BETTER else '↑'}",
            Text(wording.mean(summary, "model", metric), "bold"),
            _bounds(summary, "model", metric),
            *(wording.mean(summary, row, metric) for row in ("mean_map", "gaussian")),
            *_gain(summary, metric),
        )
    return table


def _by_subset(groups: Json) -> Table:
    first = f"{wording.METRICS[_SUBSET_METRIC]} ↓"
    table = _table(first, "runs", "model", "mean map", "Gauss.", "gain", "interval")
    for subsets in groups.values():
        for name, summary in subsets.items():
            table.add_row(
                wording.title(name),
                wording.runs(summary),
                *(wording.mean(summary, row, _SUBSET_METRIC) for row in list(wording.ROWS)[:-1]),
                *_gain(summary, _SUBSET_METRIC),
            )
        table.add_section()
    return table


def _table(first: str, *numeric: str) -> Table:
    columns = (Column(name, justify="right", no_wrap=True) for name in numeric)
    return Table(first, *columns, box=box.HORIZONTALS, padding=0)


def _gain(summary: Json, metric: str) -> tuple[Text, Text]:
    style = _STYLES[wording.verdict(summary, metric)]
    return Text(wording.mean(summary, "gain", metric), style), _bounds(summary, "gain", metric)


def _bounds(summary: Json, row: str, metric: str) -> Text:
    return Text(wording.bounds(summary, row, metric) or "–", "dim")
