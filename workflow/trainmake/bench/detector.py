"""`examples/detector.yaml`, beside a plain torchvision detector that trains for as long."""

from collections.abc import Iterator
from typing import cast

from trainmake.bench import fcos, plain_loop
from trainmake.bench.timing import Line, Options
from trainmake.recipes.detector.recipe import Detector
from trainmake.tasks.detection.scores import AveragePrecision


def measure(options: Options) -> Iterator[Line]:
    opened, summary, seconds = plain_loop.trained_example("detector", options)
    recipe = cast(Detector, opened)
    plain, steps = fcos.trained(recipe, seconds)
    for split, table in recipe.held_out_splits().items():
        theirs = AveragePrecision(table.column("boxes"), fcos.outputs(plain, recipe, table)).mean()
        for name, (map50, whole), taken in (
            ("trainmake", [summary[f"{split}_box_map{n}"] for n in ("50", "")], summary["steps"]),
            ("torchvision's FCOS", [theirs[0], theirs.mean()], steps),
        ):
            work = f"{taken} steps in {seconds:.0f} s"
            yield Line(f"{name}: {split} box mAP50", [float(map50)], "", work)
            yield Line(f"{name}: {split} box mAP", [float(whole)], "", work)
