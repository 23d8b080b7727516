"""DR(eye)VE's converter, on made-up runs in the real layout and on one real run."""

import math
import shutil

import av
import cv2
import numpy as np
import openpyxl
import pytest

from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.core.context import Fix, Velocity
from driver_gaze_ros.core.errors import InputError, OutputError
from driver_gaze_ros.core.frame import Frame, FrameInfo
from driver_gaze_ros.core.gaze import Gaze
from driver_gaze_ros.drives.bag_reader import Bag
from driver_gaze_ros.drives.datasets import batch
from driver_gaze_ros.drives.datasets.dreyeve import Options, VehicleLog, plan, stamp_of
from driver_gaze_ros.drives.truth import read_truth

FRAMES, VIDEO_FRAMES, PAN_PX = 100, 26, 12
# SCOUT counts images from 0, so frame_gar 12 is the frame that DR(eye)VE numbers 13.
GAZE = """frame_etg frame_gar X Y X_gar Y_gar event_type code loc
1 -5 1 1 NaN NaN Fixation 1 NA
2 12 1 1 1001 401 Fixation 2 Scene
3 12 1 1 NaN NaN Saccade 3 NA
4 13 1 1 NaN NaN Blink 4 NA
5 14 1 1 NaN NaN Fixation 5 In-vehicle:speedometer
6 59 1 1 -300 501 Fixation 6 In-vehicle:lmirror
7 60 1 1 NaN NaN - 7 NA
8 89 1 1 961 541 Fixation 8 Out-of-frame
"""


def write_avi(path, images):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", 25, width=1920, height=1080, bit_rate=20_000_000)
        for grey in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(grey, format="gray")))
        container.mux(stream.encode())


def spot(x, y):
    return cv2.circle(np.zeros((1080, 1920), np.uint8), (x, y), 40, 255, -1)


def centre(density):
    rows, columns = np.indices(density.shape)
    scale = 1920 / density.shape[1]
    return [((density * axis).sum() + 0.5) * scale - 0.5 for axis in (columns, rows)]


def add_run(root, name):
    (root / "runs" / name).mkdir(parents=True)
    lines = [
        f"{n:06d}\t{'111111111114' if n == 30 else '036'}\t{'000' if n == 40 else '090'}\t"
        + (f"4.46{n:04d}e+01\t1.09e+01\t" if n % 25 == 19 else "\t\t")
        for n in range(1, FRAMES + 1)
    ]
    (root / "runs" / name / "speed_course_coord.txt").write_text("\n".join(lines) + "\n")
    (root / "scout/gaze_data" / f"{name}.txt").write_text(GAZE)
    book = openpyxl.Workbook()
    book.active.append([None, "frame", "speed", "lat action", "acc", "context"])
    for n in range(1, FRAMES + 1):
        lateral = "turn left" if 20 <= n < 30 else "U-turn" if n == 80 else None
        context = {30: "enter roundabout;yield; 21", 35: "merge;right-of-way;25"}.get(n)
        book.active.append([n - 1, n, 0 if n < 5 else 36, lateral, -0.5 * (25 <= n < 40), context])
    book.save(root / "scout/vehicle_data" / f"{name}.xlsx")


@pytest.fixture
def root(tmp_path):
    for folder in ("gaze_data", "vehicle_data"):
        (tmp_path / "scout" / folder).mkdir(parents=True)
    for name in ("01", "36"):
        add_run(tmp_path, name)
    (tmp_path / "runs/subsequences.txt").write_text("1\t10\t12\ti\n36\t1\t99\tk\n")
    (tmp_path / "runs/dr(eye)ve_design.txt").write_text("01\tNight\tRainy\tHighway\tD8\tTraining\n")
    return tmp_path


@pytest.fixture(scope="module")
def panning_video(tmp_path_factory):
    """A texture that slides to the right."""
    path = tmp_path_factory.mktemp("video") / "video_garmin.avi"
    noise = np.random.default_rng(0).integers(0, 256, (45, 100), np.uint8)
    wall = cv2.resize(noise, (2400, 1080), interpolation=cv2.INTER_CUBIC)
    lefts = 400 - PAN_PX * np.arange(VIDEO_FRAMES)
    write_avi(path, (wall[:, left : left + 1920].copy() for left in lefts))
    return path


