"""Videos as phones and dash cameras leave them."""

import struct
from contextlib import closing
from fractions import Fraction

import av
import numpy as np
import pytest

from driver_gaze_ros.core.errors import InputError
from driver_gaze_ros.drives import video
from driver_gaze_ros.drives.playback import with_gps_check
from driver_gaze_ros.drives.sources import open_drive
from driver_gaze_ros.drives.video import Video, VideoWriter

EVEN_MS = range(0, 2000, 40)
TICK_S = Fraction(1, 1000)


def write(path, times_ms=EVEN_MS, codec="libx264", **options):
    """Noise that brightens by 4 a frame, with a white corner at the top left."""
    noise = np.random.default_rng(0)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 25, width=64, height=48)
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if times_ms is not EVEN_MS:
            stream.codec_context.time_base = TICK_S
        for index, time_ms in enumerate(times_ms):
            grey = (noise.integers(0, 41, (48, 64)) + 4 * index).astype(np.uint8)
            grey[:16, :16] = 255
            picture = av.VideoFrame.from_ndarray(grey, format="gray")
            picture.pts, picture.time_base = time_ms, TICK_S
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path


def number_of(frame):
    return round((frame.pixels[:, 32:].mean() - 20) / 4)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_frames_keep_their_own_times(tmp_path, caplog, name):
    times_ms = [0, 33, 67, 400, 417, 1500]
    frames = list(Video(write(tmp_path / name, times_ms)).frames(100))
    assert [frame.stamp_s for frame in frames] == pytest.approx([100 + t / 1e3 for t in times_ms])
    assert list(map(number_of, frames)) == list(range(6))
    assert not caplog.records


@pytest.mark.parametrize(
    ("cos", "sin", "size", "corner"),
    [(0, 1, (48, 64), (0, -1)), (-1, 0, (64, 48), (-1, -1)), (0, -1, (48, 64), (-1, 0))],
    ids=["clockwise", "upside down", "anticlockwise"],
)
def test_a_video_is_turned_as_its_metadata_says(tmp_path, cos, sin, size, corner):
    path = write(tmp_path / "a.mp4", [0])
    data = bytearray(path.read_bytes())
    matrix = (cos << 16, sin << 16, 0, -sin << 16, cos << 16)
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, *matrix)
    path.write_bytes(data)
    (frame,) = Video(path).frames()
    assert frame.size == size
    assert frame.rgb()[corner].min() > 230


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {"codec": "mjpeg"})],
)
@pytest.mark.parametrize("zeros", [False, True])
def test_a_damaged_tail_is_left_out_and_told(tmp_path, caplog, name, options, zeros):
    path = write(tmp_path / name, **options)
    assert len(list(Video(path).frames())) == 50
    assert not caplog.records
    whole = path.read_bytes()
    size = len(whole) * 6 // 10
    path.write_bytes(whole[:size] + bytes(zeros * (len(whole) - size)))
    frames = list(Video(path).frames())
    assert 18 < len(frames) < 35
    assert list(map(number_of, frames[:18])) == list(range(18))
    assert f"its first {frames[-1].stamp_s + 0.04:.1f} s of 2.0 s can be read" in caplog.text


def test_an_mp4_without_its_index_names_the_mend(tmp_path):
    path = write(tmp_path / "a.mp4")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="cut short has no index"):
        Video(path)


def test_frames_after_a_damaged_one_keep_their_numbers(tmp_path, caplog):
    path = write(tmp_path / "a.avi", codec="mjpeg")
    with av.open(str(path)) as container:
        tenth = bytes(list(container.demux())[10])
    path.write_bytes(path.read_bytes().replace(tenth, bytes(len(tenth))))
    frames = list(Video(path).frames(rate_hz=1))
    expected = [*range(10), *range(11, 50)]
    assert [frame.stamp_s for frame in frames] == list(map(number_of, frames)) == expected
    assert "Left out 1 damaged" in caplog.text


def test_a_huge_size_is_refused_from_the_header(tmp_path):
    (tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W16000 H16000 F25:1 C420\nFRAME\n" + bytes(100))
    with pytest.raises(InputError, match="16000×16000 pixels, past the limit"):
        Video(tmp_path / "a.y4m")


def test_the_decoder_refuses_a_frame_that_is_larger_than_the_header_said(tmp_path, monkeypatch):
    footage = Video(write(tmp_path / "a.avi", [0], codec="mjpeg"))
    monkeypatch.setitem(video._SMALL_ENOUGH, "max_pixels", "1000")
    with pytest.raises(InputError, match="No frame"):
        list(footage.frames())


def test_a_track_that_misses_the_video_is_told(tmp_path, caplog):
    (tmp_path / "track.csv").write_text("time,lat,lon\n600,48,11\n601,48,11")
    path = write(tmp_path / "a.mp4", [0, 40])
    for offset_s, said in ((600, ""), (0, "begin +600.0 s from the first frame")):
        drive = open_drive(path, track=tmp_path / "track.csv", track_offset_s=offset_s)
        assert len(list(with_gps_check(drive, None).events)) == 4
        assert said in caplog.text
        assert bool(said) == bool(caplog.text)


def test_metadata_in_another_encoding_is_no_obstacle(tmp_path):
    with closing(VideoWriter(path := tmp_path / "a.mp4")) as writer:
        writer.write(np.zeros((32, 32, 3), np.uint8), 0)
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"Caf\xe9"))
    assert len(list(Video(path).frames())) == 1
