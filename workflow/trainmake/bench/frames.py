"""The trainer on `examples/frames.yaml`'s two phases, against its steps on a ready batch."""

from collections.abc import Iterator
from pathlib import Path

from trainmake.bench.timing import Line, Options, Rates
from trainmake.bench.workspace import example, stepping, trainer_for, wait_for, worker_for
from trainmake.config.datasets import Frames
from trainmake.data.demo import screens
from trainmake.train.loop import Trainer

_FRAMES, _HEIGHT, _WIDTH, _STEPS = 200, 832, 384, 5


def _compare(trainer: Trainer, rounds: int) -> Line:
    batch, phase = trainer.batches[0], trainer.job.phase

    def ready() -> float:
        for _ in range(_STEPS):
            terms = trainer.stepper(trainer.state.step, batch)
        wait_for(terms["loss"])
        return _STEPS * phase.batch

    return Rates({"ours": stepping(trainer, _STEPS), "ready": ready}, rounds, "frames").ratio(
        f"frame training, {trainer.job.name} at batch {phase.batch}, against a batch in memory",
        "ours",
        "ready",
    )


def measure(options: Options) -> Iterator[Line]:
    (folder := Path("screens")).mkdir()
    screens.draw(folder, Frames(kind="frames", demo_items=_FRAMES), _HEIGHT, _WIDTH)
    settings = example("frames", "frame_generator")
    models = {
        f"phase{number}": settings | {"phases": [phase]}
        for number, phase in enumerate(settings["phases"], 1)
    }
    worker = worker_for(
        precision=options.precision,
        datasets={"screens": {"kind": "frames", "path": "screens"}},
        models=models,
    )
    for name in models:
        yield _compare(trainer_for(worker, name), options.rounds)
