import numpy as np
import onnx
import pytest
import torch

from support.work import ROOT, run_export, unavailable
from trainmake.recipes.base import to_unit
from trainmake.recipes.splat.blocked import render_blocked
from trainmake.recipes.splat.loss import floater, kl_by_dimension
from trainmake.recipes.splat.network import Autoencoder, Halving, Viewer
from trainmake.recipes.splat.prior import fit_prior
from trainmake.recipes.splat.render import anchor_logits, render, render_dense, unpack
from trainmake.train import weights


@pytest.fixture
def golden(shared):
    model = Autoencoder(40, 30).eval()
    model.load_state_dict(torch.load(shared / "golden/splat/model2.pt")["sd"])
    return model, {
        name: torch.from_numpy(values)
        for name, values in np.load(shared / "golden/splat/values.npz").items()
    }


def close(found, wanted, tolerance=1e-5):
    torch.testing.assert_close(found, wanted, atol=tolerance, rtol=0)


def test_the_network_gives_the_golden_values(golden):
    model, values = golden
    close(Viewer(model)(values["z"]), values["image"])
    close(anchor_logits(30), model.ren.anchor_logit)
    mu, logvar = model.enc(to_unit(values["pixels"]))
    close(
        (mu, logvar, kl_by_dimension(mu, logvar).sum()),
        (values["mu"], values["logvar"], values["kl"]),
    )


@pytest.mark.parametrize("renderer", [render_dense, render, render_blocked])
def test_each_renderer_gives_the_golden_values_and_gradients(golden, renderer):
    model, values = golden
    packets = unpack(values["raw"].requires_grad_(), model.ren.anchor_logit)
    rendered = renderer(packets, model.ren.line)
    mse = (rendered - to_unit(values["pixels"])).square().mean()
    (mse + 0.02 * floater(packets)).backward()
    close((rendered, mse, floater(packets)), (values["rendered"], values["mse"], values["floater"]))
    close(values["raw"].grad, values["raw_grad"], 1e-7)


def test_the_hand_written_gradient_matches_the_definition_over_several_blocks():
    torch.manual_seed(0)
    raw, target = torch.randn(9, 250, 11).double().mul(2).requires_grad_(), torch.rand(9, 3, 90, 90)
    line = torch.linspace(0, 1, 90).double()
    dense, blocked = (
        torch.autograd.grad((each(unpack(raw, anchor_logits(250)), line) * target).sum(), raw)
        for each in (render_dense, render_blocked)
    )
    close(blocked, dense, 1e-4)


@pytest.mark.parametrize("side", [5, 6, 7, 8])
def test_the_matmul_for_small_bf16_maps_is_the_convolution(side):
    layer, values = Halving(6, 4), torch.randn(3, 6, side, side).bfloat16()
    with torch.autocast("cpu"):
        found = layer(values)
    torch.testing.assert_close(found.float(), layer(values.float()), atol=0.02, rtol=0.01)


@torch.no_grad()
def test_fitting_the_prior_centres_the_codes_and_keeps_the_reconstructions():
    torch.manual_seed(0)
    model, images = Autoencoder(16, 9).eval(), torch.rand(300, 3, 16, 16)
    model.enc.fc_lv.bias.fill_(-20)
    before = model(images)[0]
    fit_prior(model, images.split(64))
    after, _, mu, _ = model(images)
    close(after, before)
    close((mu.mean(0), mu.T.cov(correction=0)), (torch.zeros(128), torch.eye(128)), 0.02)


@torch.no_grad()
def test_a_narrowed_prior_keeps_the_reconstructions_and_widens_the_codes_along_the_weak_axes():
    torch.manual_seed(0)
    model, images = Autoencoder(16, 9).eval(), torch.rand(300, 3, 16, 16)
    model.enc.fc_lv.bias.fill_(-20)
    before = model(images)[0]
    fit_prior(model, images.split(64), axes=20)
    after, _, mu, _ = model(images)
    close(after, before)
    spread = torch.linalg.eigvalsh(mu.T.cov(correction=0)).sqrt()
    close(spread[[0, 20, 127]], 1 / torch.tensor([1.15, 1.15 / 2, 0.15]), 0.1)


def test_given_weights_export_to_three_runtimes_and_come_back_unchanged(work, shared, golden):
    if not (python := ROOT / ".venv-opencv4/bin/python").exists():
        unavailable("no environment with OpenCV 4; `make test` makes one")
    given = shared / "golden/splat/model2.pt"
    summary = work.configure(
        models={
            "old": {
                "recipe": "splat",
                "weights": str(given),
                "export": {"opencv_python": str(python)},
            }
        }
    ).build("old.onnx")["summary"]
    assert [runtime.partition(".")[0] for runtime in summary["parity"]] == [
        "onnxruntime 1",
        "opencv 5",
        "opencv 4",
    ]
    assert summary["batches_checked"] == [1, 3, 64]
    assert max(parity["max_difference"] for parity in summary["parity"].values()) <= 1e-4
    found = run_export("old.onnx", z_latent=golden[1]["z"].numpy())
    close(torch.from_numpy(found), golden[1]["image"])
    graph = onnx.load(work.results / "old.onnx")
    assert graph.opset_import[0].version == 17
    assert not {node.op_type for node in graph.graph.node} & {"Einsum", "ConstantOfShape", "Gather"}
    assert [
        side.dim_param or side.dim_value
        for side in graph.graph.output[0].type.tensor_type.shape.dim
    ] == ["batch", 3, 40, 40]
    close(
        torch.load(work.results / "models/old/model2.pt"),
        {key: torch.load(given)[key] for key in ("sd", "image_size", "num_packets")},
        0,
    )


def test_a_collapsed_run_warns(work):
    warnings = (
        work.photos()
        .splat(init="random", beta=10, lr=1e-5)
        .build("models/splat")["summary"]["warnings"]
    )
    assert [warning[:16] for warning in warnings] == ["it does not beat", "it has collapsed"]


def test_each_filter_can_have_its_own_rate_and_zero_freezes_it(work):
    def filters(steps):
        work.splat(steps=steps, filter_lr_scale=[2, 0]).build("models/splat")
        state = weights.read(work.results / "models/splat/last.safetensors")[0]
        return state["enc.conv.0.weight"], state["enc.conv.3.weight"]

    work.photos()
    assert list(map(torch.equal, filters(1), filters(3))) == [False, True]
