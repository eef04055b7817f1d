"""The trainer on `examples/frames.yaml`'s two phases, against its steps on a ready batch."""

from collections.abc import Iterator
from pathlib import Path

from trainmake.bench.running import example
from trainmake.bench.timing import Line, Options, Rates
from trainmake.datasets.frames import demo as screens
from trainmake.train.loop import Trainer
from trainmake.workspace import Workspace, stepping, wait_for

_FRAMES, _HEIGHT, _WIDTH, _STEPS = 200, 832, 384, 5


def _compare(trainer: Trainer, rounds: int) -> Line:
    batch, phase = trainer.batches[0], trainer.assignment.phase

    def ready() -> float:
        for _ in range(_STEPS):
            terms = trainer.stepper(trainer.state.step, batch)
        wait_for(terms["loss"])
        return _STEPS * phase.batch

    return Rates({"ours": stepping(trainer, _STEPS), "ready": ready}, rounds, "frames").ratio(
        f"frame training, {trainer.assignment.name} at batch {phase.batch}, against a batch in memory",
        "ready",
    )


def measure(options: Options) -> Iterator[Line]:
    folder = Path("screens")
    folder.mkdir()
    screens.draw(folder, _FRAMES, _HEIGHT, _WIDTH)
    settings = example("frames", "frame_generator")
    models = {
        f"phase{n}": settings | {"phases": [each]} for n, each in enumerate(settings["phases"], 1)
    }
    datasets = {"screens": {"kind": "frames", "path": "screens"}}
    space = Workspace(precision=options.precision, datasets=datasets, models=models)
    yield from (_compare(space.trainer(name), options.rounds) for name in models)
