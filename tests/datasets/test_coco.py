import json
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.datasets import Indexed
from support.work import SPLAT, photo
from trainmake.errors import UserError

WANTED = [(3, "train", [1, 7]), (10, "train", []), (20, "val", [7])]


def content():
    categories = [{"id": 7, "name": "dog"}, {"id": 1, "name": "cat"}]

    def split(ids, pairs):
        images = [{"id": id_, "file_name": f"sub/{id_}.jpg"} for id_ in ids]
        return {
            "images": images,
            "categories": [dict(c) for c in categories],
            "annotations": [{"image_id": i, "category_id": c} for i, c in pairs],
        }

    return {
        "train2017": split([10, 3], [(3, 7), (3, 1), (3, 7)]),
        "val2017": split([20], [(20, 7)]),
    }


def write(work, splits, annotations="annotations/instances_{}.json", images="{}", encoding="utf-8"):
    shutil.rmtree("coco", ignore_errors=True)
    for name, original in content().items():
        for image in original["images"]:
            photo(Path("coco", images.format(name), image["file_name"]), image["id"])
        (path := Path("coco", annotations.format(name))).parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(splits[name]), encoding)
    work.configure(
        datasets={"coco": {"kind": "coco", "path": "coco", "max_skipped": 0.9, "test_fraction": 0}}
    )


def rows(work):
    work.build("images/coco/squash8")
    return [
        (row["id"], row["split"], row["label"])
        for row in work.lines("images/coco/squash8/rows.jsonl")
    ]


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"encoding": "utf-8-sig"},
        {"images": "images/{}"},
        {"annotations": "{}/_annotations.coco.json"},
        {"annotations": "{}/labels.json", "images": "{}/data"},
        {"images": "images"},
    ],
)
def test_each_layout_gives_the_same_rows_in_id_order(work, layout):
    write(work, content(), **layout)
    assert rows(work) == WANTED


def test_ids_as_strings_and_backslashes_are_read(work):
    splits = content()
    for image in splits["train2017"]["images"]:
        image |= {"id": str(image["id"]), "file_name": image["file_name"].replace("/", "\\")}
    splits["val2017"]["annotations"][0]["category_id"] = "7"
    write(work, splits)
    assert rows(work) == WANTED


def test_files_that_number_their_categories_differently_are_joined_by_name(work):
    splits = content()
    splits["val2017"]["categories"] = [{"id": 1, "name": "dog"}]
    splits["val2017"]["annotations"][0]["category_id"] = 1
    write(work, splits)
    assert [row[2] for row in rows(work)] == [["cat", "dog"], [], ["dog"]]


def test_a_missing_image_is_skipped_and_one_in_both_splits_warns(work, capfd):
    write(work, content())
    Path("coco/train2017/sub/3.jpg").unlink()
    shutil.copy("coco/train2017/sub/10.jpg", "coco/val2017/sub/20.jpg")
    assert rows(work) == WANTED[1:]
    (skipped,) = work.lines("images/coco/squash8/skipped.jsonl")
    assert (skipped["id"], skipped["reason"].split(": ")[1]) == (3, "coco/train2017/sub/3.jpg")
    said = capfd.readouterr().err
    assert "1 images are in both splits" in said
    assert "unusable: train2017/sub/3.jpg (missing" in said


