import struct
from fractions import Fraction

import cv2
import numpy as np
import pytest

from support.datasets import Indexed, clip
from trainmake.decoders import video

CORNER = np.zeros((32, 64, 3), np.uint8)
CORNER[:16, :16] = 255


def first_frame(path):
    return video.Video(path).frame(0).pixels


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((0, 1, -1, 0), np.rot90(CORNER, -1)),
        ((-1, 0, 0, -1), np.rot90(CORNER, 2)),
        ((0, -1, 1, 0), np.rot90(CORNER)),
        ((-1, 0, 0, 1), CORNER[:, ::-1]),
        ((1, 0, 0, -1), CORNER[::-1]),
        ((0, 1, 1, 0), CORNER.transpose(1, 0, 2)),
        ((0, -1, -1, 0), np.rot90(CORNER, 2).transpose(1, 0, 2)),
    ],
)
def test_the_whole_display_matrix_is_obeyed(tmp_path, matrix, shown):
    data = bytearray((path := clip(tmp_path / "a.mp4", [CORNER] * 2)).read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(data)
    assert np.array_equal(first_frame(path) > 128, shown > 128)


@pytest.mark.parametrize(("aspect", "shape"), [(2, (32, 128, 3)), (0.5, (64, 64, 3))])
def test_pixels_that_are_not_square_are_stretched(tmp_path, aspect, shape):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)

    assert first_frame(clip(tmp_path / "a.mp4", [CORNER] * 2, prepare=prepare)).shape == shape


def test_an_ordinary_video_has_the_pixels_that_opencv_gave_the_first_release(shared):
    ours = video.Video(path := shared / "data/video/car-detection.mp4")
    theirs = cv2.VideoCapture(str(path))
    for number in range(12):
        assert np.array_equal(ours.frame(number).pixels, theirs.read()[1][..., ::-1])


def test_a_damaged_frame_is_listed_and_the_rest_are_kept(work):
    path = clip("data/a.avi", [CORNER // 32 * number for number in range(10, 30)], "mjpeg")
    parts = path.read_bytes().split(b"\xff\xd8")
    end = parts[8].index(b"\xff\xd9")
    parts[8] = bytes(end) + parts[8][end:]
    path.write_bytes(b"\xff\xd8".join(parts))
    assert "1 damaged frames, which are skipped: 7" in Indexed(work, frame_stride=1).warnings
    work.build("images/d/squash8")
    assert work.lines("images/d/squash8/skipped.jsonl") == [
        {"id": "a.avi:7", "reason": "frame 7 is damaged"}
    ]
    levels = work.array("images/d/squash8/images.npy")[:, 0, 0, 0]
    assert np.abs(levels - np.delete(np.arange(70, 210, 7), 7)).max() < 3


def test_a_title_that_is_not_utf_8_does_not_matter(tmp_path):
    path = clip(tmp_path / "a.avi", [CORNER] * 2, prepare=lambda s: s.metadata.update(title="cafe"))
    data = path.read_bytes()
    assert b"cafe" in data
    path.write_bytes(data.replace(b"cafe", "café".encode("latin-1")))
    assert video.survey(path)["frames"] == 2


def test_a_playlist_named_as_a_video_opens_no_other_file(tmp_path):
    clip(tmp_path / "other.avi", [CORNER] * 2)
    (path := tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.avi\n")
    assert video.survey(path)["frames"] == 0
