import json
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from support.work import CHAIN, CLASSIFIER, PHOTOS, POOLED, SPLAT, errors, run_export
from trainmake.config.models import ExportSettings
from trainmake.errors import UserError
from trainmake.export.deployable import Deployable
from trainmake.export.formats.registry import FORMATS
from trainmake.export.gate import Gate
from trainmake.export.judging import Quality
from trainmake.export.loading import load

ROWS = {"x": np.random.default_rng(0).random((4, 6), np.float32)}


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def export(folder, kind, module, settings=None, **model):
    gate = Gate(
        name=f"m.{kind}",
        model=Deployable(module=module, inputs=ROWS, **{"outputs": ["y"]} | model),
        format=FORMATS[kind],
        settings=ExportSettings(**settings or {}),
        work=folder / "work",
        threads=1,
    )
    return gate.export(folder / f"m.{kind}", {"fingerprint": "abc"})


def test_an_onnx_carries_its_fingerprint_and_preprocessing(tmp_path):
    export(tmp_path, "onnx", torch.nn.Linear(6, 2), metadata={"preprocessing": {"kind": "arrays"}})
    properties = {entry.key: entry.value for entry in onnx.load(tmp_path / "m.onnx").metadata_props}
    assert (properties["fingerprint"], json.loads(properties["preprocessing"])) == (
        "abc",
        {"kind": "arrays"},
    )


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (
            lambda x: x + 2e-4,
            r"onnxruntime [\d.]+ on real inputs at batch 1 differs from PyTorch by 0.0002",
        ),
        (lambda x: x * float("nan"), "differs from PyTorch by nan"),
        (lambda x: x[:1], r"at batch 3 gives shape \(1, 6\)"),
        (lambda x: x.reshape(2, 6), "onnxruntime could not run it"),
    ],
)
def test_a_wrong_onnx_is_refused_and_leaves_no_file(tmp_path, written, message):
    with pytest.raises(UserError, match=message):
        export(tmp_path, "onnx", Function(lambda x: x * 1), lowered=lambda kind: Function(written))
    assert not list(tmp_path.iterdir())


def test_a_file_of_zeros_is_refused_however_small_the_true_outputs_are(tmp_path):
    tiny = Function(lambda x: x * 1e-6)
    export(tmp_path, "onnx", tiny)
    with pytest.raises(UserError, match=r"differs from PyTorch by \S+e-07"):
        export(tmp_path, "onnx", tiny, lowered=lambda kind: Function(lambda x: x * 0))


@pytest.mark.parametrize("kind", ["onnx", "int8.onnx", pytest.param("pte", marks=pytest.mark.slow)])
def test_each_of_several_outputs_has_its_name_and_is_checked(tmp_path, kind):
    both, names = Function(lambda x: (x + 1, x[:, :2] * 3)), ["z", "a"]
    about = {"recipe": "own", "preprocessing": {"kind": "arrays"}}
    summary = export(tmp_path, kind, both, outputs=names, metadata=about, opencv=True)
    assert summary["metadata"]["output_shapes"] == {"z": [6], "a": [2]}
    found = load(tmp_path / f"m.{kind}", 1).run(ROWS)
    assert list(found) == names
    np.testing.assert_allclose(found["a"], ROWS["x"][:, :2] * 3, rtol=1e-6)
    wrong = Function(lambda x: (x + 1, x[:, 2:4] * 3))
    with pytest.raises(UserError, match=r"differs from PyTorch by \S+ in a,|in int8 its cosine"):
        export(tmp_path, kind, both, outputs=names, lowered=lambda kind: wrong)


