"""Objects from the predictor: its own head's, and a user's detections from Python and from bags."""

import csv
import zlib
from dataclasses import astuple

import cv2
import numpy as np
import pytest
from onnx_files import save_onnx

from driver_gaze_ros import Detection, Predictor
from driver_gaze_ros.cli.predict import predict
from driver_gaze_ros.core.errors import InputError, SettingError
from driver_gaze_ros.core.frame import Frame
from driver_gaze_ros.core.objects import DetectionArray
from driver_gaze_ros.drives.bag_writer import write_bag
from driver_gaze_ros.drives.drive import Drive
from driver_gaze_ros.drives.playback import Playback

IMAGES = (
    np.random.default_rng(0).integers(0, 256, (2, 18, 32, 3), np.uint8).repeat(10, 1).repeat(10, 2)
)
AHEAD = Detection("person", 160, 100, 10, 40, 0.9)
START_S = 100.0


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A user's own, which detects nothing."""
    return save_onnx(tmp_path_factory.mktemp("model") / "mine.onnx")


def with_head(predictor, column=4):
    """Give the model a detector's head that always finds one person, in this of nine columns."""
    maps = np.full((10, 5, 9), -9, np.float32)
    maps[:5, 2, column] = 2, 0, 0, np.log(0.3), np.log(1.2)
    backend = predictor.backend
    predictor.backend = lambda sample: backend(sample) | {"objects": maps}
    return predictor


def walker(index, id=None):
    return AHEAD._replace(u=100 + 3 * index, id=id)


def drive(delay_s=0.06, every=1, count=25, shift_s=0.0, detect=walker):
    """A camera at 25 Hz, and a detector whose results come `delay_s` after their frames."""
    events = []
    for index in range(count):
        stamp_s = START_S + index / 25
        events.append((stamp_s, Frame(stamp_s, IMAGES[index % 2])))
        if index % every == 0 and (found := detect(index)):
            events.append((stamp_s + delay_s, DetectionArray(stamp_s + shift_s, (found,))))
    return sorted(events, key=lambda event: event[0])


def play(model, events):
    predictor = Predictor(model, external_detections=True)
    return [frame.prediction for frame in Playback(Drive(iter(events)), predictor)]


def places(predictions):
    return [[(each.id, round(each.u)) for each in prediction.objects] for prediction in predictions]


def test_the_models_own_objects_are_tracked_and_a_single_image_has_them_at_once(model):
    predictor = with_head(Predictor(model))
    video = [predictor.predict(IMAGES[index % 2], index / 10) for index in range(3)]
    assert places(video) == [[(1, 160)]] * 3
    with_head(predictor, column=1)
    assert places([predictor.predict(IMAGES[0])]) == [[(1, 53)]]
    video = [predictor.predict(IMAGES[index % 2], index / 10) for index in range(3, 7)]
    assert places(video) == [[(1, 160)], [(1, 160), (2, 53)], [(2, 53)], [(2, 53)]]
    predictor.reset()
    assert places([predictor.predict(IMAGES[0], 50)]) == [[(1, 53)]]


def test_another_models_map_stays_its_own(model):
    predictor = Predictor(model)
    alone, given = predictor.predict(IMAGES[0]), predictor.predict(IMAGES[0], detections=[AHEAD])
    assert np.array_equal(given.density, alone.density)
    [person] = given.objects
    assert astuple(person)[:7] == pytest.approx((1, "person", 160, 100, 10, 40, 0.9))
    assert person.in_path
    assert person.share == pytest.approx(22.8 * 52.8 / (320 * 180), rel=0.3)


def test_detections_replace_a_heads_and_draw_attention_as_they_would(model):
    predictor = with_head(Predictor(model), column=1)
    [person] = predictor.predict(IMAGES[0], 0, [AHEAD]).objects
    assert person.u == pytest.approx(160)
    assert person.share > 0.15
    assert places([predictor.predict(IMAGES[1], 0.1)]) == [[(1, 160)]]  # a frame that it skipped
    assert predictor.predict(IMAGES[0], 0.2, []).objects == ()


@pytest.mark.parametrize(
    ("class_id", "classes", "expected"),
    [
        *((name, "", ["person"]) for name in ("Pedestrian", " cyclist", "0", 0, np.float32(0))),
        *((name, "", ["vehicle"]) for name in ("CAR", "bus", "2", "7.0")),
        *((name, "", []) for name in ("traffic light", "9", "")),
        (1, "1=person, Fork Lift = vehicle,", ["person"]),
        ("fork lift", "1=person, Fork Lift = vehicle,", ["vehicle"]),
        ("0", "1=person", []),
    ],
)
def test_classes(model, class_id, classes, expected):
    detections = [AHEAD._replace(class_id=class_id)]
    objects = (
        Predictor(model, detection_classes=classes).predict(IMAGES[0], None, detections).objects
    )
    assert [each.class_name for each in objects] == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["0", "4294967295"], [0, 2**32 - 1]),
        ([np.float32(17), 3], [17, 3]),
        (["car_12", str(2**40)], [zlib.crc32(b"car_12"), zlib.crc32(b"1099511627776")]),
        (["", None], [1, 2]),
        (["0", "0"], [1, 2]),
        (["person", "-1"], [1, 2]),
        (["1", ""], [1, 2**31]),
    ],
)
def test_ids(model, given, expected):
    predictor = Predictor(model)
    detections = [AHEAD._replace(u=u, id=id) for u, id in zip((50, 250), given, strict=True)]
    for stamp_s in (0, 0.1):
        objects = predictor.predict(IMAGES[0], stamp_s, detections).objects
        assert [each.id for each in objects] == expected


