"""Frames of a video file, as a player shows them. They are read in order, because a seek is inexact."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypedDict

import cv2
import numpy as np

from trainmake.decoders.picture import Picture, Pixels, Undecodable

if TYPE_CHECKING:  # on a Mac, PyAV's FFmpeg clashes with OpenCV's, so only a video loads it
    import av
    from av.video.frame import VideoFrame

SUFFIXES = frozenset(
    [".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".3gp", ".mts"]
)


class VideoSurvey(TypedDict):
    frames: int
    damaged: list[int]


def _container(file: BinaryIO) -> av.container.InputContainer:
    """Through a file object, FFmpeg reads no pattern in the name, and an I/O fault stays an OSError."""
    import av

    # A title that is not UTF-8 stops PyAV before 19, which accepts it and has no such argument.
    lenient: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__ < "19" else {}
    # With no protocol allowed, a playlist that is named as a video can open nothing.
    return av.open(file, "r", container_options={"protocol_whitelist": "none"}, **lenient)


def _slots(path: Path) -> Generator[tuple[VideoFrame | None, float]]:
    """Yield each frame, or None for a damaged one, with the width of its pixels over their height."""
    import av

    with path.open("rb") as file:
        try:
            container = _container(file)
        except av.FFmpegError:
            return
        with container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                return
            aspect = float(stream.sample_aspect_ratio or 1)
            try:
                for packet in container.demux(stream):
                    yield from ((frame, aspect) for frame in _frames(packet))
            except av.FFmpegError:
                yield from ((frame, aspect) for frame in [*stream.decode(), None])


def _frames(packet: av.Packet[av.VideoStream]) -> Iterator[VideoFrame | None]:
    import av

    try:
        frames = packet.decode()
    except MemoryError:
        raise
    except av.FFmpegError:
        yield None
    else:
        yield from (None if frame.is_corrupt else frame for frame in frames)


def _turn(frame: VideoFrame) -> tuple[bool, float]:
    """Read the display matrix: whether to mirror left to right, and then the clockwise angle."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, 0
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return a * d < b * c, round(math.degrees(math.atan2(-c, d))) % 360


def _shown(frame: VideoFrame, aspect: float) -> Pixels:
    # Convert with OpenCV's options, so that the pixels match those of an app that reads the video with OpenCV.
    stored = frame.to_ndarray(format="bgr24", interpolation="BICUBIC")
    pixels = cv2.cvtColor(stored, cv2.COLOR_BGR2RGB)
    if aspect != 1:
        # The side that is shown longer is stretched, so that no detail is lost.
        across, down = min(max(aspect, 1), 8), min(max(1 / aspect, 1), 8)
        pixels = cv2.resize(pixels, None, fx=across, fy=down, interpolation=cv2.INTER_CUBIC)
    mirrored, angle = _turn(frame)
    pixels = pixels[:, ::-1] if mirrored else pixels
    if angle % 90:
        height, width, _ = pixels.shape
        matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), -angle, 1)
        return np.asarray(cv2.warpAffine(pixels, matrix, (width, height)), np.uint8)
    return np.ascontiguousarray(np.rot90(pixels, -int(angle // 90)), np.uint8)


class Video:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._slots = _slots(path)
        self._position = 0
        self._last: Picture | None = None

    def close(self) -> None:
        self._slots.close()

    def frame(self, number: int) -> Picture:
        if self._last and number == self._position - 1:  # as each of a frame's tiles asks
            return self._last
        self._last = None
        if number < self._position:
            self.close()
            self._slots, self._position = _slots(self.path), 0
        for frame, aspect in self._slots:
            self._position += 1
            if self._position > number:
                if frame is None:
                    raise Undecodable(f"frame {number} is damaged")
                pixels = _shown(frame, aspect)
                self._last = Picture(pixels, pixels.shape[1], pixels.shape[0])
                return self._last
        raise Undecodable(f"the video ends before frame {number}")


def frames(path: Path) -> Generator[Picture | None]:
    """Yield each frame in turn, or None for a damaged one."""
    with closing(_slots(path)) as slots:
        for frame, aspect in slots:
            pixels = None if frame is None else _shown(frame, aspect)
            yield None if pixels is None else Picture(pixels, pixels.shape[1], pixels.shape[0])


def frame_rate(path: Path) -> Fraction:
    """Return the mean number of frames a second of a video that has frames."""
    with path.open("rb") as file, _container(file) as container:
        rate = getattr(container.streams.best("video"), "average_rate", None)
    return Fraction(rate or 25).limit_denominator(1001)


def survey(path: Path) -> VideoSurvey:
    """Count the frames by decoding, since a header's count is an estimate. A non-video has none."""
    found = VideoSurvey(frames=0, damaged=[])
    with closing(_slots(path)) as slots:
        for frame, _ in slots:
            if frame is None:
                found["damaged"].append(found["frames"])
            found["frames"] += 1
    if found["frames"] == len(found["damaged"]):
        return VideoSurvey(frames=0, damaged=[])
    return found
