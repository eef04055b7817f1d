import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import torch

from trainmake.errors import UserError
from trainmake.recipes.dloc import fast
from trainmake.recipes.dloc.network import DLocNet
from trainmake.recipes.dloc.recipe import read_parts
from trainmake.tasks.localisation.task import Localisation

LAYOUTS = ("{part}/best_net_{part}.pth", "best_net_{part}.pth", "baseline_{part}_best.pth")


def configure(work, golden, **model):
    dataset = {
        "kind": "dloc",
        "path": str(golden),
        "train": ["samples_v5.mat"],
        "val": ["samples_v73.mat"],
    }
    return work.configure(
        datasets={"maps": dataset},
        models={"m": {"recipe": "dloc", "data": "maps", **model}},
        teachers={"m": {"batch": 2}},
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "parts", [("encoder", "decoder"), ("encoder", "decoder", "offset_decoder")], ids=len
)
def test_teacher_outputs_are_golden_from_both_versions_and_each_layout(work, shared, layout, parts):
    golden, values = shared / "golden/dloc", np.load(shared / "golden/dloc/values.npz")
    for part in parts:
        (path := Path("weights", layout.format(part=part))).parent.mkdir(
            parents=True, exist_ok=True
        )
        shutil.copyfile(golden / "weights" / LAYOUTS[0].format(part=part), path)
    configure(work, golden, weights="weights").build(
        "teachers/m/train/outputs.pt", "teachers/m/val/outputs.pt"
    )
    for split in ("train", "val"):
        np.testing.assert_allclose(
            work.array(f"teachers/m/{split}/outputs.npy"),
            values["location"],
            atol=1e-5,
            rtol=0,
        )
        torch.testing.assert_close(
            torch.load(f"results/teachers/m/{split}/outputs.pt"),
            torch.from_numpy(values["location"]),
            atol=1e-5,
            rtol=0,
        )
    assert work.meta("models/m")["summary"]["val_median_error_m"] == pytest.approx(
        np.median(values["error_m"]), abs=1e-5
    )


def test_the_offset_decoder_and_the_errors_are_golden(shared):
    golden, network = shared / "golden/dloc", DLocNet(4, 8).train()
    values, labels = (
        np.load(golden / "values.npz"),
        scipy.io.loadmat(golden / "samples_v5.mat")["labels_gaussian_2d"],
    )
    network.load_state_dict(read_parts(golden / "weights", "best"))
    location, offset_free = network(torch.from_numpy(values["features"]))
    np.testing.assert_allclose(offset_free.detach(), values["offset_free"], atol=1e-5, rtol=0)
    np.testing.assert_allclose(
        Localisation({"metres_per_pixel": 0.1}).errors(location.detach().numpy(), labels),
        values["error_m"],
        atol=1e-5,
    )


def test_a_wrong_epoch_lists_the_files_that_are_there(work, shared):
    with pytest.raises(
        UserError, match=r"has none of encoder/12_net_encoder\.pth.*decoder/best_net_decoder\.pth"
    ):
        configure(
            work, shared / "golden/dloc", weights=str(shared / "golden/dloc/weights"), epoch=12
        ).build("models/m")


def test_the_fast_path_for_large_maps_gives_the_plain_networks_outputs(work, shared):
    maps, network = (
        np.random.default_rng(0).random((2, 4, 101, 105), np.float32) ** 20,
        DLocNet(4, 8).eval(),
    )
    for name in ("samples_v5.mat", "samples_v73.mat"):
        scipy.io.savemat(name, {"features_w_offset": maps, "labels_gaussian_2d": maps[:, 0]})
    configure(work, ".", weights=str(shared / "golden/dloc/weights")).build("teachers/m/val")
    network.load_state_dict(read_parts(shared / "golden/dloc/weights", "best"))
    np.testing.assert_allclose(
        work.array("teachers/m/val/outputs.npy"),
        network(torch.from_numpy(maps)).detach(),
        atol=1e-5,
        rtol=0,
    )


@pytest.mark.parametrize("sides", [(5, 9), (13, 17), (21, 33)])
@torch.inference_mode()
def test_the_fast_order_of_sums_is_as_near_to_float64_as_the_golden_tolerance(sides):
    torch.manual_seed(0)
    network, maps = DLocNet(4, 32, offset_decoder=False).eval(), torch.rand(2, 4, *sides)
    network.decoder.model[-2].bias.zero_()  # where the sigmoid is steepest
    found = fast.locate(network, maps, fp32=True)
    torch.testing.assert_close(found.double(), network.double()(maps.double()), atol=1e-5, rtol=0)


def test_predict_counts_from_the_origin_and_says_so(work, shared, command):
    configure(work, golden := shared / "golden/dloc", width=2, steps=1, batch=2)

    def first_line():
        work.build("m.onnx")
        line = command("predict", "results/m.onnx", golden / "samples_v73.mat").splitlines()[0]
        _, x, y, frame = line.split("\t")
        return float(x.split()[1]), float(y.split()[1]), frame

    x, y, frame = first_line()
    model = work.meta("models/m")
    assert frame == "from the map's first cell"
    Path("config.local.yaml").write_text("datasets: {maps: {origin: [-9, -4]}}")
    assert first_line() == (pytest.approx(x - 9), pytest.approx(y - 4), "from the dataset's origin")
    assert work.meta("models/m") == model
