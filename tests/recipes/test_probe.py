import json
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.sparse import csr_array

from support.work import CHAIN, PHOTOS, POOLED, STORE, computed, photo, trained
from trainmake.errors import UserError
from trainmake.recipes.probe import selection
from trainmake.recipes.probe.settings import ProbeSettings
from trainmake.tables.rows import Table
from trainmake.targets.registry import with_targets
from trainmake.tasks.classification.scores import Classes

FEATURES = POOLED | {"batch": 4}
STUDENT = {
    "recipe": "distill",
    "teacher": "probe",
    "image_size": 16,
    "width": 4,
    "steps": 40,
    "batch": 8,
}


def chain(work, features=None, probe=None, student=None, teacher=None):
    work.own_file("backbone.py")
    models = {
        "probe": {"recipe": "probe", "features": "pooled"} | (probe or {}),
        "student": STUDENT | (student or {}),
    }
    return work.configure(
        datasets=PHOTOS,
        features={"pooled": FEATURES | (features or {})},
        models=models,
        teachers={"probe": teacher},
    )


def test_shards_change_no_byte(work):
    names = (
        "features/pooled/train/pooled.npy",
        "features/pooled/train/img_ids.json",
        "teachers/probe/train/outputs.npy",
    )
    chain(work.photos(200)).build("teachers/probe/train")
    whole = list(map(work.read, names))
    shutil.rmtree(work.results)
    chain(work, {"shards": 3}, teacher={"shards": 3}).build("teachers/probe/train")
    assert list(map(work.read, names)) == whole


def test_a_corrupt_image_shifts_no_label_or_teacher_row(work):
    work.photos(40)
    for number in range(4):
        Path(f"photos/day/0000{number}.jpg").write_text(f"corrupt {number}")
    photo(Path("photos/loose.jpg"), 99, "night")
    summary = chain(work, student={"steps": 120}).build("models/student")["summary"]
    assert [row["val_accuracy"] for row in summary["comparison"][:2]] == [1, 1]
    listed = []
    for split in ("train", "val"):
        ids = json.loads(work.read(f"features/pooled/{split}/img_ids.json"))
        listed += [line["id"] for line in work.lines(f"features/pooled/{split}/skipped.jsonl")]
        assert not set(ids) & set(listed)
        assert len(work.array(f"features/pooled/{split}/pooled.npy")) == len(ids)
        assert [row["id"] for row in work.lines(f"teachers/probe/{split}/rows.jsonl")] == ids
        assert work.array(f"teachers/probe/{split}/outputs.npy").argmax(1).tolist() == [
            int(not id_.startswith("day")) for id_ in ids
        ]
    assert sorted(listed) == [f"day/0000{number}.jpg" for number in range(4)]
    assert work.meta("teachers/probe/val")["summary"]["classes"] == ["day", "night"]


def test_features_are_rebuilt_for_their_own_settings_and_weights_only(work, capfd):
    def save_weights(seed):
        torch.manual_seed(seed)
        torch.save(
            {"embed.weight": torch.randn(12, 3, 8, 8), "embed.bias": torch.zeros(12)}, "w.pt"
        )

    def rebuilt(*changes):
        capfd.readouterr()
        chain(work, *changes).build("models/student")
        said = capfd.readouterr().err
        return computed(
            "\n".join(line for line in said.splitlines() if line.startswith("features"))
        ), trained(said)

    work.photos()
    save_weights(seed=1)
    for change in ({}, {"resolution": 24}, {"batch": 3}, {"weights": "w.pt"}):
        assert rebuilt(change)[0] == 24
    save_weights(seed=2)
    assert rebuilt({"weights": "w.pt"}) == (24, True)
    assert rebuilt({}, {"top_k": 3}) == rebuilt({}, {}, {"alpha": 0.5}) == (0, True)
    assert rebuilt({}) == (0, False)


def test_top_k_keeps_each_classs_useful_channels():
    random = np.random.default_rng(0)
    target = (random.random((200, 2)) < 0.4).astype(np.float32)
    features = random.normal(5, 1, (200, 10))
    features[:, [7, 2]] += 4 * target
    weights, biases = selection.fit(features, csr_array(target > 0), [0.01], 1, multilabel=True)
    assert [np.flatnonzero(row).tolist() for row in weights[0]] == [[7], [2]]
    assert ((features @ weights[0].T + biases[0] > 0) == target).mean() > 0.95


def test_photos_without_class_folders_stop(work):
    for number in range(9):
        photo(Path(f"photos/{number}.jpg"), number)
    with pytest.raises(UserError, match="at least two classes"):
        chain(work).build("models/probe")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["dinov2", "dinov2_with_registers", "dinov3_vit", "vit"])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 4e-3), ("bf16", 0.1)])
