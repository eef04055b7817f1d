"""The image cache with its hashing, against threaded `cv2.imread` and `INTER_AREA`."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from trainmake.artifact.stage import RESULTS
from trainmake.bench.features import draw_photos
from trainmake.bench.timing import Line, Options, Rates
from trainmake.bench.workspace import build_inputs, worker_for
from trainmake.compute import threads
from trainmake.pipeline.jobs import dispatch

_SIZE = 96


def plain(path: Path) -> Any:
    pixels: Any = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
    side = min(pixels.shape[:2])
    top, left = ((length - side) // 2 for length in pixels.shape[:2])
    return cv2.resize(
        pixels[top : top + side, left : left + side], (_SIZE, _SIZE), interpolation=cv2.INTER_AREA
    )


def _compare(name: str, count: int, width: int, height: int, rounds: int) -> Iterator[Line]:
    draw_photos(folder := Path(name), count, width, height)

    def ours() -> float:
        shutil.rmtree(RESULTS, ignore_errors=True)
        worker = worker_for(datasets={"photos": {"kind": "images", "path": name}})
        build_inputs(worker, stage := worker.graph.images("photos", "crop", _SIZE))
        dispatch.build(worker, stage)
        return count

    def baseline() -> float:
        with ThreadPoolExecutor(threads.available()) as pool:
            np.save("plain.npy", np.stack(list(pool.map(plain, sorted(folder.iterdir())))))
        return count

    yield Rates({"ours": ours, "plain": baseline}, rounds, "images").ratio(
        f"image cache of {width}x{height} JPEGs, against cv2", "ours", "plain"
    )
    error = np.mean(
        (
            np.load(RESULTS / f"images/photos/crop{_SIZE}/images.npy")
            - np.load("plain.npy").astype(float)
        )
        ** 2
    )
    yield Line("its pixels against cv2's", [10 * np.log10(255**2 / max(error, 1e-6))], "dB")


def measure(options: Options) -> Iterator[Line]:
    yield from _compare("large", 40, 4000, 3000, options.rounds)
    yield from _compare("small", 1000, 500, 375, options.rounds)
