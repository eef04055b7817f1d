"""Writing frames as a video that browsers and phones can play."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

from trainmake.artifact import files
from trainmake.tables.rows import Array


def save(path: Path, frames: Iterable[Array], rate: Fraction) -> None:
    """Write (H,W,3) frames as H.264, which needs even sides. Every frame takes the first one's size."""
    import av  # on a Mac it clashes with OpenCV, so only a video loads it

    with (
        files.replacing(path) as partial,
        partial.open("wb") as file,
        av.open(file, "w", format="mp4") as container,
    ):
        stream = container.add_stream("h264", rate, {"preset": "veryfast"})
        for number, pixels in enumerate(frames):
            if not number:
                stream.height, stream.width = (side + side % 2 for side in pixels.shape[:2])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
