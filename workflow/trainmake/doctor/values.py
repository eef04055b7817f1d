"""Comparing a device's losses, gradients and features with those of the CPU's plain kernels."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from trainmake.cache.spec import RowSpec
from trainmake.compute.hardware import CPU
from trainmake.doctor.cases import STEPS, UNTRAINED
from trainmake.errors import UserError
from trainmake.stages.cache import CacheStage
from trainmake.train import weights
from trainmake.train.step import Stepper
from trainmake.workspace import Workspace

_TOLERANCES = {"fp32": 0.002, "bf16": 0.05}
"""The error allowed in each precision, relative to the norm of the whole vector."""
_GRADIENT_TOLERANCE = 0.03
"""Loose, because rounding flips the sign of a few ReLU inputs, which switches their gradients."""


class _DrawnOnTheCpu(TorchFunctionMode):
    """Draws all random numbers on the CPU, so that the device and the reference see the same noise."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        options = dict(kwargs or {})
        if func is torch.randn_like:
            return torch.randn(args[0].shape).to(args[0])
        if func is nn.functional.dropout:
            return args[0] * func(torch.ones(args[0].shape), *args[1:], **options).to(args[0])
        if func in (torch.rand, torch.randint):
            device = options.pop("device", "cpu")
            return func(*args, **options).to(device)
        return func(*args, **options)


@contextlib.contextmanager
def _plain_kernels() -> Iterator[None]:
    """Disable oneDNN, so that the reference differs even when the device under test is the CPU."""
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None, fp32_precision=None):
        yield


def _flat(tensors: Iterable[Tensor | None]) -> Tensor:
    return torch.cat(
        [each.detach().cpu().double().flatten() for each in tensors if each is not None]
    )


def require_near(what: str, found: Tensor, wanted: Tensor, tolerance: float) -> None:
    gap = float((found - wanted).norm() / wanted.norm())
    if not gap <= tolerance:
        raise UserError(f"{what} is {gap:.2%} from what it should be")


def of_steps(space: Workspace, model: str) -> None:
    """Compare each step's loss, gradient and update with the CPU's. bf16 skips the gradient check."""
    trainer, stage = space.trainer(model), space.training(model)
    recipe, precision = stage.spec.open(space.worker, stage, CPU), trainer.recipe.hardware.precision
    twin: nn.Module = recipe.network(weights.cpu_copy(trainer.network.state_dict())).train()
    seed = [stage.spec.seed, stage.number]
    plain = Stepper(recipe, twin, trainer.assignment.phase, seed, trainer.batches.division)
    pairs = list(zip(trainer.network.parameters(), twin.parameters(), strict=True))
    ours, theirs = zip(*pairs, strict=True)
    for number in range(STEPS - 1):
        batch, start = trainer.batches[number], _flat(theirs)
        with _DrawnOnTheCpu():
            found = trainer.stepper.gradients(number, batch)["loss"]
            with _plain_kernels():
                wanted = plain.gradients(number, {k: v.cpu() for k, v in batch.items()})["loss"]
        require_near(
            f"the loss in {precision}", _flat([found]), _flat([wanted]), _TOLERANCES[precision]
        )
        if precision == "fp32":
            found, wanted = (_flat(p.grad for p in each) for each in (ours, theirs))
            require_near("the gradient", found, wanted, _GRADIENT_TOLERANCE)
        # Share the gradients, since Adam would amplify rounding errors in those near zero.
        for own, other in pairs:
            if own.grad is not None and other.grad is not None:
                other.grad.copy_(own.grad)
        trainer.stepper.update(number)
        plain.update(number)
        require_near("the update", _flat(ours) - start, _flat(theirs) - start, _GRADIENT_TOLERANCE)


def cache_rows(case: str, space: Workspace) -> RowSpec:
    stage = cast(CacheStage, space.graph.find(f"results/{UNTRAINED[case][0]}/meta.json"))
    space.build_inputs(stage)
    return stage.rows(space.worker, space.worker.store.entry("doctor"))


def of_features(case: str, space: Workspace, on_cpu: Workspace) -> None:
    def features(each: Workspace) -> Tensor:
        rows = cache_rows(case, each).compute(range(8))
        return _flat(torch.from_numpy(row.values[UNTRAINED[case][1]]) for row in rows)

    found, precision = features(space), space.worker.facts["precision"]
    with _plain_kernels():
        require_near(f"a feature in {precision}", found, features(on_cpu), _TOLERANCES[precision])
