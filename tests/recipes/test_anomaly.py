import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers
import yaml

import trainmake
from support.networks import save_timm
from support.reading import LOCAL, start
from support.tasks import configure_anomaly, part
from support.work import computed
from trainmake.errors import UserError
from trainmake.export.int8 import levels
from trainmake.recipes.anomaly.memory import Clusters, Memory
from trainmake.recipes.backbones.patches import PatchEmbedding, PatchTrunk


def table(name):
    return list(csv.DictReader(Path("results/models/m", name).open(encoding="utf-8-sig")))


def weights():
    return Path("results/models/m/model.safetensors").read_bytes()


def test_the_memory_keeps_a_rare_patch_and_forgets_it_with_its_fold():
    generator = torch.Generator().manual_seed(0)
    points = torch.nn.functional.normalize(1 + 0.05 * torch.randn(2000, 16, generator=generator))
    points[777] = -points[777]
    clusters, rare = Clusters.of(points, 8, generator), points[777].view(1, 1, 1, 16)
    assert Memory(clusters.centres())(rare)[0] < 0.01
    assert Memory(clusters.centres(torch.arange(2000) != 777))(rare)[0] > 3


@pytest.mark.parametrize("shape", [(24, 16, 3, 3), (24, 16)])
def test_a_rounded_weight_is_stored_without_loss_even_with_a_norm_folded_in(shape):
    random = np.random.default_rng(0)
    weight = levels.rounded(random.standard_normal(shape, np.float32))
    stored = weight.T if len(shape) == 2 else weight * random.normal(size=(24, 1, 1, 1))
    whole, rows, columns = levels.factored(stored)
    np.testing.assert_allclose(whole * rows * columns, stored, atol=1e-5)


@torch.no_grad()
def test_a_transformer_gives_a_grid_of_patches_in_the_photos_shape(tmp_path):
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 1, "image_size": 28}
    transformers.Dinov2Model(transformers.Dinov2Config(**sizes)).save_pretrained(tmp_path)
    trunk = PatchTrunk.load(tmp_path, (48, 96), 1)
    patches = PatchEmbedding(trunk)(*trunk(torch.rand(2, 3, 96, 48)))
    assert patches.shape == (2, 7, 3, 8)
    torch.testing.assert_close(patches.norm(dim=3), torch.ones(2, 7, 3), atol=1e-3, rtol=0)


@pytest.mark.slow
def test_one_file_scores_maps_and_decides_as_the_model_does(exported, as_json):
    work = exported("anomaly")
    model, file = work.meta("models/m")["summary"], work.meta("m.int8.onnx")["summary"]
    assert model["test_auroc"] == model["rivals"][0]["test_auroc"] == 1
    assert model["test_pixel_auroc"] > 0.8
    assert file["metadata"]["output_shapes"] == {"score": [], "heatmap": [10, 12], "decision": []}
    rows, loaded = table("decisions.csv"), trainmake.load("results/m.int8.onnx")
    assert sum(row["is"] == "defective" for row in rows) == 20  # those of the training split too
    answers = loaded([f"data/{row['id']}" for row in rows])
    assert [each.score for each in answers] == pytest.approx(
        [float(row["score"]) for row in rows], rel=0.05
    )
    assert [each.rejected for each in answers] == [row["decision"] == "fail" for row in rows]

    part("new/ok/1.jpg", 903)
    part("new/stained/2.jpg", 902, "stain")
    predicted = as_json("predict", "results/m.int8.onnx", "new")[1]
    assert [each["rejected"] for each in predicted["results"]] == [False, True]
    assert sorted(Path(each).name for each in predicted["written"]) == [
        "m.int8-2.jpg",
        "m.int8.onnx.csv",
    ]
    (found,) = as_json("evaluate", "results/m.onnx", "--data", "new")[1]["files"]
    assert [found["scores"][key] for key in ("auroc", "caught", "false_alarms")] == [1, 1, 0]


@pytest.mark.slow
def test_defects_teach_nothing_and_a_new_photo_costs_one_row(exported, capfd):
    work = exported("anomaly")
    before = weights()
    shutil.rmtree("data/chip")
    part("data/stain/new.jpg", 900, "stain")
    capfd.readouterr()
    work.build("models/m")
    assert computed("".join(capfd.readouterr())) == 1
    assert weights() == before


@pytest.mark.slow
def test_a_defect_among_the_good_photos_is_the_first_suspect_until_it_is_checked(exported, command):
    work = exported("anomaly")
    trained = next(
        i["id"]
        for i in work.lines("index/parts/items.jsonl")
        if (i["split"], i["label"]) == ("train", "good")
    )
    Path("data", trained).unlink()
    for seed in range(900, 950):
        part(f"data/{trained}", seed, "stain")
        work.build("index/parts")
        if any(
            (i["id"], i["split"]) == (trained, "train")
            for i in work.lines("index/parts/items.jsonl")
        ):
            break
    work.build("m.int8.onnx")
    assert table("suspects.csv")[0]["id"] == trained
    command("report")
    page = work.read("report.html").decode()
    assert all(
        words in page for words in ("look least good", "defects caught", "pixel AUROC", trained)
    )
    shutil.copy("results/models/m/suspects.csv", "checked.csv")
    assert (
        configure_anomaly(work, checked="checked.csv").build("models/m")["summary"]["n_suspects"]
        == 0
    )


