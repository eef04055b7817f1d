import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from support.networks import save_transformers
from support.work import PHOTOS, POOLED, computed, photo
from trainmake.cache import passes
from trainmake.cache.reading import open_table
from trainmake.pipeline.worker import Worker
from trainmake.stages.features.stage import Features
from trainmake.tables.index import SPLITS


def configure(work):
    work.own_file("backbone.py")
    models = {"probe": {"recipe": "probe", "features": "pooled"}}
    return work.configure(
        datasets=PHOTOS,
        features={"pooled": POOLED | {"pool": "mean"}},
        models=models,
        teachers={"probe": {"views": 2}},
    )


def rows_computed(work, capfd, stem):
    capfd.readouterr()
    work.build(*(f"{stem}/{split}" for split in SPLITS))
    said = capfd.readouterr().err.splitlines()
    return computed("\n".join(line for line in said if line.startswith(stem)))


def assert_as_a_fresh_cache(work, capfd, stem):
    def arrays():
        described = (json.loads(work.read(f"{stem}/{split}/arrays.json")) for split in SPLITS)
        return {
            (split, name): work.array(f"{stem}/{split}/{name}.npy").tobytes()
            for split, names in zip(SPLITS, described, strict=True)
            for name in names["arrays"]
        }

    borrowed = arrays()
    shutil.rmtree(work.results)
    assert rows_computed(work, capfd, stem) == work.meta("index/photos")["summary"]["n_items"]
    assert arrays() == borrowed != {}


def test_a_new_photo_costs_one_row_of_features_and_a_move_none(work, capfd):
    stem = "features/pooled"
    assert rows_computed(configure(work.photos(40)), capfd, stem) == 40
    for number in range(3):
        photo(Path(f"photos/day/000{number}a.jpg"), 100 + number)
    assert rows_computed(work, capfd, stem) == 3
    Path("photos/day/0000.jpg").rename("photos/night/9999.jpg")
    assert rows_computed(work, capfd, stem) == 0
    assert_as_a_fresh_cache(work, capfd, stem)


def test_an_unlabelled_photo_costs_one_row_of_a_teachers_outputs(work, capfd):
    stem = "teachers/probe"
    work.photos(40)
    rows = [
        f"{path.relative_to('photos')},{path.parent.name}"
        for path in sorted(Path("photos").glob("*/*"))
    ]
    (manifest := Path("photos/labels.csv")).write_text("\n".join(["file,label", *rows]))
    config = configure(work).graph().config.model_dump(exclude_unset=True)
    config["datasets"] = {"photos": PHOTOS["photos"] | {"manifest": "labels.csv"}}
    assert rows_computed(work.configure(**config), capfd, stem) == 40
    photo(Path("photos/0.jpg"), 100)
    manifest.write_text("\n".join(["file,label", "0.jpg,", *rows]))
    assert rows_computed(work, capfd, stem) == 1
    assert_as_a_fresh_cache(work, capfd, stem)


@pytest.mark.parametrize(("device", "sizes"), [("cpu", [1, 1, 1]), ("cuda", [8])])
def test_every_pass_on_one_device_has_one_size(device, sizes):
    seen = []

    def doubled(rows):
        seen.append(len(rows))
        return [2 * row for row in rows]

    assert passes.independently(doubled, [1, 2, 3], 8, device) == [2, 4, 6]
    assert seen == sizes


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_in_padded_passes_a_rows_bytes_depend_on_neither_its_neighbours_nor_the_threads(
    work, precision
):
    def pooled(threads):
        shutil.rmtree(work.results, ignore_errors=True)
        work.build("index/photos", stage().inputs["backbone"].target)
        stage().run(Worker.of(work.graph().plan, threads))
        table = open_table(Worker.of(work.graph().plan, 1).result(stage()))
        return {
            r["id"]: row.tobytes()
            for r, row in zip(table.records, table.column("pooled"), strict=True)
        }

    def stage():
        return work.graph().job(Features, "f", "train")

    save_transformers("dinov2")
    features = {"f": {"data": "photos", "backbone": "./model", "resolution": 40, "batch": 4}}
    work.photos(30).configure(precision=precision, datasets=PHOTOS, features=features)
    before = pooled(1)
    Path("photos", min(before)).unlink()
    assert pooled(3) == {id_: row for id_, row in before.items() if id_ != min(before)}


def test_a_pass_in_which_a_rows_place_matters_is_found_out():
    rows = list(np.eye(3))
    assert passes.ignores_places(lambda some: np.stack(some) * 2, rows)
    assert not passes.ignores_places(lambda some: np.stack(some) * [[1], [1], [1 + 1e-9]], rows)