def convert(root, **options):
    jobs = plan(root, [1], Options(root / "scout", **options))
    ((_, result),) = batch.convert_all(jobs, root / "bags", 1, True, lambda: None)
    if isinstance(result, InputError):
        raise result
    return Bag(root / "bags/01")


def readings(bag, kind):
    return [reading for _, reading in bag.drive().events if isinstance(reading, kind)]


def test_a_run_without_video_keeps_its_frame_clock_raw_fixes_and_all_gaze(root):
    bag = convert(root)
    assert set(bag.topics) == {"camera_info", "fix", "gaze"}
    assert readings(bag, FrameInfo) == [
        FrameInfo(pytest.approx(stamp_of(n), abs=1e-6), (1920, 1080)) for n in range(1, FRAMES + 1)
    ]
    assert readings(bag, Camera)[0].fx == pytest.approx(960)
    assert [(round(f.stamp_s - stamp_of(1), 3), f.lat) for f in readings(bag, Fix)[:2]] == [
        (0.72, 44.60019),
        (1.72, 44.60044),
    ]
    gaze = readings(bag, Gaze)
    assert [g.code for g in gaze] == [4, 0, 3, 3, 2, 1, 4, 0]
    assert (gaze[1].u, gaze[1].v) == (1000, 400)
    assert math.isnan(gaze[4].u)
    expected = {"split": "train", "light": "night", "video": "no", "truth": "fixations"}
    assert expected.items() <= bag.notes.items()


def test_truth_spans_twelve_frames_each_way_and_leaves_out_u_turns(root):
    truth = read_truth(Bag(convert(root).path), (192, 108))
    present = [index + 1 for index in range(FRAMES) if truth.map_at(index) is not None]
    assert present == [*range(1, 26), *range(48, 73), 78, 79, *range(96, 101)]
    assert centre(truth.map_at(0)) == pytest.approx([1000, 400], abs=0.1)
    assert truth.map_at(59).max(0).argmax() == 0  # the mirror, pushed inside the frame


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (1, {"action": "stopped", "crossing": "none", "subsequence": "none"}),
        (12, {"action": "maintain", "subsequence": "i", "span": "10-12"}),
        (20, {"action": "lateral", "lateral": "turn_left", "crossing": "none"}),
        (25, {"action": "lateral_longitudinal", "crossing": "roundabout", "priority": "yield"}),
        (31, {"longitudinal": "decelerate", "crossing": "highway", "priority": "right_of_way"}),
        (95, {"lateral": "none", "left_out": "u_turn"}),
    ],
)
def test_labels(root, frame, expected):
    assert expected.items() <= read_truth(convert(root), (8, 8)).labels_at(frame - 1).items()


def test_speed_and_course_go_in_only_on_request_and_without_misreadings(root):
    bag = convert(root, future_velocity=True)
    velocities = [(v.east_mps, v.north_mps) for v in readings(bag, Velocity)]
    np.testing.assert_allclose(velocities, [(10, 0)] * (FRAMES - 2), atol=1e-9)
    keys = "future_velocity", "dropped_speeds", "dropped_courses"
    assert [bag.notes[key] for key in keys] == ["yes", "1", "1"]


def test_a_sharp_turn_through_north_is_no_misreading(tmp_path):
    courses = [*[300] * 50, *((300 + 3 * n) % 360 for n in range(50)), *[90] * 50]
    path = tmp_path / "log.txt"
    path.write_text("".join(f"{n}\t20\t{c}\r\n" for n, c in enumerate(courses, start=1)))
    assert VehicleLog(path).courses_deg.tolist() == courses


def test_fixations_follow_the_optical_flow(root, panning_video):
    shutil.copy(panning_video, root / "runs/01")
    bag = convert(root)
    assert [frame.size for frame in readings(bag, Frame)] == [(960, 540)] * VIDEO_FRAMES
    assert readings(bag, Gaze)[1].u == 499.75
    truth = read_truth(bag, (192, 108))
    assert truth.source == "moved_fixations"
    for index in (0, 7, 12, 24):
        expected = [1000 + PAN_PX * (index - 12), 400]
        assert centre(truth.map_at(index)) == pytest.approx(expected, abs=0.05 * 12 * PAN_PX)
    assert truth.map_at(25) is None


