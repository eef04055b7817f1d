"""A million small photos: the first cache, and then what `status` and a dry run take."""

from collections.abc import Iterator
from pathlib import Path

from trainmake import layout
from trainmake.artifact.meta import Meta
from trainmake.artifact.store import Results
from trainmake.bench.growth import cache
from trainmake.bench.photos import draw_many
from trainmake.bench.running import snakemake_command, watched
from trainmake.bench.timing import Line, Options

_PHOTOS, _FOLDERS = 1_000_000, 100


def _timed(what: str, command: list[str], rounds: int) -> Line:
    seconds, peaks = zip(*(watched(command) for _ in range(rounds)), strict=True)
    return Line(what, list(seconds), "s", f"{max(peaks):.0f} MB at its peak")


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
