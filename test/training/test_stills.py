import cv2
import numpy as np
import pytest

from driver_gaze_ros.core.errors import InputError, SettingError
from driver_gaze_ros.core.frame import downsample
from driver_gaze_ros.networks.header import Inputs
from driver_gaze_ros.training.augment import random_view
from driver_gaze_ros.training.stills import StillsSource, read_stills

INPUTS = Inputs(frame_size=(64, 32))


def source(folder, **keys):
    return StillsSource(source="stills", folder=str(folder), **keys)


def test_fixations_follow_their_scene_point_all_over_the_view(spots):
    still = read_stills(spots, "driver")[0]
    places = []
    for seed in range(100):
        view, [fixation] = random_view(still.image, still.fixations, np.random.default_rng(seed))
        x, y = fixation.round().astype(int)
        assert view[y - 2 : y + 3, x - 2 : x + 3].min() == 255
        places.append(fixation / view.shape[1::-1])
    assert (np.ptp(places, axis=0) > 0.4).all()


def test_a_sample_is_the_served_frame_unless_a_seed_varies_it(spots):
    samples = source(spots, augmented_share=1).split(INPUTS).training
    served = downsample(read_stills(spots, "driver")[3].image, INPUTS.frame_size)
    assert np.array_equal(samples[3, None]["clip"], served[None])
    assert np.array_equal(samples[3, 7]["clip"], samples[3, 7]["clip"])
    varied = [samples[3, seed] for seed in range(50)]
    assert len({sample["clip"].tobytes() for sample in varied}) == 50
    for sample in varied:
        assert (sample["clip"].shape, sample["clip"].dtype) == INPUTS.shapes()["clip"]
        assert sample["truth"].sum() == pytest.approx(1)


def test_each_picture_is_held_out_once_and_together_with_its_place(spots):
    place = ["02.png", "07.png", "11.png"]
    splits = [source(spots, fold=fold, same_place=[place]).split(INPUTS) for fold in range(5)]
    names = sorted(path.name for path in spots.glob("*.png"))
    assert sorted(name for split in splits for name in split.held_out) == names
    assert place in [split.held_out for split in splits]
    for split in splits:
        assert [still.name for still in split.validation.stills] == split.held_out
        assert {still.name for still in split.training.stills} == set(names) - set(split.held_out)


def test_stills_cannot_feed_a_network_that_needs_more(spots):
    with pytest.raises(SettingError, match="one frame and nothing else"):
        source(spots).split(Inputs(frame_size=(64, 32), clip_length=16))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.png,driver,1,nan", "line 2"),
        ("a.png,driver,1", "line 2"),
        ("a.png,drivers,1,2", "Did you mean 'drivers'"),
        ("a.png,driver,1,2", r"a\.png is missing"),
    ],
)
def test_a_bad_table_is_explained(tmp_path, row, message):
    (tmp_path / "fixations.csv").write_text(f"image,viewer,x,y\n{row}\n")
    with pytest.raises(InputError, match=message):
        read_stills(tmp_path, "driver")


def test_case_and_stray_spaces_lose_no_fixation(tmp_path):
    cv2.imwrite(tmp_path / "a.png", np.zeros((8, 8, 3), np.uint8))
    (tmp_path / "fixations.csv").write_text(
        "Image, Viewer, X, Y\na.png,driver,1,2\na.png, Driver ,3,4\n"
    )
    assert read_stills(tmp_path, "driver")[0].fixations.tolist() == [[1, 2], [3, 4]]