def test_salmaps_are_matched_to_frames_by_numbers_that_count_from_zero(root):
    (root / "runs/01/salmaps").mkdir()
    for number, image in {1: spot(300, 200), 3: spot(1500, 800), 4: 0 * spot(0, 0)}.items():
        cv2.imwrite(str(root / f"runs/01/salmaps/{number:06d}.png"), image)
    bag = convert(root, truth="salmaps")
    assert "image" not in bag.topics
    truth = read_truth(bag, (1920, 1080))
    assert truth.source == "salmaps"
    assert centre(truth.map_at(1)) == pytest.approx([300, 200], abs=1)
    assert centre(truth.map_at(3)) == pytest.approx([1500, 800], abs=1)
    assert truth.map_at(3).sum() == pytest.approx(1)
    assert truth.map_at(0) is truth.map_at(2) is truth.map_at(4) is None


def test_the_original_truth_comes_from_the_saliency_video(root):
    write_avi(root / "runs/01/video_saliency.avi", (spot(200 + 100 * n, 700) for n in range(5)))
    with pytest.raises(InputError, match="Only 5 of 100 frames"):
        convert(root, truth="original")
    assert not list((root / "bags").iterdir())

    log = root / "runs/01/speed_course_coord.txt"
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:5]))
    truth = read_truth(convert(root, truth="original"), (96, 54))
    assert truth.source == "original"
    assert centre(truth.map_at(3)) == pytest.approx([500, 700], abs=3)


def test_the_command_resumes_but_keeps_no_bag_made_otherwise(root, driver_gaze):
    command = "convert", "dreyeve", root / "runs", "--annotations", root / "scout"
    command += "-o", root / "bags"
    gaze = root / "scout/gaze_data/36.txt"
    gaze.write_text(GAZE.replace("1001", "1001,5"))
    stderr = driver_gaze(*command, ok=False).stderr
    assert f"Line 3 of {gaze}" in stderr
    assert "No video" in stderr
    assert [path.name for path in (root / "bags").iterdir()] == ["01"]

    gaze.write_text(GAZE)
    assert "1 written, 1 already there" in driver_gaze(*command, "--runs", "1,36-36").stderr
    assert Bag(root / "bags/36").notes["split"] == "validation"
    assert "future_velocity 'no'" in driver_gaze(*command, "--future-velocity", ok=False).stderr


def test_a_bag_from_an_earlier_converter_opens_but_is_not_resumed(root):
    metadata = convert(root).path / "metadata.yaml"
    lines = metadata.read_text().splitlines()
    metadata.write_text("\n".join(line for line in lines if "converter_version" not in line))
    assert read_truth(Bag(metadata.parent), (8, 8)).map_at(0) is not None
    with pytest.raises(OutputError, match=r"converter_version.*--force"):
        batch.unfinished(plan(root, [1], Options(root / "scout")), root / "bags")
    assert convert(root).notes["converter_version"] == "2"


def test_a_disk_that_is_too_small_is_noticed_first(root, panning_video, monkeypatch):
    shutil.copy(panning_video, root / "runs/01")
    usage = shutil.disk_usage(root)._replace(free=20_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    batch.check_space(plan(root, None, Options(width=960)), root / "new/bags")
    with pytest.raises(OutputError, match="smaller --width"):
        batch.check_space(plan(root, None, Options(width=1920)), root / "new/bags")


def test_a_real_run_has_the_mean_truth_of_scouts_authors(data, tmp_path, driver_gaze):
    arguments = "--annotations", data / "dreyeve/annotations", "--runs", 47, "-o", tmp_path
    driver_gaze("convert", "dreyeve", data / "dreyeve", *arguments)
    truth = read_truth(Bag(tmp_path / "47"), (96, 54))
    assert len(truth.stamps_s) == 7500
    ours = sum(density for i in range(7500) if (density := truth.map_at(i)) is not None)
    theirs = cv2.imread(str(data / "oracle/mean_truth_47.png"), cv2.IMREAD_GRAYSCALE)
    theirs = cv2.resize(np.float32(theirs), (96, 54), interpolation=cv2.INTER_AREA)
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.9975
