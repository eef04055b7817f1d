"""The peak memory of a `photo` file on photos of odd shapes, and of `evaluate` on many photos with boxes."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from trainmake import layout
from trainmake.bench.photos import draw_many
from trainmake.bench.running import watched
from trainmake.bench.timing import Line, Options
from trainmake.compute import threads
from trainmake.export import runner
from trainmake.stages.export import Export
from trainmake.workspace import Workspace

_SHAPES = ((640, 480), (4000, 3000), (16_000, 3600), (20_000, 20))
_PHOTOS, _BOXES, _IN_A_CROWD = 20_000, 7, 3000


def _on_shapes(stage: Export, outputs: list[str]) -> Iterator[Line]:
    words = (stage.path, ".", threads.available(), *outputs)
    for width, height in _SHAPES:
        np.savez("in-0.npz", photo=np.full((1, height, width, 3), 128, np.uint8))
        subprocess.run(runner.command(sys.executable, runner.onnxruntime, *words), check=True)
        report = json.loads(Path("report.json").read_bytes())
        what = f"{stage.path.name} on {width}x{height}: peak memory"
        yield Line(what, [report["peak_memory_mb"]], "MB", f"in {report['latency_ms']:.0f} ms")


def _write_boxes(folder: Path, number: int, count: int, classes: int) -> None:
    random = np.random.default_rng(number)
    rows = np.column_stack(
        [random.integers(classes, size=count), random.uniform(0.2, 0.6, (count, 4))]
    )
    np.savetxt(folder / f"{number:06d}.txt", rows, "%d %.4f %.4f %.4f %.4f")


def _evaluating(file: Path, classes: list[str]) -> Iterator[Line]:
    folder = Path("many")
    draw_many(folder, range(_PHOTOS), 64, 64)
    (folder / "classes.txt").write_text("\n".join(classes))
    for number in range(_PHOTOS):
        _write_boxes(folder, number, _BOXES if number else _IN_A_CROWD, len(classes))
    seconds, peak = watched(layout.command("evaluate", file, "--data", folder))
    what = f"evaluate on {_PHOTOS:,} photos, one with {_IN_A_CROWD:,} boxes: peak memory"
    yield Line(what, [peak], "MB", f"in {seconds:.0f} s")


def measure(options: Options) -> Iterator[Line]:
    model = {"data": "photos", "steps": 2, "batch": 2, "export": {"input": "photo"}}
    models = {recipe: model | {"recipe": recipe} for recipe in ("detector", "segmenter")}
    small = models["detector"] | {"image_size": 64, "steps": 60}
    space = Workspace(
        datasets={"photos": {"kind": "labelme", "demo_items": 30}}, models=models | {"small": small}
    )
    for name in (*models, "small"):
        stage = space.graph.job(Export, name, "onnx")
        about = space.build(stage).meta.summary["metadata"]
        if name in models:
            yield from _on_shapes(stage, [*about.get("output_shapes", [about["output"]])])
    yield from _evaluating(stage.path, about["classes"])
