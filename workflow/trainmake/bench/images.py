"""The image cache with its hashing, against threaded `cv2.imread` and `INTER_AREA`."""

import contextlib
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from trainmake import console
from trainmake.bench.photos import draw_photos
from trainmake.bench.timing import Line, Options, Rates
from trainmake.cache.reading import open_table
from trainmake.compute import threads
from trainmake.stages.images import Images
from trainmake.workspace import Workspace

_SIZE = 96


def _plain(path: Path) -> Any:
    pixels: Any = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
    side = min(pixels.shape[:2])
    top, left = ((length - side) // 2 for length in pixels.shape[:2])
    return cv2.resize(
        pixels[top : top + side, left : left + side], (_SIZE, _SIZE), interpolation=cv2.INTER_AREA
    )


def plain_cache(folder: Path) -> int:
    """Run the baseline: write the resized photos to plain.npy, and return their number."""
    paths = sorted(folder.iterdir())
    with ThreadPoolExecutor(threads.available()) as pool:
        np.save("plain.npy", np.stack(list(pool.map(_plain, paths))))
    return len(paths)


def _compare(count: int, width: int, height: int, quality: int, rounds: int) -> Iterator[Line]:
    folder = Path(f"{width}-{quality}")
    draw_photos(folder, count, width, height, quality)
    paths, homes, caches = sorted(folder.iterdir()), [], []

    def ours() -> float:
        home = Path(tempfile.mkdtemp(dir="."))
        homes.append(home)
        dataset = {"kind": "images", "path": str(folder.absolute())}
        with contextlib.chdir(home):
            model = {"recipe": "splat", "data": "photos", "image_size": _SIZE}
            space = Workspace(datasets={"photos": dataset}, models={"m": model})
            stage = space.graph.job(Images, "photos", "crop", _SIZE)
            space.build_inputs(stage)
            stage.run(space.worker)
            caches.append(space.worker.result(stage))
        return count

    size = console.size(sum(path.stat().st_size for path in paths) // count)
    yield Rates({"ours": ours, "plain": lambda: plain_cache(folder)}, rounds, "images").ratio(
        f"image cache of {width}x{height} JPEGs of {size}, against cv2", "plain"
    )
    with contextlib.chdir(homes[-1]):
        cached = open_table(caches[-1]).column("images")
    error = np.mean((cached - np.load("plain.npy").astype(float)) ** 2)
    yield Line("its pixels against cv2's", [10 * np.log10(255**2 / max(error, 1e-6))], "dB")


def measure(options: Options) -> Iterator[Line]:
    # A reduced decode still reads every coefficient, so the gain depends on the file's size.
    yield from _compare(100, 4000, 3000, 90, options.rounds)
    yield from _compare(100, 4000, 3000, 75, options.rounds)
    yield from _compare(3000, 500, 375, 90, options.rounds)
    yield from _compare(3000, 178, 218, 90, options.rounds)
