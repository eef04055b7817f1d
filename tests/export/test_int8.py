"""The choice of an int8 method, on networks that are built to defeat the earlier ones."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from trainmake.config.models import ExportSettings
from trainmake.errors import UserError
from trainmake.export import judging
from trainmake.export.deployable import Deployable
from trainmake.export.formats.registry import FORMATS
from trainmake.export.gate import Gate
from trainmake.export.int8.levels import factored
from trainmake.export.int8.methods import Method, most_harmful
from trainmake.export.loading import load
from trainmake.recipes.finetuning.network import Headed, convolutions
from trainmake.tasks.classification.task import Classification

TRAIN, VAL = np.random.default_rng(0).random((2, 32, 32, 4, 4), np.float32)


def network(lopsided=()):
    """Five convolutions. After each of the `lopsided`, one channel is so large that it takes int8's range."""
    torch.manual_seed(0)
    widths = (32, 64, 192, 192, 192, 192)
    layers = [nn.Conv2d(*widths[n : n + 2], 1, bias=False).requires_grad_(False) for n in range(5)]
    for layer in layers:
        nn.init.kaiming_normal_(layer.weight)
    for number in lopsided:
        layers[number].weight[0] = 300 * layers[number].weight[0].abs()
        layers[number + 1].weight[:, 0] = 0
    return nn.Sequential(*(each for layer in layers for each in (layer, nn.ReLU())))[:-1]


def export(folder, module, kind="int8.onnx", train=TRAIN, val=VAL, quality=None, **settings):
    model = Deployable(
        module=module,
        inputs={"x": val},
        outputs=["y"],
        metadata={"recipe": "own", "preprocessing": {"kind": "arrays"}},
        calibration=None if train is None else lambda: {"x": train},
        quality=lambda: quality,
    )
    limits, path = ExportSettings(**settings), folder / f"m.{kind}"
    gate = Gate(
        name=path.name,
        model=model,
        format=FORMATS[kind],
        settings=limits,
        work=folder / "w",
        threads=1,
    )
    summary = gate.export(path, {})
    fp32 = 4 * sum(each.numel() for each in module.parameters())
    assert path.stat().st_size < 0.4 * fp32
    return summary


def test_a_network_that_suits_int8_takes_the_first_method(tmp_path):
    summary = export(tmp_path, network())
    assert (summary["int8_method"], summary["int8_passed_over"]) == ("calibrated", {})


def test_a_rare_large_value_is_clipped_and_costs_the_others_no_precision(tmp_path):
    (train := TRAIN.copy())[0, 0, 0, 0] = 300
    (module := network())[0].weight[:, 0] = 0
    assert export(tmp_path, module, train=train)["int8_method"] == "clipped"


@pytest.mark.parametrize("kind", ["int8.onnx", pytest.param("int8.pte", marks=pytest.mark.long)])
def test_only_the_layers_around_a_sensitive_activation_are_left_in_float(tmp_path, kind):
    summary = export(tmp_path, module := network(lopsided=[0]), kind)
    assert summary["int8_method"] == "mixed"
    assert "on training rows" in summary["int8_passed_over"]["calibrated"]
    found = load(tmp_path / f"m.{kind}", 1).run({"x": VAL})
    assert judging.likeness({"y": module(torch.from_numpy(VAL)).numpy()}, found) > 0.99
    if kind == "int8.onnx":
        nodes = onnx.load(tmp_path / "m.int8.onnx").graph.node
        rounded = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
        in_int8 = [node.input[1] in rounded for node in nodes if node.op_type == "Conv"]
        assert in_int8 == [False, False, True, True, True]


def test_where_every_activation_is_sensitive_only_the_weights_are_int8(tmp_path):
    summary = export(tmp_path, network(lopsided=range(4)))
    assert summary["int8_method"] == "weights"
    assert list(summary["int8_passed_over"]) == ["calibrated", "clipped", "mixed"]
    assert summary["quality"]["int8"] > 0.999


def test_a_looser_limit_keeps_the_first_method(tmp_path):
    assert export(tmp_path, network(range(4)), int8_max_loss=2)["int8_method"] == "calibrated"


def test_held_out_rows_may_refuse_a_method_but_do_not_choose_among_the_others(tmp_path):
    summary = export(tmp_path, network(), val=VAL * 3 - 1)
    assert (summary["int8_method"], *summary["int8_passed_over"]) == ("weights", "calibrated")
    assert "training" not in summary["int8_passed_over"]["calibrated"]


def test_without_calibration_the_convolutions_shrink_too(tmp_path):
    assert export(tmp_path, network(), train=None)["int8_method"] == "dynamic"


def test_a_file_that_no_method_brings_within_the_limit_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"cosine goes from 1 to .*int8_max_loss is 0"):
        export(tmp_path, network(), train=None, int8_max_loss=0)
    assert not list(tmp_path.iterdir())


def test_a_refusal_names_the_likeness_where_chance_could_explain_the_loss():
    quality = Classification({"classes": ["a", "b"], "activation": "softmax"}).quality(
        np.zeros(9, int), {}, None
    )
    wanted = np.tile([2.0, -2.0], (9, 1))
    (found := wanted.copy())[0] *= -1
    _, reason = judging.int8(quality, {"logits": wanted}, {"logits": found}, None)
    assert "cosine similarity of 0.7778" in reason
    assert "int8_max_loss" not in reason
    assert (
        "not finite"
        in judging.int8(quality, {"logits": wanted}, {"logits": found * np.nan}, None)[1]
    )


def test_the_most_harmful_activations_are_the_fewest_that_matter():
    assert most_harmful({"a": 1e-4, "b": 0.5, "c": 0.01, "d": 0, "e": 0}) == ["b", "c"]
    assert most_harmful(dict.fromkeys("ab", 1e-5)) == []
    assert len(most_harmful(dict.fromkeys("abcd", 1))) == 2


def test_stored_weights_keep_small_rows_and_small_columns():
    weight = np.random.default_rng(0).normal(size=(8, 8, 3)).astype(np.float32)
    weight[1] *= 1e-4
    weight[:, 2] *= 1e-4
    weight[3] = weight[:, 4] = 0
    levels, rows, columns = factored(weight)
    errors = np.abs(levels * rows * columns - weight)
    assert max(errors[1].max(), errors[:, 2].max()) < 2e-6
    assert errors.max() < 0.02


def test_a_loss_that_may_be_chance_is_excused_only_for_the_last_method(tmp_path):
    exact = (module := network())(torch.from_numpy(VAL)).numpy()
    quality = judging.Quality(
        name="nearness",
        inputs={"x": VAL},
        score=lambda outputs: -float(np.abs(outputs["y"] - exact).mean()),
        max_loss=1e-6,
        chance=lambda before, after: 0.5,
    )
    summary = export(tmp_path, module, quality=quality)
    assert (summary["int8_method"], *summary["int8_passed_over"]) == ("weights", "calibrated")
    assert summary["quality"]["chance"] == 0.5


@pytest.mark.slow
def test_quantising_a_network_with_a_norm_before_its_head_traces_no_training_patterns(monkeypatch):
    from trainmake.export.int8.pt2e import quantised

    module, rows = Headed(convolutions(2), 16, 3).eval(), torch.rand(4, 3, 16, 16)
    program = torch.export.export(module, (rows[:1],))
    monkeypatch.delattr(torch.export, "export")
    in_int8 = quantised(program, Method.CALIBRATED, lambda: {"x": rows.numpy()})
    with torch.no_grad():
        torch.testing.assert_close(in_int8(rows[:1]), module(rows[:1]), atol=0.02, rtol=0)