@pytest.mark.parametrize(
    ("function", "found"), [(lambda x: (x, x), "Tensor, Tensor"), (lambda x: {"y": x}, "dict")]
)
def test_outputs_that_have_no_names_get_a_clear_error(tmp_path, function, found):
    with pytest.raises(
        UserError, match=rf"returns \({found}\), and must return one tensor for each"
    ):
        export(tmp_path, "onnx", Function(function))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (
            "pte",
            {"lowered": lambda kind: Function(torch.relu)},
            r"executorch 1\.\S+ on real inputs at batch 1",
        ),
        (
            "pte",
            {"lowered": lambda kind: Function(lambda x: x if x.sum() > 0 else -x)},
            "could not be lowered",
        ),
        ("pte", {"settings": {"max_memory_mb": 1e-6}}, r"export\.max_memory_mb is 1e-06"),
        (
            "int8.pte",
            {
                "lowered": lambda kind: Function(lambda x: x / 100),
                "quality": lambda: Quality(
                    name="spread",
                    inputs=ROWS,
                    score=lambda found: found["y"].std(0).mean(),
                    max_loss=0.01,
                ),
            },
            "in int8 its spread goes from",
        ),
    ],
)
def test_a_wrong_or_wasteful_pte_is_refused_and_leaves_no_file(tmp_path, kind, options, message):
    with pytest.raises(UserError, match=message):
        export(tmp_path, kind, torch.nn.Linear(6, 6), **options)
    assert not list(tmp_path.iterdir())


EVERY_RECIPE = {
    "datasets": PHOTOS
    | {"wifi": {"kind": "dloc", "demo_items": 24}, "screens": {"kind": "frames", "demo_items": 12}},
    "features": {"pooled": POOLED},
    "models": {
        "splat": SPLAT | {"packets": 64},
        **CHAIN["models"],
        "classifier": CLASSIFIER,
        "locator": {"recipe": "dloc", "data": "wifi", "width": 2, "steps": 2},
        "map_student": {"recipe": "distill", "teacher": "locator", "width": 2, "steps": 2},
        "frames": {"recipe": "frames", "data": "screens", "width": 4, "blocks": 1, "steps": 5},
    },
}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.slow if name == "splat" else pytest.mark.long)
        for name in EVERY_RECIPE["models"]
    ],
)
def test_each_recipe_gives_one_answer_as_onnx_and_as_pte(work, name):
    # A splat that has seen few photos gives other photos codes that are too large for int8.
    work.photos(300 if name == "splat" else 60).configure(**EVERY_RECIPE).own_file("backbone.py")
    summary = work.build(f"{name}.onnx", f"{name}.pte")["summary"]
    inputs = {
        key: np.random.default_rng(0).random((2, *shape), np.float32)
        for key, shape in summary["metadata"]["input_shapes"].items()
    }
    found, wanted = (run_export(f"{name}.{kind}", **inputs) for kind in ("pte", "onnx"))
    np.testing.assert_allclose(found, wanted, atol=2e-4, rtol=2e-4)
    (parity,) = summary["parity"].values()
    assert (
        min(
            summary["planned_arena_mb"],
            summary["delegated_share"],
            parity["peak_memory_mb"],
            parity["latency_ms"],
        )
        > 0
    )
    if name in ("splat", "student"):
        quality = work.build(f"{name}.int8.pte")["summary"]["quality"]
        assert quality["int8"] >= quality["fp32"] - 0.01
    if name == "splat":
        assert 0 < abs(quality["changes"]["psnr"]) < 0.5
    # After two steps a map's peak is anywhere, so these files are held to their outputs instead.
    Path("config.local.yaml").write_text(f"models: {{{name}: {{export: {{int8_max_loss: 9}}}}}}")
    (parity,) = work.build(f"{name}.int8.onnx")["summary"]["parity"].values()
    assert parity["cosine"] > 0.99


@pytest.mark.slow
def test_without_executorch_onnx_works_and_a_pte_says_what_to_install(work, tmp_path):
    # A None in sys.modules is how Python marks a module as absent.
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nsys.modules.update(executorch=None, torchao=None)\n"
    )
    work.env["PYTHONPATH"] = str(tmp_path)
    work.run([sys.executable, "-c", "import executorch"], ok=False)
    work.photos().splat().build("models/splat/chunks/12")
    work.snakemake()
    assert (work.results / "splat.onnx").exists()
    (message,) = errors(work.snakemake("results/splat.pte", ok=False))
    assert "pip install executorch" in message