def test_each_backbone_family_pools_only_its_patch_tokens(work, kind, precision, tolerance):
    import transformers

    extra = {"dinov2_with_registers": 4, "dinov3_vit": 2}.get(kind, 0)
    sizes = {
        "hidden_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "patch_size": 8,
        "image_size": 32,
        "initializer_range": 0.2,
    }
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(
            kind, **sizes, **({"num_register_tokens": extra} if extra else {})
        )
    )
    model.eval().save_pretrained("model")
    Path("config.local.yaml").write_text(f"precision: {precision}")
    meta = chain(work.photos(6), {"backbone": "model", "resolution": 44, "pool": "max"}).build(
        "features/pooled/train"
    )
    assert meta["summary"]["grid"] == [5, 5]
    image = Image.open(
        Path("photos", json.loads(work.read("features/pooled/train/img_ids.json"))[0])
    ).resize((44, 44), Image.Resampling.BICUBIC)
    pixels = (
        torch.tensor((np.asarray(image) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225))
        .permute(2, 0, 1)[None]
        .float()
    )
    tokens = model(
        pixels, **({"interpolate_pos_encoding": True} if kind == "vit" else {})
    ).last_hidden_state[0, 1 + extra :]
    wanted = torch.nn.functional.layer_norm(tokens, [32]).amax(0).detach()
    np.testing.assert_allclose(
        work.array("features/pooled/train/pooled.npy")[0], wanted, atol=tolerance
    )


def test_one_unreadable_image_in_a_small_split_does_not_stop_the_features(work):
    for seed, name in enumerate(
        [*(f"train/{('day', 'night')[n % 2]}/{n}.jpg" for n in range(9)), "val/day/a.jpg"]
    ):
        photo(Path("photos", name), seed)
    Path("photos/val/day/b.jpg").touch()
    summary = chain(work).build("features/pooled/val")["summary"]
    assert (summary["n_images"], summary["n_unreadable"]) == (1, 1)


def test_a_probe_needs_no_gpu_when_the_config_names_one(work):
    chain(work.photos()).build("models/probe")
    shutil.rmtree(STORE.entry(work.meta("models/probe")["fingerprint"]).folder)
    Path("config.local.yaml").write_text("device: cuda:99")
    assert work.build("models/probe")["run"]["device"] == "cpu"


def test_an_export_follows_the_datasets_background(work):
    chain(work.photos(), student={"steps": 1}).build("student.onnx")
    Path("config.local.yaml").write_text("datasets: {photos: {background: black}}")
    assert (
        work.build("student.onnx")["summary"]["metadata"]["preprocessing"]["background"] == "black"
    )


def test_a_probe_and_its_student_are_scored_on_the_test_split(work):
    datasets = {"photos": CHAIN["datasets"]["photos"] | {"test_fraction": 0.2}}
    work.photos(40).configure(**CHAIN | {"datasets": datasets}).own_file("backbone.py")
    work.build("models/student")
    rows = work.lines("teachers/probe/test/rows.jsonl")
    guesses = work.array("teachers/probe/test/outputs.npy").argmax(1)
    right = [("day", "night")[n] == row["label"] for n, row in zip(guesses, rows, strict=True)]
    probe, student = (work.meta(f"models/{name}")["summary"] for name in ("probe", "student"))
    assert (probe["test_accuracy"], student["n_test"]) == (np.mean(right), len(rows))


@pytest.mark.parametrize("multilabel", [False, True])
def test_labels_take_no_room_for_each_class_of_each_row(multilabel):
    layout = {"classes": [{"id": n} for n in range(5000)], "multilabel": multilabel}
    table = Table([{"label": [n % 5000] if multilabel else n % 5000} for n in range(20_000)], {})
    tracemalloc.start()
    label = with_targets(table, layout).take([5001])["label"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (label.argmax() if multilabel else label[0], peak < 20_000 * 5000 / 10) == (1, True)


def test_with_rare_labels_other_folds_move_the_penalty_one_step_at_most():
    chance = np.random.default_rng(0)
    present = chance.random((120, 12)) < 0.05
    features = present @ chance.normal(0, 0.5, (12, 64)) + chance.normal(size=(120, 64))
    fitted = features, csr_array(present), [None] * 120, Classes(list("abcdefghijkl"), True)
    settings = ProbeSettings(recipe="probe", features="pooled")
    tried = [selection.cross_validate(*fitted, settings, seed) for seed in range(4)]
    chosen = [max(scores, key=scores.get) for scores in tried]
    assert max(chosen) <= 10 * min(chosen)
