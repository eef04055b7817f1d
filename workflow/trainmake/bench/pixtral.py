"""One layer of LightOnOCR's vision encoder on a whole page, as each `.pte` against eager PyTorch."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from trainmake.bench.timing import Line, Options, Rates
from trainmake.compute import threads
from trainmake.export import runner
from trainmake.export.deployable import Deployable
from trainmake.export.formats import xnnpack
from trainmake.export.int8.methods import Method
from trainmake.recipes.pixtral import attention
from trainmake.recipes.pixtral.network import Sizes, VisionEncoder, WithAttention
from trainmake.recipes.pixtral.recipe import trial_page

_PAGE = (1120, 1540)
_ONE_LAYER = Sizes(
    hidden=1024,
    mlp=4096,
    layers=1,
    heads=16,
    patch=14,
    merge=2,
    theta=1e4,
    activation="silu",
    output=1024,
    projector_epsilon=1e-6,
    projector_bias=False,
)


def _a_page(run: Callable[[], object]) -> float:
    with torch.no_grad():
        run()
    return 1


def measure(options: Options) -> Iterator[Line]:
    network, page = VisionEncoder(_ONE_LAYER, *_PAGE).eval(), trial_page(*_PAGE)
    forms = {
        "blocked": (attention.blocked_in_turn(400), None),
        "blocked in int8": (attention.blocked_in_turn(400), Method.DYNAMIC),
    }
    sides = {"eager": functools.partial(_a_page, lambda: network(torch.from_numpy(page)))}
    for name, (attend, int8) in forms.items():
        model = Deployable(
            module=WithAttention(network, attend), inputs={"page": page}, outputs=["features"]
        )
        path = Path(f"{name}.pte")
        xnnpack.lower(model, path, {}, int8=int8)
        run = runner.executorch(path, threads.available(), ["features"])[0]
        sides[name] = functools.partial(_a_page, functools.partial(run, {"page": page}))
    rates = Rates(sides, options.rounds, "pages")
    for name in forms:
        yield rates.ratio(f"one layer as a .pte with {name}, against eager PyTorch", "eager", name)
