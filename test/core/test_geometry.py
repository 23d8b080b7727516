import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driver_gaze_ros.core.camera import Camera, CameraConfig, rescale
from driver_gaze_ros.core.errors import SettingError
from driver_gaze_ros.core.frame import downsample
from driver_gaze_ros.inference.drawing import saliency_image
from driver_gaze_ros.inference.points import find_peaks

SIZE = 1920, 1080


def blobs(*peaks):
    """A 64×48 density of Gaussians (u, v, mass), given in the pixels of a 1080p frame."""
    u, v = (np.arange(64) + 0.5) * 30 - 0.5, (np.arange(48)[:, None] + 0.5) * 22.5 - 0.5
    density = sum(m * np.exp(-((u - x) ** 2 + (v - y) ** 2) / (2 * 60**2)) for x, y, m in peaks)
    return (density / density.sum()).astype(np.float32)


@given(st.floats(200, 1700), st.floats(200, 900))
def test_a_peak_is_found_between_cells(u, v):
    assert find_peaks(blobs((u, v, 1)), SIZE) == pytest.approx(np.array([[u, v, 1]]), abs=0.05)


def test_peaks_come_heaviest_first_with_their_share():
    density = blobs((400, 500, 0.3), (1300, 600, 0.68), (1700, 200, 0.02))
    expected = np.array([[1300, 600, 0.68], [400, 500, 0.3]])
    assert find_peaks(density, SIZE) == pytest.approx(expected, abs=0.01)
    assert len(find_peaks(density, SIZE, min_weight=0.01)) == 3
    assert len(find_peaks(density, SIZE, min_weight=0.9)) == 1


def test_a_flat_density_has_one_peak():
    assert find_peaks(np.full((4, 5), 0.05), SIZE)[:, 2] == pytest.approx([1])


def test_the_saliency_image_is_centred_on_the_peak():
    image = saliency_image(blobs((1300, 600, 1)), SIZE, np.uint16)
    rows, columns = np.indices(image.shape)
    assert image.max() == 65535
    assert np.average(columns, weights=image) == pytest.approx(1300, abs=0.5)
    assert np.average(rows, weights=image) == pytest.approx(600, abs=0.5)


@pytest.mark.parametrize(
    ("model", "project"),
    [("plumb_bob", cv2.projectPoints), ("equidistant", cv2.fisheye.projectPoints)],
)
def test_rays_undo_the_lens(model, project):
    camera = Camera(SIZE, 1000, 990, 950, 530, (-0.2, 0.05, 0.001, 0.002), model)
    ray = np.array([[0.36, -0.16, 0.92]]) / np.linalg.norm([0.36, -0.16, 0.92])
    still = np.zeros(3)
    pixel = project(ray[None], still, still, camera.matrix, np.array(camera.distortion))[0]
    assert camera.rays(pixel.reshape(1, 2)) == pytest.approx(ray, abs=1e-4)


@pytest.mark.parametrize(
    ("distortion", "off_axis_deg"),
    [((-0.35, 0.15, 0.001, -0.002, -0.03), 54), ((0.9, 0.1, 0, 0, 0, 1.3, 0.35, 0.02), 66)],
)
def test_rays_are_right_to_the_corner_of_a_wide_lens(distortion, off_axis_deg):
    camera = Camera(SIZE, 1000, 1000, 959.5, 539.5, distortion)
    angle_rad, still = np.radians(off_axis_deg), np.zeros(3)
    ray = np.array([[0.8 * np.sin(angle_rad), 0.6 * np.sin(angle_rad), np.cos(angle_rad)]])
    pixel = cv2.projectPoints(ray, still, still, camera.matrix, np.array(distortion))[0]
    assert camera.rays(pixel[0]) == pytest.approx(ray, abs=1e-3)


def test_rays_do_not_fold_back_where_the_lens_polynomial_does():
    camera = Camera(SIZE, 1000, 1000, 959.5, 539.5, (-0.37, 0.2, 0, 0, -0.07))
    forward = camera.rays(np.linspace((960, 540), SIZE, 30))[:, 2]
    assert (np.diff(forward) < 1e-9).all()


