"""How a result's names and numbers read, in the terminal and on the page alike."""

from driver_gaze_ros.evaluation.bootstrap import CONFIDENCE, FEW_RUNS, MIN_RUNS
from driver_gaze_ros.evaluation.results import Json

METRICS = {
    "kld": "KLD",
    "kld_paper": "KLD (paper)",
    "cc": "CC",
    "nss": "NSS",
    "sim": "SIM",
    "ig": "IG",
    "l2": "L2",
}
ROWS = {"model": "model", "mean_map": "mean map", "gaussian": "centred Gaussian", "gain": "gain"}
LEGEND = (
    "Gain is the model's lead over the mean map on the same frames: above zero is better. Ranges "
    f"are {CONFIDENCE:.0%} bootstrap intervals over runs. They are too narrow with under "
    f"{FEW_RUNS} runs (*), and left out with under {MIN_RUNS}."
)


def title(name: str) -> str:
    return name.replace("_", " ").replace("/", ", ")


def mean(summary: Json, row: str, metric: str) -> str:
    return _number(summary[row][metric]["mean"], row, metric)


def bounds(summary: Json, row: str, metric: str) -> str:
    return " … ".join(_number(end, row, metric) for end in summary[row][metric]["interval"] or ())


def runs(summary: Json) -> str:
    return f"{'*' if summary['runs'] < FEW_RUNS else ''}{summary['runs']}"


def verdict(summary: Json, metric: str) -> str:
    """`better` or `worse` than the mean map if enough runs say so, else nothing."""
    if summary["runs"] < FEW_RUNS:
        return ""
    low, high = summary["gain"][metric]["interval"]
    return "better" if low > 0 else "worse" if high < 0 else ""


def conditions(document: Json) -> str:
    protocol, everything = document["protocol"], document["subsets"]["overall"]["all"]
    frames, count = everything["frames"], everything["runs"]
    return (
        f"{frames:,} frames of {count} run{'s' * (count > 1)}, one in {protocol['every']}, "
        f"at {'×'.join(map(str, protocol['grid']))}. Truth: {protocol['truth']}. "
        f"Images: {'used' if protocol['frames'] else 'not used'}. "
        f"GPS: {'given' if protocol['gps'] else 'withheld'}. Map: {protocol['map'] or 'none'}."
    )


def monitor(summary: Json) -> str:
    ends = " … ".join(f"{end:.3f}" for end in summary["interval"] or ())
    return (
        f"Inattention AUC {summary['auc']:.3f}{f' ({ends})' if ends else ''}, over "
        f"{summary['attentive_spans']} attentive and {summary['inattentive_spans']} inattentive "
        f"spans, of which {summary['unscored_spans']} had no known gaze. Alarms caught "
        f"{summary['caught_share']:.1%} of the inattentive ones, with "
        f"{summary['false_alarms_per_5_min']:.2f} false alarms in five minutes."
    )


def _number(value: float, row: str, metric: str) -> str:
    return f"{value:{'+' if row == 'gain' else ''}.{2 if metric == 'nss' else 3}f}"
