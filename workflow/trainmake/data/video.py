"""Frames of a video file. They are read in order, because seeking lands on other frames."""

from pathlib import Path, PurePosixPath
from typing import BinaryIO

import cv2
import numpy as np

from trainmake.artifact.digest import file_hash
from trainmake.data.decode import Picture, Undecodable

_SUFFIXES = frozenset(
    [".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".3gp", ".mts"]
)


def is_video(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in _SUFFIXES


class Video:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._open()

    def _open(self) -> None:
        # By descriptor: OpenCV takes only UTF-8 names, and reads % and : in them as patterns.
        self._file: BinaryIO = self.path.open("rb")
        self._capture = cv2.VideoCapture(f"/dev/fd/{self._file.fileno()}", cv2.CAP_FFMPEG)
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self.position = 0

    def close(self) -> None:
        self._capture.release()
        self._file.close()

    def skip(self) -> bool:
        grabbed = self._capture.grab()
        self.position += grabbed
        if not grabbed and self.position < self._capture.get(cv2.CAP_PROP_FRAME_COUNT):
            file_hash(
                self.path
            )  # OpenCV reports an I/O fault as the end; reading it all raises one
        return grabbed

    def frame(self, number: int) -> Picture:
        if number < self.position:
            self.close()
            self._open()
        while self.position <= number:
            if not self.skip():
                raise Undecodable(f"the video ends before frame {number}")
        decoded, pixels = self._capture.retrieve()
        if not decoded:
            raise Undecodable(f"frame {number} is damaged")
        rgb = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), np.uint8)
        return Picture(rgb, rgb.shape[1], rgb.shape[0])


def count_frames(path: Path) -> int:
    """By decoding: the count in a header is an estimate. 0 for a file that is no video."""
    video = Video(path)
    while video.skip():
        pass
    video.close()
    return video.position