@pytest.mark.slow
def test_recall_and_costs_move_only_the_threshold_and_diff_says_so(exported, command, as_json):
    work = exported("anomaly")
    command("tag", "first")
    states = []
    for goal in ({"recall": 0.3}, {"costs": {"missed": 20}}):
        summary = configure_anomaly(work, decide=goal).build("models/m")["summary"]
        states.append(safetensors.numpy.load(weights()))
    assert summary["val_caught"] == 1
    assert [k for k in states[0] if (states[0][k] != states[1][k]).any()] == [
        "head.memory.threshold"
    ]
    work.build("m.onnx", "m.int8.onnx")
    change = as_json("diff", "first")[1]["models"]["m"]
    assert (
        change["verdict"],
        "decide.false_alarms went from 0.05 to None" in change["settings"],
    ) == (
        "no measurable change",
        True,
    )


@pytest.mark.slow
def test_five_good_photos_give_a_file_that_says_what_it_can_promise(work, command):
    save_timm("test_resnet", "tiny")
    for seed in range(5):
        part(f"data/{seed}.jpg", seed)
    configure_anomaly(
        work, {"val_fraction": 0.1, "test_fraction": "auto"}, image_size=None, export=["int8.onnx"]
    )
    said = work.snakemake()
    assert "can promise only that at most 20% of new ones are flagged" in said
    summary = work.meta("models/m")["summary"]
    assert (summary["metric"], summary["n_test"], "baseline" in summary) == (
        "val_false_alarms",
        1,
        False,
    )
    assert work.meta("m.int8.onnx")["summary"]["metadata"]["preprocessing"]["size"] == [352, 288]
    assert "false_alarms" in command("status")
    command("bundle", "results/m.int8.onnx", "out")
    assert "what it catches is not known" in Path("out/README.md").read_text()


@pytest.mark.slow
def test_where_only_test_has_defects_its_score_leads_and_ranks_nothing(work, command, as_json):
    save_timm("test_resnet", "tiny")
    for seed in range(28):
        part(
            f"data/{'train/good' if seed < 20 else 'test/good' if seed < 24 else 'test/bad'}/{seed}.jpg",
            seed,
            "stain" * (seed >= 24),
        )
    configure_anomaly(work, {"test_fraction": "auto"}, grid={"memory": [64, 128]}, export=["onnx"])
    work.snakemake()
    status = as_json("status")[1]
    assert {each["metric"] for each in status["models"].values()} == {"test_auroc"}
    assert "test AUROC" in work.read("report.html").decode()
    assert all(
        work.meta(f"models/{name}")["summary"]["metric"] == "val_auroc" for name in status["models"]
    )


def test_a_test_split_of_defects_alone_gets_good_photos_that_are_not_learnt(work):
    save_timm("test_resnet", "tiny")
    for seed in range(28):
        part(f"data/{'train/good' if seed < 24 else 'test/bad'}/{seed}.jpg", seed, seed >= 24)
    summary = configure_anomaly(work).build("models/m")["summary"]
    assert (summary["test_auroc"], summary["n_test"]) == (1, 4 + 2)
    assert summary["n_train"] + summary["n_held_out"] + summary["n_test"] == 28


def test_the_demo_has_good_washers_and_defects_with_masks(work):
    start("anomaly")
    summary = work.build("index/photos")["summary"]
    items = work.lines("index/photos/items.jsonl")
    assert (summary["warnings"], summary["no_inspector"], summary["n_items"]) == ([], None, 200)
    assert {(item["label"] == "good", "mask" in item) for item in items} == {
        (True, False),
        (False, True),
    }


def test_an_unknown_normal_class_stops_before_any_feature_is_computed(work):
    save_timm("test_resnet", "tiny")
    for seed in range(12):
        part(f"data/{['fine', 'bent'][seed % 2]}/{seed}.jpg", seed)
    with pytest.raises(UserError, match=r"no class 'fien'\. Did you mean 'fine'"):
        configure_anomaly(work, normal="fien").build("patches/m")


def test_use_writes_the_good_class_and_the_size_and_asks_where_it_cannot_tell(work, command):
    for seed in range(12):
        part(f"first/{['OK', 'bent'][seed % 2]}/{seed}.jpg", seed)
        part(f"second/{['a', 'b'][seed % 2]}/{seed}.jpg", seed)
    start("anomaly")
    command("use", "first")
    assert yaml.safe_load(LOCAL.read_text())["models"] == {
        "anomaly": {"image_size": [352, 288], "normal": "OK"}
    }
    assert "`normal: a`" in command("use", "second", ok=False)
    assert "models" not in yaml.safe_load(LOCAL.read_text())


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "dataset", "least"),
    [
        ("bottles", {}, 0.99),
        ("cracks", {"splits": {"test": [f"kos{n:02d}" for n in range(2, 26, 2)]}}, 0.8),
    ],
)
def test_real_defects_are_found_from_good_photos_alone(work, shared, name, dataset, least):
    """On these twelve cracks ResNet-18 has 0.83, the default network 0.91, and the pixels 0.59."""
    parts = {"kind": "images", "path": str(shared / "data" / name), **dataset}
    export = {"formats": ["int8.onnx"], "input": "photo", "max_size_mb": 5}
    model = {
        "recipe": "anomaly",
        "data": "parts",
        "network": "timm/resnet18.a1_in1k",
    }
    work.configure(datasets={"parts": parts}, models={"m": model | {"export": export}})
    scores = work.build("m.int8.onnx")["summary"]["scores"]
    assert scores["test_auroc"] >= least
    assert (
        scores["test_false_alarms_interval"][0] <= 0.05 <= scores["test_false_alarms_interval"][1]
    )