@pytest.mark.parametrize("angles_deg", [(60, 0), (95, 0), (-110, 0), (0, 95), (0, 0)])
def test_a_fisheye_sees_beyond_90_degrees(angles_deg):
    camera = Camera(SIZE, 400, 400, 959.5, 539.5, (0.02, -0.003), "equidistant")
    angles_rad = np.radians([angles_deg])
    pixel = (959.5, 539.5) + 400 * angles_rad * (1 + 0.02 * angles_rad**2 - 0.003 * angles_rad**4)
    assert camera.angles(pixel) == pytest.approx(angles_rad, abs=1e-5)
    assert camera.rays(pixel)[0, 2] == pytest.approx(np.cos(angles_rad.sum()), abs=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("lens", [(), ((-0.2, 0.05),), ((0.02,), "equidistant")])
def test_a_pixel_that_is_not_finite_has_no_ray(lens):
    camera = Camera(SIZE, 1000, 1000, 950, 530, *lens)
    assert np.isnan(camera.rays([[np.inf, 0], [np.nan, 0]])).all()
    assert camera.rays(np.empty((0, 2))).shape == (0, 3)


@pytest.mark.parametrize(
    "settings",
    [
        *({"fov_deg": fov_deg} for fov_deg in (0, 1.57, 180, np.nan)),
        *({"straight_ahead": point} for point in [(960, 540), (np.nan, 0.5), (-1, 0.5), (0.5,)]),
    ],
    ids=str,
)
def test_an_impossible_camera_config_is_refused(settings):
    with pytest.raises(SettingError, match=r"field of view|fractions"):
        CameraConfig(**settings)


def test_a_negative_straight_ahead_means_that_it_is_learned():
    assert CameraConfig(straight_ahead=(-1, -1)) == CameraConfig()
    assert CameraConfig(straight_ahead=(0, 1)).straight_ahead == (0, 1)


def test_a_calibration_is_scaled_to_the_frame_size():
    assert CameraConfig().camera((960, 540), Camera.from_fov(SIZE, 70)) == Camera.from_fov(
        (960, 540), 70
    )


def test_frames_of_another_shape_are_taken_for_a_crop_of_the_calibrated_view():
    camera = CameraConfig().camera((640, 480), Camera(SIZE, 900, 900, 959.5 + 45, 539.5))
    assert (camera.fx, camera.fy, camera.cx, camera.cy) == pytest.approx((400, 400, 339.5, 239.5))
    (fault,) = CameraConfig().faults((640, 480), Camera.from_fov(SIZE, 70))
    assert fault.name == "calibration_shape"


@given(st.floats(20, 160), st.floats(0, 1), st.floats(0, 1), st.integers(1, 240))
def test_a_ray_is_the_same_at_any_resolution(fov_deg, u, v, unit_px):
    full, size = Camera.from_fov(SIZE, fov_deg), (16 * unit_px, 9 * unit_px)
    pixel = np.array([[u, v]]) * SIZE - 0.5
    ray = CameraConfig().camera(size, full).rays(rescale(pixel, SIZE, size))
    assert ray == pytest.approx(full.rays(pixel), abs=1e-9)
    assert (full.matrix @ ray[0] / ray[0, 2])[:2] == pytest.approx(pixel[0], abs=1e-6)


@given(st.tuples(*[st.integers(1, 300)] * 2), st.tuples(*[st.integers(1, 40)] * 2))
def test_downsampling_any_size_to_any_other_keeps_a_ramp(size, new_size):
    def ramp(size):
        return np.tile((np.arange(size[0]) + 0.5) * 255 / size[0], (size[1], 1))

    small = downsample(ramp(size).round().astype(np.uint8), new_size)
    assert small == pytest.approx(ramp(new_size), abs=3 + 128 / size[0])


@pytest.mark.parametrize("size", [(1920, 1080), (1241, 376), (3840, 2160)])
def test_downsampling_does_not_alias(size):
    noise = np.random.default_rng(0).integers(0, 256, size[::-1], np.uint8)
    ideal = cv2.resize(noise, (256, 192), interpolation=cv2.INTER_AREA)
    assert downsample(noise, (256, 192)).std() < 1.4 * ideal.std()
