import re
import shutil
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from support.work import CLASSIFIER, PHOTOS, SPLAT, photo
from trainmake.tables.index import Contents
from trainmake.targets import changes


def test_a_tag_outlives_new_data_and_gc_and_diff_scores_both(work, command):
    def build(**settings):
        work.configure(datasets=PHOTOS, models={"c": CLASSIFIER | {"steps": 20} | settings})
        work.build("c.onnx")

    work.photos()
    build()
    assert "Kept c.onnx in results/tags/v1.0" in command("tag", "v1.0")
    assert "c: unchanged" in command("diff", "v1.0")
    shipped, before = work.read("c.onnx"), work.lines("index/photos/items.jsonl")
    for number in range(100, 112):
        photo(Path(f"photos/{'dusk' if number % 2 else 'day'}/{number}.jpg"), number)
    assert "12 added, new class dusk" in command("status")
    build(lr=0.02)
    command("gc", "--yes")
    assert work.read("tags/v1.0/c.onnx") == shipped != work.read("c.onnx")
    command("verify", "results/tags/v1.0/c.onnx")

    moved = next(item["id"] for item in before if item["split"] == "train" and "day" in item["id"])
    Path("photos", moved).rename("photos/night/moved.jpg")
    Path("photos/night/0001.jpg").unlink()
    build(lr=0.02)
    command("tag", "v2")
    said = command("diff", "v1.0", "v2")
    assert "settings: lr went from 0.01 to 0.02\n" in said
    assert "data: 12 added, 1 removed, 1 relabelled, new class dusk\n" in said
    val = [item for item in work.lines("index/photos/items.jsonl") if item["split"] != "train"]
    known = [item for item in val if item["label"] != "dusk"]
    assert (
        f"On {len(known)} held-out photos that neither trained on, leaving out {len(val) - len(known)}"
        in said
    )
    rows = [line.split(",") for line in work.read("models/c/predictions.csv").decode().splitlines()]
    right = np.mean([row[2] == row[3] for row in rows[1:] if row[2] != "dusk"])
    assert re.search(rf"results/tags/v2/c.onnx .* {len(known)} +{right:.3f} ", said)
    assert "results/tags/v1.0/c.onnx" in said

    assert [line.split()[0] for line in command("tag").splitlines() if line] == [
        "tag",
        "v1.0",
        "v2",
    ]
    command("tag", "v1.0", "--remove")
    assert "Removed 0" not in command("gc", "--yes")


def test_diff_scores_any_recipe_on_the_items_that_both_held_out(splats, command):
    command("tag", "first")
    first = splats.meta("models/splat")["summary"]
    splats.photos(40).splat(image_size=8).build("splat.onnx")
    said = command("diff", "first")
    assert "image_size went from 16 to 8" in said
    assert f"On {first['n_held_out']} held-out items" in said
    assert re.search(rf"tags/first/splat.onnx .* {first['val_psnr']:.4g}\n", said)
    assert re.search(r"results/splat.onnx .*B +\d", said)


def test_a_tag_keeps_the_lineage_that_was_published_with_it(splats, command):
    Path("photos/notes.txt").touch()  # another index, from which the same model follows
    splats.build("splat.onnx")
    command("tag", "v1")
    splats.photos(30).build("splat.onnx")
    command("gc", "--yes")
    command("verify", "results/tags/v1/splat.onnx")


def test_what_cannot_be_tagged_is_refused(work, command):
    work.photos().splat()
    assert "no export to tag" in command("tag", "v1", ok=False)
    assert "no tag 'v1'" in command("diff", "v1", ok=False)
    for name in ("../up", "now", ".hidden"):
        assert "cannot name a tag" in command("tag", name, ok=False)


def test_a_stale_export_is_tagged_with_a_warning_and_a_tag_is_never_replaced(splats, command):
    photo(Path("photos/new.jpg"), 99)
    assert "is taken as it is, though it is stale" in command("tag", "v1")
    assert "the tag v1 exists" in command("tag", "v1", ok=False)


@given(
    st.lists(st.sampled_from(["same", "added", "removed", "relabelled", "renamed"]), max_size=20)
)
def test_each_change_of_data_is_counted_once(fates):
    old, new = [], []
    for number, fate in enumerate(fates):
        item = {"id": str(number), "sha256": f"{number}", "split": "train", "label": "a"}
        change = {"relabelled": {"label": "b", "id": "b"}, "renamed": {"id": "other"}}
        old += [item] * (fate != "added")
        new += [item | change.get(fate, {})] * (fate != "removed")
    layout = {"classes": [{"id": name, "name": name} for name in "ab"]}
    said = changes.described(Contents(old, layout), Contents(new, layout))
    counts = {what: int(count) for count, what in re.findall(r"(\d+) (\w+)", said)}
    assert counts == {fate: fates.count(fate) for fate in fates if fate != "same"}


def test_diff_passes_over_a_format_that_was_not_made_again(splats, command):
    splats.build("splat.encoder.onnx")
    command("tag", "v1")
    splats.splat(lr=0.003).build("splat.onnx")
    said = command("diff", "v1")
    assert "splat.encoder.onnx is taken as it is, though it is stale" in said
    assert re.search(r"settings: lr went from \S+ to 0.003\n", said)


def test_diff_names_another_start_and_precision(splats, command):
    command("tag", "v1")
    shutil.copy("results/models/splat/model2.pt", "start.pt")
    models = {"splat": SPLAT | {"init_from": "start.pt"}}
    splats.configure(precision="bf16", datasets=PHOTOS, models=models).build("splat.onnx")
    assert "settings: its init_from changed, precision went from fp32 to bf16" in command(
        "diff", "v1"
    )
