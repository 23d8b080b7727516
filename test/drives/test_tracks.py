import math

import pytest

from driver_gaze_ros.context import Fix
from driver_gaze_ros.drives.tracks import read_track
from driver_gaze_ros.errors import InputError

NOON_S = 1717156800  # 2024-05-31T12:00:00Z


@pytest.fixture
def read(tmp_path):
    def read(text, name="my trâck.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return read_track(tmp_path / name)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "time,lat,lon\n0.5,48.25,-11.5\n",
        "\ufefftime,lat,lon\r\n0.5,48.25,-11.5\r\n",
        "time;lat;lon\n0,5;48,25;-11,5",
        'time,lat,lon\n"0,5","48,25","−11,5"',
        "lng\tspeed\tLatitude\tTimestamp\n-11.5\t\t48.25\t0.5\t\n",
        "# time  lat  lon\n 0.5   48.25  -11.5",
        'Time (ms), "Lat [°]", GPS_Longitude_deg\n500, 48.25° N, 11.5 W',
        "Monday's drive,,\n\ntime,lat,lon\n,,\n0.2,,\n0.5,48.25,-11.5\n\ntime,lat,lon\n# end",
        'time,lat,lon,note\n0.5,48.25,-11.5,"two\nlines"',
    ],
)
def test_csv_as_people_save_it(read, text):
    assert read(text) == [Fix(0.5, 48.25, -11.5)]


@pytest.mark.parametrize(
    "time",
    [
        "1717156800.25",
        "1717156800250",
        "1717156800250000000",
        "2024-05-31T12:00:00.25Z",
        "2024-05-31T06:30:00.250-05:30",
        "2024/5/31 12:00:00.250000000",
    ],
)
def test_times(read, time):
    assert read(f"time,lat,lon\n{time},1,2")[0].stamp_s == pytest.approx(NOON_S + 0.25, abs=1e-6)


def test_date_and_time_in_two_columns(read):
    assert read("Date,Time,Lat,Lon\n2024-05-31,12:00:01,1,2") == [Fix(NOON_S + 1, 1, 2)]


def test_nan_is_passed_on_as_a_receiver_would(read):
    assert math.isnan(read("time,lat,lon\n0,NaN,nan")[0].lat)


@pytest.mark.parametrize("namespace", ["", ' xmlns="http://www.topografix.com/GPX/1/1"'])
def test_gpx(read, namespace):
    point = (
        '<trkseg><trkpt lat="48.25" lon="-11.5"><time>2024-05-31T12:00:0{}Z</time></trkpt></trkseg>'
    )
    text = (
        f'<gpx{namespace}><wpt lat="1" lon="2"/><trk>{point.format(0)}{point.format(1)}</trk></gpx>'
    )
    assert read(text, "DRIVE.GPX") == [Fix(NOON_S, 48.25, -11.5), Fix(NOON_S + 1, 48.25, -11.5)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no line names the columns"),
        ("0,48.1,11.5", "no line names the columns"),
        ("time,lat,lon\n", "no positions"),
        ("time,lat,lat,lon\n0,1,2,3", "line 1 has two 'lat'"),
        ("time,lat,lon\n01/02/2024 12:00:00,1,2", "line 2: the time '01/02/2024.*year first"),
        ("time,lat,lon\n2024-13-01 12:00:00,1,2", "line 2: month"),
        ("time,lat,lon\n0,1,2\n1,48,25,11,5", "line 3 has 5 values.*decimal comma"),
        ("time,lat,lon\n0,1,2\n1,48", "line 3 has 2 values"),
        ("time,lat,lon\n0,4815.02,1130.1", "line 2: '4815.02' is not a latitude"),
        ("time,lat,lon\n#REF!,1,2\n1,1,2", "line 2: the time '#REF!'"),
        ("time,lat,lon\n0,48.2,", "line 2: '' is not a longitude"),
        ("time,lat,lon\n2,1,2\n1,1,2\n0,1,2", "run backward"),
    ],
)
def test_a_doubtful_file_names_its_fault(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [('<gpx><trkpt lat="1" lon="2"/></gpx>', "track point 1: the time"), ("<gpx><trk>", "line 1")],
)
def test_a_faulty_gpx_file(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text, "a.gpx")


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: No such file"):
        read_track(tmp_path / "absent.csv")
