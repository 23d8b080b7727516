from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driver_gaze_ros.drives.images import to_frame
from driver_gaze_ros.errors import InputError

RED, GREEN, BLUE = ORANGE = 230, 120, 30
Y, U, V = 138, 72, 183  # the same colour in BT.601


def image(encoding, pixels, padding=0, big_endian=False, height=None):
    rows = pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<"))
    rows = np.pad(rows.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    return SimpleNamespace(
        encoding=encoding,
        height=height or pixels.shape[0],
        width=pixels.shape[1],
        step=rows.shape[1],
        is_bigendian=big_endian,
        data=rows.tobytes(),
    )


def tiled(tile):
    tile = np.array(tile, np.uint8)
    return np.tile(tile, (8 // tile.shape[0], 8 // tile.shape[1], 1)[: tile.ndim])


@pytest.mark.parametrize(
    ("encoding", "tile"),
    [
        ("rgb8", [[ORANGE]]),
        ("bgr8", [[ORANGE[::-1]]]),
        ("8UC3", [[ORANGE[::-1]]]),
        ("rgba8", [[(*ORANGE, 255)]]),
        ("bgra8", [[(*ORANGE[::-1], 255)]]),
        ("bayer_rggb8", [[RED, GREEN], [GREEN, BLUE]]),
        ("bayer_bggr8", [[BLUE, GREEN], [GREEN, RED]]),
        ("bayer_gbrg8", [[GREEN, BLUE], [RED, GREEN]]),
        ("bayer_grbg8", [[GREEN, RED], [BLUE, GREEN]]),
        ("yuv422", [[(U, Y), (V, Y)]]),
        ("yuv422_yuy2", [[(Y, U), (Y, V)]]),
    ],
)
@pytest.mark.parametrize("padding", [0, 5])
def test_each_encoding_gives_the_same_colour(encoding, tile, padding):
    rgb = to_frame(image(encoding, tiled(tile), padding), 0).rgb((4, 4))
    assert np.abs(rgb - np.array(ORANGE)).max() <= 2


def test_nv12_has_its_colour_below_the_picture():
    planes = np.vstack([tiled([[Y]]), tiled([[U, V]])[:4]])
    frame = to_frame(image("nv12", planes, padding=8, height=8), 0)
    assert frame.size == (8, 8)
    assert np.abs(frame.rgb() - np.array(ORANGE)).max() <= 2


@given(st.sampled_from([10, 12, 16]), st.integers(0, 7), st.booleans())
def test_deep_grey_keeps_its_levels(bits, padding, big_endian):
    grey = np.arange(256, dtype=np.uint16).reshape(16, 16)
    frame = to_frame(image("mono16", grey << (bits - 8), padding, big_endian), 0)
    assert np.array_equal(frame.rgb()[..., 1], grey)


@pytest.mark.parametrize(
    ("label", "stored"),
    [
        ("png", tiled([[ORANGE[::-1]]])),
        ("rgb8; png compressed bgr8", tiled([[ORANGE[::-1]]])),
        ("bayer_rggb8; png compressed ", tiled([[RED, GREEN], [GREEN, BLUE]])),
    ],
)
def test_compressed_images_keep_their_colour(label, stored):
    message = SimpleNamespace(format=label, data=cv2.imencode(".png", stored)[1])
    assert to_frame(message, 0).rgb()[4, 4].tolist() == list(ORANGE)


def test_what_cannot_be_read_is_named():
    short = image("rgb8", tiled([[ORANGE]]))
    short.data = short.data[:-1]
    with pytest.raises(InputError, match="from 191 bytes"):
        to_frame(short, 0)
    with pytest.raises(InputError, match="'32FC1' is not supported"):
        to_frame(image("32FC1", tiled([[0]])), 0)
    with pytest.raises(InputError, match="format 'h264'"):
        to_frame(SimpleNamespace(format="h264", data=b"\0\0\1"), 0)
