import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from support.work import errors, run_export
from trainmake.errors import UserError
from trainmake.recipes.pixtral import network

pytestmark = pytest.mark.slow
MODEL = {
    "recipe": "pixtral",
    "weights": "checkpoint",
    "height": 56,
    "width": 112,
    "query_block": 12,
}
PIXELS = np.random.default_rng(1).standard_normal((1, 3, 56, 112), np.float32)


def checkpoint(work, settings=None, **options):
    """Returns get_image_features of PIXELS, from the very model that was saved."""
    from support.checkpoints import lightonocr

    work.configure(models={"m": MODEL | (settings or {})})
    with torch.no_grad():
        features = lightonocr("checkpoint", **options).model.get_image_features(
            torch.from_numpy(PIXELS), torch.tensor([[56, 112]])
        )
    return features.pooler_output[0][None].numpy()


def rename(change):
    path = "checkpoint/model.safetensors"
    state = {
        change(name): value.clone() for name, value in safetensors.torch.load_file(path).items()
    }
    safetensors.torch.save_file({name: value for name, value in state.items() if name}, path)


def named(prefix, tower, projector, name):
    name = name.removeprefix("model.").replace("vision_tower", tower)
    return prefix + name.replace("multi_modal_projector", projector)


def assert_runs(work, wanted):
    for name in ("m.onnx", "m.pte"):
        work.build(name)
        np.testing.assert_allclose(run_export(name, pixel_values=PIXELS), wanted, atol=1e-4, rtol=0)


@pytest.mark.long
def test_a_bundles_test_input_is_a_page(work, command):
    checkpoint(work)
    work.build("m.onnx")
    command("bundle", "results/m.onnx", "out")
    assert Path("out/test/input-0.bin").stat().st_size == PIXELS.nbytes


@pytest.mark.long
def test_each_naming_of_the_keys_gives_transformers_answer(work):
    wanted = checkpoint(work)
    shutil.copytree("checkpoint", "original")
    for prefix in ("", "model."):
        for tower, projector in (
            ("vision_tower", "multi_modal_projector"),
            ("vision_encoder", "vision_projection"),
        ):
            shutil.copytree("original", "checkpoint", dirs_exist_ok=True)
            rename(partial(named, prefix, tower, projector))
            assert_runs(work, wanted)
    summary = work.meta("m.pte")["summary"]
    assert 0.8 < summary["delegated_share"] < 1
    assert work.build("m.int8.pte")["summary"]["quality"]["int8"] > 0.99


@pytest.mark.long
def test_bf16_shards_of_the_other_model_type_export_with_blocked_attention(work):
    assert_runs(
        work,
        checkpoint(
            work,
            kind="lighton_ocr",
            dtype=torch.bfloat16,
            max_shard_size="100KB",
        ),
    )
    assert len(list(Path("checkpoint").glob("*.safetensors"))) > 1
    # An operator outside the delegate would put the attention's scores into the planned arena.
    assert set(work.meta("m.pte")["summary"]["undelegated_operators"]) == {"aten_mean_dim"}


def test_a_network_without_its_rotary_positions_is_refused(work, monkeypatch):
    checkpoint(work)
    angles = network.rotary_angles
    monkeypatch.setattr(network, "rotary_angles", lambda *grid: 0 * angles(*grid))
    with pytest.raises(UserError, match="differs from transformers' get_image_features"):
        work.build("m.pte")
    assert not list(work.results.glob("m.*"))


def test_a_missing_tensor_and_a_bad_size_are_named(work):
    checkpoint(work, {"height": 60})
    with pytest.raises(
        UserError,
        match=r"models\.m\.height is 60, and must be a multiple of 28 up to 1540, such as 56",
    ):
        work.build("m.pte")
    checkpoint(work)
    rename(lambda name: "" if "ln_pre" in name else name)
    with pytest.raises(UserError, match=r"missing: vision_tower\.ln_pre\.weight\.$"):
        work.build("m.pte")


def test_a_renamed_tensor_fails_the_run_and_leaves_no_file(work):
    checkpoint(work)
    rename(lambda name: name.replace("linear_2", "linear_3"))
    (message,) = errors(work.snakemake("results/m.pte", ok=False))
    assert (
        "missing: multi_modal_projector.linear_2.weight; unused: multi_modal_projector.linear_3.weight"
        in message
    )
    assert not list(work.results.glob("m.*"))
