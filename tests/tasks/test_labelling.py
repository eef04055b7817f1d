"""Which photos to label next, and suspect labels that have been checked."""

import csv
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.tasks import configure_detector
from support.work import CHAIN, CLASSIFIER, PHOTOS, photo
from trainmake.stages.model.stage import Model
from trainmake.tasks import to_label
from trainmake.tasks.checked import Checked


def table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def clusters(count, each):
    """With this many features, the clusters are about equally tight."""
    noise = np.random.default_rng(0).normal(0, 0.02, (count * each, 64))
    return np.eye(count, 64).repeat(each, 0) + noise


def test_one_photo_of_each_unlabelled_kind_comes_before_a_second_of_any():
    features = clusters(5, 20)
    order = to_label.ranked(np.ones(100), features, features[:20])
    assert sorted(row // 20 for row in order[:4]) == [1, 2, 3, 4]


@pytest.mark.parametrize("doubtful", [1, 2, 3])
def test_a_doubtful_kind_comes_before_a_sure_one(doubtful):
    features, doubt = clusters(4, 20), np.where(np.arange(80) // 20 == doubtful, 0.9, 0.1)
    assert to_label.ranked(doubt, features, features[:20])[0] // 20 == doubtful


@given(st.integers(1, 30), st.integers(1, 12), st.booleans())
def test_every_photo_is_ranked_once(count, compared, are_alike):
    random = np.random.default_rng(count)
    features = random.random((count, 3)) * (not are_alike)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(to_label, "COMPARED", compared)
        assert sorted(to_label.ranked(random.random(count), features, features[:1])) == [
            *range(count)
        ]


@pytest.mark.parametrize("model", ["probe", "classifier"])
def test_a_model_lists_its_unlabelled_photos_and_a_new_kind_comes_first(work, model):
    work.photos(40).own_file("backbone.py")
    rows = [
        f"{path.relative_to('photos')},{path.parent.name}" for path in Path("photos").rglob("*.jpg")
    ]
    for number, time in enumerate(["day", "night", "sunset"] * 6):
        rows.append(
            f"{photo(Path(f'photos/new/{time}{number}.jpg'), 100 + number, time).relative_to('photos')},"
        )
    Path("photos/labels.csv").write_text("\n".join(["file,label", *sorted(rows)]))
    models = {"probe": CHAIN["models"]["probe"], "classifier": CLASSIFIER | {"width": 16}}
    work.configure(
        **CHAIN
        | {"datasets": {"photos": PHOTOS["photos"] | {"manifest": "labels.csv"}}, "models": models}
    )
    work.build(f"models/{model}")
    assert "to_label.csv" in work.graph().job(Model, model).required_files()
    items = work.lines("index/photos/items.jsonl")
    listed = [row["id"] for row in table(f"results/models/{model}/to_label.csv")]
    assert sorted(listed) == sorted(
        i["id"] for i in items if "label" not in i and i["split"] == "train"
    )
    assert any("sunset" in name for name in listed[:2])


def test_a_checked_suspect_stays_off_the_list_until_its_label_changes(chain):
    def suspects(**probe):
        chain.configure(**CHAIN | {"models": {"probe": CHAIN["models"]["probe"] | probe}})
        chain.build("models/probe")
        return [row["id"] for row in table("results/models/probe/suspects.csv")]

    first = suspects()[0]
    weights = chain.read("models/probe/model.safetensors")
    Path("checked.csv").write_bytes(
        b"\n".join(chain.read("models/probe/suspects.csv").splitlines()[:2])
    )
    assert first not in suspects(checked="checked.csv")
    assert chain.read("models/probe/model.safetensors") == weights
    assert first not in suspects(checked="checked.csv", penalties=[0.5])
    Path("checked.csv").write_text(f"{first},another label\n")
    assert first in suspects(checked="checked.csv")


def test_a_detector_keeps_its_weights_when_a_suspect_box_is_checked(exported):
    work = exported("detection")
    first, before = table("results/models/m/suspects.csv")[0], work.meta("m.onnx")["fingerprint"]
    Path("checked.csv").write_text(f"{first['id']},{first['problem']}\n")
    configure_detector(work, m={"checked": "checked.csv"}).build("models/m")
    assert first not in table("results/models/m/suspects.csv")
    assert work.build("m.onnx")["fingerprint"] == before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "windows-1252"])
@pytest.mark.parametrize(
    "text",
    ["id,label,score\n'=é 1.jpg,a,0.5\n", "id;label;score\r\n=é 1.jpg;a;0,5\r\n", "=é 1.jpg\n"],
)
def test_the_list_of_checked_photos_is_read_as_spreadsheets_save_it(tmp_path, text, encoding):
    (path := tmp_path / "checked.csv").write_bytes(text.encode(encoding))
    checked = Checked.read(path, ["=é 1.jpg", "2.jpg"])
    assert (checked.has("=é 1.jpg", "a"), checked.has("2.jpg", "a")) == (True, False)
