"""GPS tracks, from CSV and GPX files as loggers and spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from itertools import islice, pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple
from xml.etree import ElementTree

from driver_gaze_ros.core.context import Fix
from driver_gaze_ros.core.errors import InputError
from driver_gaze_ros.core.limits import MAX_TRACK_FIXES, MAX_TRACK_MB

MAX_TITLE_LINES = 50

# The names that each column goes by, best first, without case, punctuation or a unit.
_NAMES = {
    "time": ("time", "timestamp", "datetime", "stamp", "utc", "epoch", "seconds", "t", "date"),
    "lat": ("lat", "latitude"),
    "lon": ("lon", "longitude", "lng", "long"),
    "date": ("date",),
}
_SECONDS_PER = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_QUALIFIERS = {*_SECONDS_PER, "sec", "deg", "degrees", "dd", "gps", "unix", "iso", "utc", "field"}
_LATEST_EPOCH_S = 1e11  # beyond any date in seconds, and before 1974 in milliseconds
_DAY_S = 86_400
_NO_POSITION = ("nan", "n/a", "na", "null", "none")
_IMPOSSIBLE_MPS = 300
_METRES_PER_DEGREE = 111_000
_DATE_TIME = re.compile(
    r"(?:(\d{4})[-/.](\d\d?)[-/.](\d\d?)[T\s]+)?(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?)"
    r"\s*(?:Z|UTC|([-+])(\d\d):?(\d\d)?)?",
    re.IGNORECASE,
)


class _Row(NamedTuple):
    where: str
    time: str
    lat: str
    lon: str
    time_unit_s: float | None = None


def read_track(path: Path) -> list[Fix]:
    """The fixes of a CSV or GPX file, in its order. Rows without a position are left out.

    Times in seconds are kept as they are. Dates become seconds since 1970, in UTC if they name
    no zone.
    """
    try:
        if path.stat().st_size > MAX_TRACK_MB * 1e6:
            raise ValueError(f"it is over {MAX_TRACK_MB} MB. Split it into several tracks")
        data, is_gpx = path.read_bytes(), path.suffix.lower() == ".gpx"
        marks = (b"<trkpt",) if is_gpx else (b"\n", b"\r")
        if max(map(data.count, marks)) > MAX_TRACK_FIXES:
            raise ValueError(f"it has over {MAX_TRACK_FIXES:,} rows. Split it into several tracks")
        fixes = list(_fixes(_gpx_rows(data) if is_gpx else _csv_rows(data)))
        _check_times(fixes)
    except OSError as error:
        raise InputError(f"Cannot read the track {path}: {error.strerror}.") from None
    except (ValueError, LookupError, csv.Error, ElementTree.ParseError) as error:
        raise InputError(f"Cannot read the track {path}: {error}.") from None
    return fixes


def _fixes(rows: Iterator[_Row]) -> Iterator[Fix]:
    days, before_s = 0, 0.0
    for row in (row for row in rows if row.lat or row.lon):
        fix = _fix(row)
        if re.match(r"\d\d?:", row.time):  # a time of day, which starts again at midnight
            days += fix.stamp_s < before_s - _DAY_S / 2
            before_s, fix = fix.stamp_s, replace(fix, stamp_s=fix.stamp_s + days * _DAY_S)
        yield fix


def _check_times(fixes: list[Fix]) -> None:
    if not fixes:
        raise ValueError("it holds no positions")
    stamps_s = [fix.stamp_s for fix in fixes]
    if stamps_s[-1] < stamps_s[0] == max(stamps_s):
        raise ValueError("its times run backward. Sort it by time, earliest first")
    # Spreadsheets round long numbers, and write dates as days. Either would pass for seconds.
    steps_m = [_step_m(*pair) for pair in pairwise(fixes)]
    steps_m = [step_m for step_m in steps_m if math.isfinite(step_m)]
    span_s = max(stamps_s) - min(stamps_s)
    if len(steps_m) >= 10 and median(steps_m) * len(steps_m) > _IMPOSSIBLE_MPS * span_s:
        raise ValueError(
            f"its times span {span_s:.3g} s, too little for its distance. Save them as seconds "
            "or dates with all their digits, not as days or like 1.72E+09"
        )


def _step_m(start: Fix, end: Fix) -> float:
    east_deg = (end.lon - start.lon) * math.cos(math.radians(start.lat))
    return math.hypot(end.lat - start.lat, east_deg) * _METRES_PER_DEGREE


def _gpx_rows(data: bytes) -> Iterator[_Row]:
    ended = (element for _, element in ElementTree.iterparse(io.BytesIO(data)))
    points = (element for element in ended if element.tag.rpartition("}")[2] == "trkpt")
    for number, point in enumerate(points, start=1):
        time = point.findtext("{*}time", "").strip()
        yield _Row(f"track point {number}", time, point.get("lat", ""), point.get("lon", ""))
        point.clear()


def _csv_rows(data: bytes) -> Iterator[_Row]:
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace")
    top, delimiter, header, columns = _find_header(lines)
    unit_s = next(
        (_SECONDS_PER[w] for w in _words(header[columns["time"]]) if w in _SECONDS_PER), None
    )
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        number, cells = top + 1 + reader.line_num, [cell.strip() for cell in row]
        is_comment = len(cells) < len(header) and "".join(cells).startswith("#")
        is_units = reader.line_num == 1 and not re.search(r"\d", "".join(cells))
        if not any(cells) or cells == header or is_comment or is_units:
            continue
        if any(cells[len(header) :]) or len(cells) <= max(columns.values()):
            raise ValueError(
                f"line {number} has {len(cells)} values under {len(header)} column names. Mend "
                "or remove it; numbers with a decimal comma need quotes, or ';' between columns"
            )
        time = cells[columns["time"]]
        if "date" in columns and re.match(r"\d\d?:", time):
            time = f"{cells[columns['date']]} {time}"
        yield _Row(f"line {number}", time, cells[columns["lat"]], cells[columns["lon"]], unit_s)


def _find_header(lines: Iterator[str]) -> tuple[int, str, list[str], dict[str, int]]:
    """The header's line, separator and cells, and the column of each of `_NAMES` that it has."""
    for top, line in enumerate(islice(lines, MAX_TITLE_LINES)):
        for delimiter in ",;\t| ":
            (row,) = csv.reader([line.lstrip("#% ")], delimiter=delimiter, skipinitialspace=True)
            header = [cell.strip() for cell in row]
            names = [_bare_name(cell) for cell in header]
            found = {
                column: name
                for column, aliases in _NAMES.items()
                if (name := next((alias for alias in aliases if alias in names), None))
            }
            if found.keys() >= {"time", "lat", "lon"}:
                for name in (found["lat"], found["lon"]):
                    if names.count(name) > 1:
                        raise ValueError(f"line {top + 1} has two '{name}' columns. Remove one")
                return top, delimiter, header, {key: names.index(n) for key, n in found.items()}
    raise ValueError(
        "no line names the columns time, lat and lon. Give a .gpx file, or a CSV file in UTF-8 "
        "that starts with 'time,lat,lon'"
    )


