"""That the benchmarks compare like with like, and report it. No test judges a time."""

import json
import subprocess
import sys
from itertools import count

import pytest
import torch
import transformers

from support.networks import save_timm
from support.tasks import write_masks
from support.work import DETECTOR, POOLED, SEGMENTER, errors
from trainmake.bench import plain_loop, quality, splat, timing
from trainmake.bench.dense import DenseAutoencoder, DenseViewer
from trainmake.recipes.splat.network import Autoencoder, Viewer


def test_sides_alternate_and_the_warm_up_is_left_out(monkeypatch):
    monkeypatch.setattr(timing.time, "perf_counter", count().__next__)
    order, items = [], iter([99, 1, 6, 2, 8, 4, 5, 1])
    sides = {name: lambda name=name: order.append(name) or next(items) for name in "ab"}
    line = timing.Rates(sides, 3, "rows").ratio("a against b", "b", "a")
    assert "".join(order) == "abababab"
    assert (line.values, line.median, line.detail) == ([3, 2, 5], 3, "6 against 2 rows/s")


@torch.no_grad()
def test_the_dense_baselines_compute_the_same_pictures():
    ours, dense = Autoencoder(16, 70).eval(), DenseAutoencoder(16, 70).eval()
    dense.load_state_dict(ours.state_dict())
    images, codes = torch.rand(2, 3, 16, 16), torch.randn(2, 128)
    torch.testing.assert_close(dense(images)[0], ours(images)[0])
    torch.testing.assert_close(DenseViewer(dense)(codes), Viewer(ours)(codes))


@pytest.mark.long
def test_flops_are_counted_after_another_benchmark_has_loaded_a_backbone(tmp_path):
    config = transformers.Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=1)
    transformers.Dinov2Model(config).save_pretrained(tmp_path)
    # In a new process, since only the first use of a default device there goes wrong.
    code = (
        "import sys, transformers; transformers.AutoModel.from_pretrained(sys.argv[1]);"
        "from trainmake.bench.splat import flops_an_image; print(flops_an_image(96, 256))"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code, tmp_path])) == 569_769_984


@pytest.mark.long
def test_a_benchmark_writes_its_table_and_json_with_the_hardware(work, command, monkeypatch):
    tiny = splat.SMALL_SPLAT | {"image_size": 16, "packets": 9, "batch": 4}
    monkeypatch.setattr(splat, "example", lambda *names: tiny)
    monkeypatch.setattr(splat, "SMALL_SPLAT", tiny)
    monkeypatch.setattr(splat, "_DENSE_BATCH", 4)
    command("bench", "splat", "--rounds", 1, "--precision", "fp32")
    found = json.loads(work.read("bench/splat.json"))
    assert found["machine"]["precision"] == "fp32"
    assert found["machine"]["cpu"]
    assert [len(line["values"]) for line in found["lines"]] == [1, 1, 1, 1]
    assert all(line["what"] in work.read("bench/table.md").decode() for line in found["lines"])


@pytest.mark.long
def test_the_quality_benchmark_measures_both_starts_and_the_plain_vae_alike(
    work, command, monkeypatch
):
    tiny = splat.SMALL_SPLAT | {"image_size": 16, "packets": 9, "batch": 4, "steps": 3}
    work.photos().own_file("backbone.py")
    monkeypatch.setattr(quality, "_shipped", lambda: {"pca": tiny | {"init": "pca"}, "ppca": tiny})
    monkeypatch.setattr(quality, "_TIMINGS", 1)
    backbone = {"backbone": f"{work.results.parent.absolute()}/backbone.py:make"}
    monkeypatch.setattr(quality, "_FEATURES", POOLED | backbone)
    command("bench", "quality", "--images", "photos", "--precision", "fp32")
    measured = {line["what"] for line in json.loads(work.read("bench/quality.json"))["lines"]}
    for name in ("init pca", "init ppca", "a plain VAE"):
        figures = ("held-out PSNR", "distance of samples", "its decoder's ONNX")
        assert {f"{name}: {figure}" for figure in figures} <= measured
    assert len(list(work.results.glob("bench/samples-*.png"))) == 3


@pytest.mark.long
def test_the_detector_benchmark_scores_both_detectors_on_the_same_photos(
    work, command, monkeypatch
):
    save_timm("test_resnet", "tiny")
    tiny = DETECTOR | {"data": "photos", "network": str(work.folder / "tiny")}
    monkeypatch.setattr(plain_loop, "example", lambda *names: tiny)
    command("bench", "detector", "--precision", "fp32")
    found = {
        each["what"]: each["median"]
        for each in json.loads(work.read("bench/detector.json"))["lines"]
    }
    for name in ("trainmake", "torchvision's FCOS"):
        assert 0 < found[f"{name}: val box mAP"] < found[f"{name}: val box mAP50"]


@pytest.mark.long
def test_the_segmenter_benchmark_scores_both_segmenters_on_the_same_photos(
    work, command, monkeypatch
):
    save_timm("test_resnet", "tiny")
    write_masks(work.folder / "data", range(30))
    tiny = SEGMENTER | {"data": "photos", "network": str(work.folder / "tiny"), "steps": 40}
    monkeypatch.setattr(plain_loop, "example", lambda *names: tiny)
    command("bench", "segmenter", "--precision", "fp32", "--images", "data")
    scores = [each["median"] for each in json.loads(work.read("bench/segmenter.json"))["lines"]]
    assert len(scores) == 4  # ours and theirs, on val and on test
    assert (0.5 < scores[0] < 1, 0 < scores[1] < 1) == (True, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["splot"], "splat"),
        (["--python", "no-such-python"], "not a program"),
        (["--images", "nowhere"], "not a folder"),
    ],
)
def test_bad_arguments_stop_before_any_work(work, words, message):
    (error,) = errors(work.trainmake("bench", *words, ok=False))
    assert message in error
