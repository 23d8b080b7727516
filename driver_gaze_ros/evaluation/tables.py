"""A result as text: its numbers and sentences, which the page shares, and the terminal's tables."""

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from driver_gaze_ros.evaluation.bootstrap import CONFIDENCE, FEW_RUNS, MIN_RUNS
from driver_gaze_ros.evaluation.results import LOWER_IS_BETTER, Json
from driver_gaze_ros.evaluation.scoring import METHODS

METRIC_NAMES = {
    "kld": "KLD",
    "kld_paper": "KLD (paper)",
    "cc": "CC",
    "nss": "NSS",
    "sim": "SIM",
    "ig": "IG",
    "l2": "L2",
}
ROW_NAMES = {
    "model": "model",
    "mean_map": "mean map",
    "gaussian": "centred Gaussian",
    "gain": "gain",
}
_SUBSET_METRIC = "kld_paper"  # as in the SCOUT+ paper's tables
_STYLES = {"better": "green", "worse": "red", "": ""}


def title(name: str) -> str:
    return name.replace("_", " ").replace("/", ", ")


def heading(metric: str) -> str:
    return f"{METRIC_NAMES[metric]} {'↓' if metric in LOWER_IS_BETTER else '↑'}"


def mean(summary: Json, row: str, metric: str) -> str:
    return _number(summary[row][metric]["mean"], row, metric)


def interval(summary: Json, row: str, metric: str) -> str:
    return " … ".join(_number(end, row, metric) for end in summary[row][metric]["interval"] or ())


def run_count(summary: Json) -> str:
    return f"{'*' if summary['runs'] < FEW_RUNS else ''}{summary['runs']:,}"


def significance(summary: Json, metric: str) -> str:
    """`better` or `worse` than the mean map if enough runs say so, and otherwise empty."""
    if summary["runs"] < FEW_RUNS:
        return ""
    low, high = summary["gain"][metric]["interval"]
    if low > 0:
        return "better"
    return "worse" if high < 0 else ""


def has_subsets(document: Json) -> bool:
    """Whether any frame has labels, and so is in a subset besides `all`."""
    return sum(map(len, document["subsets"].values())) > 1


def legend(document: Json) -> str:
    units = f"{document['protocol']['unit']}s"
    starred = " (*)" if has_subsets(document) else ""
    return (
        "Gain is the model's lead over the mean map on the same frames: above zero is better. "
        f"Ranges are {CONFIDENCE:.0%} bootstrap intervals over {units}. They are too narrow with "
        f"under {FEW_RUNS} {units}{starred}, and left out with under {MIN_RUNS}."
    )


def conditions(document: Json) -> str:
    protocol, overall = document["protocol"], document["subsets"]["overall"]["all"]
    scored = f"{overall['runs']:,} {protocol['unit']}{'s' if overall['runs'] > 1 else ''}"
    if protocol["unit"] != "image":
        scored = f"{overall['frames']:,} frames of {scored}"
    if protocol["fps"]:
        scored += f" played at {protocol['fps']:g} fps"
    if protocol["every"] > 1:
        scored += f", one in {protocol['every']}"
    columns, rows = protocol["grid"]
    return (
        f"{scored}, scored at {columns}×{rows}. Ground truth: {protocol['truth']}. "
        f"Images: {'used' if protocol['frames'] else 'not used'}. "
        f"GPS: {'given' if protocol['gps'] else 'none'}. Map: {protocol['map'] or 'none'}."
    )


def monitor_summary(summary: Json) -> str:
    auc = f"{summary['auc']:.3f}"
    if summary["interval"]:
        auc += " ({:.3f} … {:.3f})".format(*summary["interval"])
    return (
        f"Inattention AUC {auc}, over {summary['attentive_spans']} attentive and "
        f"{summary['inattentive_spans']} inattentive spans, of which {summary['unscored_spans']} "
        f"had no known gaze. Alarms caught {summary['caught_share']:.1%} of the inattentive ones, "
        f"with {summary['false_alarms_per_5_min']:.2f} false alarms in five minutes."
    )


def for_terminal(document: Json) -> Group:
    """Within 80 columns."""
    parts: list[RenderableType] = [
        Text(document["model"]["name"], "bold"),
        Text(conditions(document)),
        _overall_table(document["subsets"]["overall"]["all"]),
    ]
    if has_subsets(document):
        parts.append(_subset_table(document["subsets"]))
    parts.append(Text(legend(document), "dim"))
    if document["monitor"]:
        parts.append(Text(monitor_summary(document["monitor"])))
    return Group(*parts, *(Text(caveat, "yellow") for caveat in document["caveats"]))


def _overall_table(summary: Json) -> Table:
    table = _table("", "model", "interval", "mean map", "Gaussian", "gain", "interval")
    for metric in METRIC_NAMES:
        table.add_row(
            heading(metric),
            Text(mean(summary, "model", metric), "bold"),
            _interval_cell(summary, "model", metric),
            mean(summary, "mean_map", metric),
            mean(summary, "gaussian", metric),
            *_gain_cells(summary, metric),
        )
    return table


def _subset_table(groups: Json) -> Table:
    columns = "runs", "model", "mean map", "Gauss.", "gain", "interval"
    table = _table(heading(_SUBSET_METRIC), *columns)
    for subsets in groups.values():
        for name, summary in subsets.items():
            table.add_row(
                title(name),
                run_count(summary),
                *(mean(summary, method, _SUBSET_METRIC) for method in METHODS),
                *_gain_cells(summary, _SUBSET_METRIC),
            )
        table.add_section()
    return table


def _table(first: str, *numeric: str) -> Table:
    columns = (Column(name, justify="right", no_wrap=True) for name in numeric)
    return Table(first, *columns, box=box.HORIZONTALS, padding=0)


def _gain_cells(summary: Json, metric: str) -> tuple[Text, Text]:
    style = _STYLES[significance(summary, metric)]
    return Text(mean(summary, "gain", metric), style), _interval_cell(summary, "gain", metric)


def _interval_cell(summary: Json, row: str, metric: str) -> Text:
    return Text(interval(summary, row, metric) or "–", "dim")


def _number(value: float, row: str, metric: str) -> str:
    sign = "+" if row == "gain" else ""
    decimals = 2 if metric == "nss" else 3
    return f"{value:{sign}.{decimals}f}"