def test_the_report_lists_each_skipped_file_though_their_ids_are_alike(work, command):
    splits = content()
    splits["val2017"]["images"].append({"id": 3, "file_name": "sub/3.jpg"})
    write(work, splits)
    for name in ("train2017", "val2017"):
        Path(f"coco/{name}/sub/3.jpg").write_text(f"no photo of {name}")
    datasets = {"coco": {"kind": "coco", "path": "coco", "max_skipped": 0.9, "test_fraction": 0}}
    work.configure(datasets=datasets, models={"m": SPLAT | {"data": "coco"}})
    work.build("images/coco/crop16")
    command("report")
    page = work.read("report.html").decode()
    assert "2 skipped" in page
    assert re.findall(r"<td>(\w+)/sub/3.jpg<td>", page) == ["train2017", "val2017"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s["train2017"]["images"][0].update(id=3), "repeated ids under `images`: 3"),
        (
            lambda s: s["train2017"]["annotations"][0].update(category_id=4),
            "unknown category_id: 4",
        ),
        (
            lambda s: s["val2017"]["categories"][1].update(name="fox"),
            "categories differ: .1, 'cat'",
        ),
        (lambda s: s["val2017"]["images"][0].update(neg_category_ids=[]), "in LVIS's format"),
        (
            lambda s: s["val2017"]["images"][0].update(file_name="x.jpg"),
            "instances_val2017.json is there, such as coco/x.jpg",
        ),
        (lambda s: s.update(val2017=s["val2017"]["annotations"]), "a list of results"),
    ],
)
def test_what_is_ambiguous_stops(work, change, message):
    change(splits := content())
    write(work, splits)
    with pytest.raises(UserError, match=message):
        rows(work)


@settings(max_examples=80)
@given(st.data())
def test_damaged_annotations_give_an_error_or_rows_that_the_file_supports(work, data):
    splits = content()
    holder, key = splits, data.draw(st.sampled_from(list(splits)))
    while isinstance(holder[key], dict | list) and data.draw(st.integers(0, 5)):
        holder = holder[key]
        key = data.draw(
            st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder)))
        )
    holder[key] = data.draw(
        st.sampled_from([None, True, 1, 3, 1.5, "", "x", "..", "\0", [], {}, [[]]])
    )
    write(work, splits)
    try:
        found = rows(work)
    except UserError:
        return
    for id_, split, label in found:
        file = splits[f"{split}2017"]
        ids = {a["category_id"] for a in file["annotations"] if a["image_id"] == id_}
        assert set(label) in (ids, {str(c["name"]) for c in file["categories"] if c["id"] in ids})


def test_a_missing_image_is_not_replaced_by_its_namesake(work):
    splits = content()
    splits["train2017"]["images"] += [
        {"id": 4, "file_name": "4.jpg"},
        {"id": 5, "file_name": "camera/4.jpg"},
    ]
    write(work, splits)
    photo(Path("coco/train2017/4.jpg"))
    assert [row[0] for row in rows(work)] == [3, 4, 10, 20]


def test_a_panoptic_file_gives_its_segments_categories(work):
    for split in (splits := content()).values():
        split["annotations"] = [
            {"image_id": each["image_id"], "segments_info": [{"category_id": each["category_id"]}]}
            for each in split["annotations"]
        ]
    write(work, splits, "annotations/panoptic_{}.json")
    assert rows(work) == WANTED


@pytest.mark.parametrize(
    ("file", "folder", "settings"),
    [
        ("annotations/instances_default.json", "images/default", {}),
        ("labels.json", "data", {}),
        ("_annotations.coco.json", ".", {}),
        ("export/mine.json", "pictures", {"annotations": "export/mine.json", "images": "pictures"}),
        ("mine.json", "deep/inside", {"annotations": "mine.json"}),
    ],
)
def test_one_file_is_split_by_the_fractions(work, file, folder, settings):
    images = [
        {"id": n, "file_name": photo(Path("data", folder, f"{n}.jpg"), n).name} for n in range(20)
    ]
    (path := Path("data", file)).parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content()["val2017"] | {"images": images, "annotations": []}))
    found = Indexed(work, kind="coco", val_fraction=0.3, test_fraction=0.3, **settings)
    assert (sum(found.counts), min(found.counts) > 0) == (20, True)
    assert all(item["sha256"] for item in found.items)


def test_roboflows_parent_category_is_dropped_and_its_test_folder_is_taken(work):
    for name in ("train", "valid", "test"):
        split = content()["val2017"]
        photo(Path("data", name, "sub/20.jpg"), len(name) + ord(name[0]))
        split["categories"] = [{"id": 0, "name": "pets", "supercategory": "none"}] + [
            each | {"supercategory": "pets"} for each in split["categories"]
        ]
        Path("data", name, "_annotations.coco.json").write_text(json.dumps(split))
    found = Indexed(work, "coco")
    assert (found.classes, found.counts) == (["cat", "dog"], (1, 1, 1))
