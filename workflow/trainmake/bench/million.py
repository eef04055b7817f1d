"""A million small photos: the first cache, and then what `status` and a dry run take."""

import contextlib
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from trainmake import layout
from trainmake.artifact.meta import Meta
from trainmake.artifact.store import Results
from trainmake.bench.growth import cache
from trainmake.bench.photos import draw_many
from trainmake.bench.running import snakemake_command
from trainmake.bench.timing import Line, Options

_PHOTOS, _FOLDERS = 1_000_000, 100


def _timed(what: str, command: list[str], rounds: int) -> Line:
    seconds, peak = [], 0
    for _ in range(rounds):
        start = time.perf_counter()
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while (status := process.poll()) is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        if status:
            raise subprocess.CalledProcessError(status, command)
        seconds.append(time.perf_counter() - start)
    return Line(what, seconds, "s", f"{peak / 1e6:.0f} MB at its peak")


def measure(options: Options) -> Iterator[Line]:
    photos = Path("photos")
    photos.mkdir()
    step = _PHOTOS // _FOLDERS
    for start in range(0, _PHOTOS, step):
        draw_many(photos / str(start), range(start, start + step), 32, 32)
    seconds = cache("photos", 16)
    metas = (Meta.read(path) for path in sorted(Results().root.glob("i*/photos/**/meta.json")))
    jobs = [f"{m.stage} {m.run['seconds']:.0f} s, {m.run['peak_memory_mb']} MB" for m in metas if m]
    yield Line(f"indexing and caching {_PHOTOS:,} photos", [seconds], "s", "; ".join(jobs))
    yield _timed("status with nothing changed", layout.command("status"), options.rounds)
    yield _timed("snakemake -n with nothing changed", snakemake_command("-n"), options.rounds)
    draw_many(photos / "0", range(_PHOTOS, _PHOTOS + 1), 32, 32)
    yield _timed("status after one photo is added", layout.command("status"), options.rounds)