def _words(cell: str) -> list[str]:
    return re.findall("[a-z]+", cell.lower())


def _bare_name(cell: str) -> str:
    words = _words(cell)
    return "".join([word for word in words if word not in _QUALIFIERS] or words)


def _fix(row: _Row) -> Fix:
    try:
        return Fix(
            _seconds(row.time, row.time_unit_s),
            _degrees(row.lat, "latitude", 90, "NS"),
            _degrees(row.lon, "longitude", 360, "EW"),
        )
    except ValueError as error:
        raise ValueError(f"{row.where}: {error}") from None


def _number(text: str) -> float | None:
    text = text.strip().replace(",", ".").replace("−", "-")
    return float(text) if re.fullmatch(r"(?i)[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d\d?)?", text) else None


def _degrees(text: str, name: str, limit: float, hemispheres: str) -> float:
    if text.lower() in _NO_POSITION:
        return math.nan
    value = _number(text.upper().strip(f"{hemispheres}° "))
    if value is None or abs(value) > limit:
        raise ValueError(f"'{text}' is not a {name} in decimal degrees, within ±{limit}")
    return -abs(value) if hemispheres[1] in text.upper() else value


def _seconds(text: str, unit_s: float | None) -> float:
    if (value := _number(text)) is not None:
        fitting = (unit for unit in _SECONDS_PER.values() if value * unit < _LATEST_EPOCH_S)
        return value / round(1 / (unit_s or next(fitting, 1.0)))
    if not (parts := _DATE_TIME.fullmatch(text)):
        raise ValueError(
            f"the time '{text}' is neither seconds nor a date with the year first, "
            "like 2024-05-31T14:03:20Z"
        )
    year, month, day, hour, minute, second, sign, zone_hours, zone_minutes = parts.groups()
    zone = timedelta(hours=int(zone_hours or 0), minutes=int(zone_minutes or 0))
    date = int(year or 1970), int(month or 1), int(day or 1)
    start = datetime(*date, int(hour), int(minute), tzinfo=timezone(-zone if sign == "-" else zone))
    return start.timestamp() + float(second.replace(",", "."))
