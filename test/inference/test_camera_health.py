"""Cameras that are covered or frozen, and those that only seem so. The covers are synthetic."""

from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
import torch

from driver_gaze_ros.core.camera import Camera, cell_angles
from driver_gaze_ros.core.frame import Frame
from driver_gaze_ros.drives.synthetic.drive import SyntheticDrive
from driver_gaze_ros.drives.video import Video
from driver_gaze_ros.inference.camera_health import CameraHealth, CameraStatus, blind_density
from driver_gaze_ros.networks.catalog import find_model
from driver_gaze_ros.networks.checkpoint import load_checkpoint

CLEAR, FROZEN = CameraStatus.CLEAR, CameraStatus.FROZEN
SIZE = 640, 360
ROAD = SyntheticDrive(duration_s=1, size=SIZE).render(0)
BLACK = np.zeros_like(ROAD)
Y, X = np.indices(SIZE[::-1])[..., None] / SIZE[0]


def noisy(image, sigma=2, seed=0):
    noise = np.random.default_rng(seed).standard_normal(image.shape, np.float32)
    return (image + sigma * noise).clip(0, 255).astype(np.uint8)


def glow(x, y, radius):
    return np.exp(-((X - x) ** 2 + (Y - y) ** 2) / (2 * radius**2))


def mottle(cells):
    field = np.random.default_rng(cells).normal(size=(cells * 9 // 16, cells))
    return cv2.resize(field, SIZE, interpolation=cv2.INTER_CUBIC)[..., None]


def blurred(image):
    return cv2.resize(cv2.GaussianBlur(image[::4, ::4], (0, 0), 6), SIZE)


def captioned(image, text="2026-03-14 12:00:00", y=345, scale=0.7):
    return cv2.putText(image.copy(), text, (20, y), cv2.FONT_HERSHEY_SIMPLEX, scale, (255,) * 3, 2)


def status_of(image):
    return CameraHealth().check(Frame(0, image), None)


def play(*scenes):
    """The status at the end of each scene: (images at 10 Hz, speed or None if unknown)."""
    health, stamp_s, statuses = CameraHealth(), 0.0, []
    for images, speed_mps in scenes:
        context = None if speed_mps is None else SimpleNamespace(speed_mps=speed_mps)
        for image in images:
            stamp_s += 0.1
            status = health.check(Frame(stamp_s, image), context)
        statuses.append(status)
    return statuses


LIVE, SAME = [noisy(ROAD, seed=seed) for seed in range(8)], [ROAD] * 8
MOVING = [np.roll(ROAD, (25 * n, 60 * n), (0, 1)) for n in range(6)]
COVERS = {
    "cap at high gain": lambda: noisy(BLACK + 12, 15),
    "static": lambda: np.random.default_rng(0).integers(0, 256, ROAD.shape, np.uint8),
    "light leak": lambda: noisy(BLACK + 180 * glow(0.9, 0.1, 0.15), 8),
    "paper": lambda: noisy(BLACK + 150 + 70 * glow(0.4, 0.3, 0.4) + 4 * mottle(200)),
    "ice": lambda: noisy(0.4 * blurred(ROAD) + 120 + 6 * mottle(24)),
    "frost": lambda: noisy(BLACK + 160 + 10 * (mottle(8) + mottle(30) + mottle(100))),
    "condensation": lambda: blurred(ROAD),
    "hand": lambda: noisy((100 + 30 * np.sin(20 * X + 6 * Y)) * (1, 0.3, 0.2), 4),
    "white-out": lambda: noisy(BLACK + 220 + 50 * glow(0.5, 0.2, 0.3)),
    "clock": lambda: captioned(BLACK),
    "two captions over noise": lambda: captioned(captioned(noisy(BLACK + 16, 6)), y=30),
    "no signal": lambda: captioned(BLACK, "NO SIGNAL", y=200, scale=2),
    "paper between black bars": lambda: noisy(BLACK + 200 * (abs(X - 0.5) < 0.37)),
}


@pytest.mark.parametrize("cover", COVERS)
def test_a_covered_lens_is_blind_at_any_size_and_as_a_jpeg(cover):
    image = COVERS[cover]()
    jpeg = cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], 1)
    for form in (image, jpeg, cv2.resize(image, (1920, 1080)), cv2.resize(image, (320, 240))):
        assert status_of(form).blind


@pytest.mark.parametrize("colour", [(0, 0, 0), (16, 16, 16), (255, 255, 255), (0, 135, 0)])
def test_an_image_of_one_colour_is_blank_until_the_road_shows(colour):
    flat = noisy(np.full_like(ROAD, colour))
    assert play(([flat], 10), (LIVE[:1], 10)) == [CameraStatus.BLANK, CLEAR]


