"""The second release itself, taken out of git, against the present code."""

import re
import shutil
from pathlib import Path

import pytest

from support.release import checked_out
from support.work import CLASSIFIER, PHOTOS, computed, photo, trained


@pytest.mark.long
def test_an_upgrade_corrects_labels_and_scores_and_retrains_only_what_was_wrong(work, tmp_path):
    def configure(val_fraction, **more):
        datasets = {
            n: PHOTOS["photos"] | {"path": n, "val_fraction": val_fraction}
            for n in ("photos", "loose")
        }
        models = {name: CLASSIFIER | {"data": name, "steps": 2} for name in datasets}
        return work.configure(edition=2, datasets=datasets, models=models | more)

    shutil.copytree(work.photos(40).folder / "photos", "loose")
    photo(Path("loose/unlabelled/1.jpg"), 99)
    Path("photos/notes.txt").write_text("a table, for all that its name tells")
    work.env["PYTHONPATH"] = str(checked_out("8acc04c", tmp_path / "second") / "workflow")
    configure(0.2).snakemake("results/models/photos/DONE")
    start = work.meta("models/photos")["summary"]["phases"][0]["run"]
    configure(0.5, warm=CLASSIFIER | {"steps": 2, "init_from": start}).snakemake()
    before = work.meta("models/warm")["summary"], work.read("photos.onnx")
    assert work.meta("index/loose")["summary"]["n_classes"] == 3

    del work.env["PYTHONPATH"]
    output = work.snakemake()
    assert (computed(output), set(re.findall(r"^training (\w+)", output, re.M))) == (0, {"loose"})
    assert work.meta("index/loose")["summary"]["n_classes"] == 2
    warm = work.meta("models/warm")["summary"]
    assert 0 < warm["n_val_learnt"] == before[0]["n_held_out"] - warm["n_held_out"]
    assert work.read("photos.onnx") == before[1]
    assert not trained(output := work.snakemake())
    assert "Nothing to be done" in output
