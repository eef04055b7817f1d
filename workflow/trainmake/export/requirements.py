"""Optional libraries that a format needs."""

import importlib.util

from trainmake.errors import UserError


def require_executorch() -> None:
    if importlib.util.find_spec("executorch") is None:
        raise UserError(
            "a .pte file needs ExecuTorch, which is not installed. Install it with `pip install executorch==1.5.1 torch==2.14.1` "
            "(the `pte` extra of trainmake)."
        )