def test_a_detectors_new_id_is_taken_at_its_word(model):
    predictions = play(model, drive(detect=lambda index: walker(index, 7 + index // 10)))
    assert places(predictions) == [[(7 + index // 10, 100 + 3 * index)] for index in range(25)]


def test_a_box_without_an_id_never_takes_one_of_the_detectors(model):
    predictor = Predictor(model)
    predictor.predict(IMAGES[0], 0, [AHEAD._replace(id=2**32 - 1)])
    assert places([predictor.predict(IMAGES[1], 0.1, [AHEAD])]) == [[(2**31, 160)]]


def test_boxes_are_cut_to_the_frame_and_impossible_ones_left_out(model):
    bad = [{"u": np.nan}, {"width": -5}, {"height": np.inf}, {"u": 900}, {"width": 0.1, "u": 0.5}]
    detections = [("car", -0.5, 90, 40, 20), *(AHEAD._replace(**change) for change in bad)]
    [car] = Predictor(model).predict(IMAGES[0], detections=detections).objects
    assert (car.u, car.width, car.score) == pytest.approx((9.5, 20, 1))


def test_mistakes_are_named(model):
    with pytest.raises(InputError, match="centre and size"):
        Predictor(model).predict(IMAGES[0], detections=[(10, 20, 30, 40)])
    with pytest.raises(SettingError, match="1=person"):
        Predictor(model, detection_classes="person=1")


@pytest.mark.parametrize(("delay_s", "shift_s"), [(-0.01, 0), (0.06, 0), (0.25, 0), (0.06, 5e-4)])
def test_each_frame_gets_its_own_detections_whenever_they_come(model, delay_s, shift_s):
    predictions = play(model, drive(delay_s, shift_s=shift_s))
    assert places(predictions) == [[(1, 100 + 3 * index)] for index in range(25)]
    assert {prediction.status for prediction in predictions} == {"ok"}


def test_a_frame_that_the_detector_skipped_gets_earlier_boxes_and_never_later_ones(model):
    found = places(play(model, drive(every=3)))
    assert found[:4] == [[(1, 100)]] * 3 + [[(1, 109)]]
    assert found[15:] == [[(1, 100 + 3 * index)] for index in range(15, 25)]


def test_a_detector_that_stops_is_a_fault_until_it_is_back(model):
    events = drive(count=75, detect=lambda index: None if 10 <= index < 60 else AHEAD)
    predictions = play(model, events)
    assert [predictions[index].status for index in (9, 30, 70)] == ["ok", "no_detections", "ok"]
    assert [len(predictions[index].objects) for index in (9, 30, 70)] == [1, 0, 1]


@pytest.mark.parametrize("shift_s", [-50, 50])
def test_detections_on_another_clock_are_a_fault(model, shift_s):
    assert {each.status for each in play(model, drive(shift_s=shift_s))} == {"no_detections"}


def test_a_detector_whose_boxes_are_all_unusable_is_a_fault(model):
    in_fractions = [Detection("person", 0.5, 0.5, 0.1, 0.2)] * 100
    assert Predictor(model).predict(IMAGES[0], 0, in_fractions).status == "unusable_detections"


def test_a_bag_that_loops_is_matched_on_every_pass(model):
    once = drive(count=75, detect=lambda index: walker(index // 3))
    again = [(arrival_s + 3, reading) for arrival_s, reading in once]
    predictions = play(model, sorted(once + again, key=lambda event: event[0]))
    assert places(predictions) == [[(id, 100 + n // 3 * 3)] for id in (1, 2) for n in range(75)]


def test_predict_writes_a_bags_detections_only_when_asked(model, tmp_path):
    write_bag(Drive(iter(drive(count=5, detect=lambda index: walker(index, 7)))), tmp_path / "bag")
    predict(tmp_path / "bag", tmp_path / "out", str(model), detections_topic="camera/detections")
    with (tmp_path / "out/objects.csv").open() as file:
        header, *rows = csv.reader(file)
    assert ",".join(header) == "frame,time,id,class,u,v,width,height,score,share,in_path"
    assert [row[:9] for row in rows] == [
        f"{n} {START_S + n / 25:.6f} 7 person {100 + 3 * n}.0 100.0 10.0 40.0 0.900".split()
        for n in range(5)
    ]
    _, overlay = cv2.VideoCapture(str(tmp_path / "out/overlay.mp4")).read()
    assert overlay[85:115, 95].mean() > 180  # the box's left side

    predict(tmp_path / "bag", tmp_path / "without", str(model))
    assert len((tmp_path / "without/objects.csv").read_text().splitlines()) == 1
    with pytest.raises(InputError, match="It has: /camera/detections"):
        predict(tmp_path / "bag", tmp_path / "wrong", str(model), detections_topic="/yolo")
