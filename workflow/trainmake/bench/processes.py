"""`examples/splat.yaml` in two processes against one, each with a single thread or one GPU."""

import statistics
from collections.abc import Iterator

from trainmake.bench.running import drawn, example
from trainmake.bench.timing import Line, Options
from trainmake.compute import cards, hardware
from trainmake.stages.model.stage import Chunk
from trainmake.workspace import Workspace

_STEPS = 24


def measure(options: Options) -> Iterator[Line]:
    # The rate is measured since the previous save, so an early save excludes the slow first steps.
    settings = example("splat", "splat_decoder") | {"compile": False, "save_seconds": 5}
    has_two = len(cards.visible()) > 1 and hardware.probe("auto", "fp32").device.type == "cuda"
    device = "cuda" if has_two else "cpu"
    rates: dict[int, list[float]] = {1: [], 2: []}
    for number in range(options.rounds):
        for count, found in rates.items():
            # Both process counts continue the same run, in alternate chunks.
            config = {"datasets": drawn(), "models": {"splat": settings | {"processes": count}}}
            space = Workspace(device=device, precision=options.precision, **config)
            run = space.training("splat").run_in(space.worker)
            space.run_apart(space.graph.job(Chunk, "splat", (2 * number + count) * _STEPS), count)
            found.append(run.progress()["steps_per_second"] * settings["batch"])
    yield Line(
        f"splat training on {device} in two processes, against one",
        [two / one for one, two in zip(*rates.values(), strict=True)],
        detail=f"{statistics.median(rates[2]):.4g} against {statistics.median(rates[1]):.4g} images/s",
    )
