"""The report's explorer, which runs a decoder's exported weights in the page."""

import base64
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from trainmake.recipes.splat.settings import ConstantQ
from trainmake.tables.rows import Array

_CODES = 200
_HTML = Markup("""
<div class="explorer" data-model="{name}">
  <canvas width="768" height="768" aria-label="A picture that the decoder draws"></canvas>
  <div>
    <h4>Explore the decoder</h4>
    <p class="quiet">The exported weights, running in this page.</p>
    <p><button data-do="draw">New samples</button> <button data-do="glide">Glide</button></p>
    <p><label>A <input type="range" min="0" max="1" step="0.005" value="0" aria-label="Between the two samples"> B</label></p>
    <p><label><input type="checkbox"> Outline the packets</label></p>
  </div>
  <script type="application/json">{decoder}</script>
</div>
""")


def _constant_q(file: Any) -> dict[str, Any] | None:
    if "ren.constant_q" not in file.keys():  # noqa: SIM118 (it is no dict)
        return None
    # The `permute` band mode needs torch's random generator, so the page cannot assign the bands.
    from trainmake.recipes.splat.shapes import ConstantQShapes

    settings = ConstantQ.model_validate_json(file.get_tensor("ren.constant_q").tobytes())
    shapes = ConstantQShapes(settings, len(file.get_tensor("ren.anchor_logit")))
    return settings.model_dump() | {
        "lowest": shapes.lowest,
        "band_width": shapes.band_width,
        "gists": shapes.gists,
        "bands": shapes.band.tolist(),
    }


def _packed(values: Array) -> str:
    return base64.b64encode(values.astype("<f4").tobytes()).decode()


def _sampled_codes(file: Any) -> str | None:
    """Return some codes from the model's sampler, whose own weights would add 3 MB to the page."""
    if "sampler.means" not in file.keys():  # noqa: SIM118
        return None
    limits, means, roots = (file.get_tensor(f"sampler.{n}") for n in ("limits", "means", "roots"))
    noise = np.random.default_rng(0).standard_normal((_CODES, 1 + means.shape[1]))
    chosen = np.searchsorted(limits, noise[:, 0]) - 1
    return _packed(means[chosen] + np.einsum("ni,nij->nj", noise[:, 1:], roots[chosen]))


def explorer(name: str, folder: Path) -> tuple[Markup, Markup]:
    """Return the model's HTML for the report, and the script that all explorers share."""
    with safetensors.safe_open(folder / "model.safetensors", "np") as file:

        def packed(name: str) -> str:
            return _packed(file.get_tensor(name))

        decoder = {
            "size": file.get_tensor("ren.GX").shape[-1],
            "anchors": packed("ren.anchor_logit"),
            "constantQ": _constant_q(file),
            "codes": _sampled_codes(file),
            "layers": [
                {part: packed(f"dec.net.{layer}.{part}") for part in ("weight", "bias")}
                for layer in (0, 2, 4)
            ],
        }
    script = Path(__file__).with_name("explorer.js").read_text()
    return _HTML.format(name=name, decoder=htmlsafe_json_dumps(decoder)), Markup(script)