def test_a_road_is_clear_when_dark_noisy_tiny_or_foggy():
    fog = SyntheticDrive(duration_s=10, size=(320, 180), rate_hz=0.5, fog_m=25)
    tiny = cv2.resize(ROAD, (64, 36), interpolation=cv2.INTER_AREA)
    images = [noisy(ROAD // 5), noisy(ROAD, 20), tiny, captioned(ROAD), *map(fog.render, range(5))]
    assert {status_of(image) for image in images} == {CLEAR}


def test_a_scene_with_edges_everywhere_is_not_mistaken_for_noise():
    assert status_of(noisy(ROAD + 40 * mottle(64))) is CLEAR


@pytest.mark.parametrize(
    ("convert", "to_rgb"),
    [(cv2.COLOR_RGB2GRAY, cv2.COLOR_GRAY2RGB), (cv2.COLOR_RGB2BGRA, cv2.COLOR_BGRA2RGB)],
)
def test_any_channel_layout_is_checked(convert, to_rgb):
    frames = [Frame(0, cv2.cvtColor(image, convert), to_rgb) for image in (ROAD, blurred(ROAD))]
    assert [CameraHealth().check(frame, None) for frame in frames] == [CLEAR, CameraStatus.COVERED]


def test_real_roads_are_clear(data):
    """A sample of the dashcam frames with the darkest two, and frames in rain and fog."""
    dashcam = data / "dashcam"
    darkest = [*dashcam.glob("bdd100k/b7b3a558*"), *dashcam.glob("bdd100k/c927d51b*")]
    files = [*darkest, *sorted(dashcam.glob("*/*"))[::40], *data.glob("gaze_frames/frames/*")]
    assert len(files) > 200
    assert [file.name for file in files if status_of(cv2.imread(str(file))[..., ::-1]).blind] == []


@pytest.mark.parametrize("speed_mps", [None, 10, -2])
def test_a_camera_that_freezes_is_blind_until_its_next_image(speed_mps):
    statuses = play(*((images, speed_mps) for images in (LIVE, SAME[:4], SAME, MOVING[1:2])))
    assert statuses == [CLEAR, CLEAR, FROZEN, CLEAR]


@pytest.mark.parametrize(
    ("codec", "options"), [("libx264", {}), ("libx264", {"crf": "30", "g": "6"}), ("mpeg4", {})]
)
def test_compressed_video_is_frozen_if_it_stops_abruptly_or_the_vehicle_moves(
    tmp_path, codec, options
):
    def recorded(images):
        with av.open(tmp_path / "a.mp4", "w") as container:
            stream = container.add_stream(codec, 10, options, width=SIZE[0], height=SIZE[1])
            for image in images:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
            container.mux(stream.encode())
        return [frame.rgb() for frame in Video(tmp_path / "a.mp4").frames()]

    images = recorded(MOVING + MOVING[-1:] * 20)
    frozen = [([image], None) for image in images[-6:]]
    assert play((images[:-6], None), *frozen) == [FROZEN] * 7
    assert play((images[-20:], 10)) == [FROZEN]
    assert play((images, 0)) == [CLEAR]


def test_a_live_camera_that_stops_abruptly_is_clear():
    assert play((MOVING[::-1], None), *(([image], None) for image in LIVE * 2)) == [CLEAR] * 17


def test_a_simulator_that_stands_is_clear_but_stopping_does_not_fix_a_frozen_camera():
    statuses = play((LIVE, 5), (SAME, 2), (SAME, 0), (SAME, 10), (SAME, 0))
    # The fixes show the first stop a little late.
    assert statuses == [CLEAR, FROZEN, CLEAR, FROZEN, FROZEN]


@pytest.mark.parametrize(("y", "speed_mps"), [(345, None), (30, None), (345, 10), (200, 10)])
def test_a_running_clock_does_not_hide_a_frozen_image(y, speed_mps):
    ticking = [captioned(ROAD, f"12:00:00.{tenths}", y) for tenths in range(8)]
    assert play((LIVE, speed_mps), (ticking, speed_mps)) == [CLEAR, FROZEN]


@pytest.mark.parametrize("speed_mps", [None, 0])
def test_a_standing_vehicle_is_clear_with_only_noise_or_a_pedestrian_moving(speed_mps):
    live = [captioned(image, f"12:00:00.{tenths}") for tenths, image in enumerate(LIVE)]
    walking = [cv2.circle(ROAD.copy(), (300 + 4 * n, 190), 9, (0, 0, 0), -1) for n in range(8)]
    assert play((live, speed_mps), (walking, speed_mps)) == [CLEAR, CLEAR]


def test_one_photograph_is_predicted_on_until_the_vehicle_moves():
    assert play((SAME * 5, None), (SAME, 10)) == [CameraStatus.STILL, FROZEN]


def test_each_status_but_clear_is_a_fault_and_only_a_still_is_not_blind():
    faults = {status.fault.name: status.blind for status in CameraStatus if status.fault}
    assert faults == {"still": False, "frozen": True, "blank": True, "covered": True}
    assert not CLEAR.blind


def test_the_blind_density_is_the_mean_prior():
    camera, ahead = Camera.from_fov((1280, 720), 110), np.radians([8, -3])
    bearings = torch.tensor(cell_angles(camera, (64, 48)) - ahead).float()
    expected = load_checkpoint(find_model("mean_prior"))(bearings[None])[0].exp().numpy()
    assert abs(blind_density(camera, ahead, (48, 64)) - expected).sum() < 0.01
