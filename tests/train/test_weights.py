import argparse
from pathlib import Path

import numpy as np
import pytest
import torch

from trainmake.errors import UserError
from trainmake.train import weights

STATE = torch.nn.Linear(2, 3).state_dict()


@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.", "module._orig_mod."])
@pytest.mark.parametrize("wrapper", [None, "m", "sd", "model_state_dict", "generator"])
def test_prefixes_wrappers_and_gpu_files_are_read(tmp_path, monkeypatch, prefix, wrapper):
    state = {prefix + name: value for name, value in STATE.items()}
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
    torch.save({wrapper: state, "step": 3} if wrapper else state, tmp_path / "w.pt")
    assert b"cuda:0" in (tmp_path / "w.pt").read_bytes()
    torch.testing.assert_close(weights.read(tmp_path / "w.pt")[0], dict(STATE))


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (
            lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"),
            "Git LFS pointer",
        ),
        (
            lambda path: torch.save(torch.nn.Linear(1, 1), path),
            r"needs code \(torch.nn.modules.linear.Linear\)",
        ),
        (lambda path: path.write_bytes(b"PK\x03\x04 cut short"), "damaged"),
        (lambda path: torch.save([1], path), "no state dict"),
        (
            lambda path: torch.save({"g": STATE, "d": STATE}, path),
            "several state dicts, under g, d",
        ),
        (
            lambda path: torch.save({"sd": STATE, "a": np.array([print])}, path),
            "needs code|damaged",
        ),
    ],
)
def test_what_is_not_weights_stops(tmp_path, write, message):
    write(tmp_path / "w.pt")
    with pytest.raises(UserError, match=message):
        weights.read(tmp_path / "w.pt")


def test_weights_that_do_not_fit_are_named():
    with pytest.raises(
        UserError,
        match=r"missing: bias; unused: other; wrong shape: weight is \(3, 2\), not \(3, 4\)",
    ):
        weights.load(
            torch.nn.Linear(4, 3), {"weight": STATE["weight"], "other": STATE["bias"]}, "w.pt"
        )


def test_a_scripts_scores_and_arguments_beside_the_weights_do_no_harm(tmp_path):
    beside = {
        "best": np.float32(0.5),
        "curve": np.ones(3),
        "args": argparse.Namespace(to=Path("a")),
    }
    torch.save({"state_dict": STATE, **beside}, tmp_path / "w.pt")
    state, extra = weights.read(tmp_path / "w.pt")
    assert (state.keys(), extra["best"]) == (STATE.keys(), 0.5)


def test_a_network_is_found_inside_a_larger_one_unless_two_fit():
    network, inside = torch.nn.Linear(2, 3), {f"model.{k}": v for k, v in STATE.items()}
    weights.load(network, inside | {"criterion.weight": torch.ones(3)}, "w.pt")
    torch.testing.assert_close(network.state_dict(), STATE)
    with pytest.raises(UserError, match=r"several networks that fit, under model\., ema\."):
        weights.load(network, inside | {f"ema.{k}": v for k, v in STATE.items()}, "w.pt")
