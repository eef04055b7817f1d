import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.work import photo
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
    work.configure(datasets={"coco": {"kind": "coco", "path": "coco", "max_skipped": 0.9}})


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


def test_a_missing_image_is_skipped_and_one_in_both_splits_warns(work, capfd):
    write(work, content())
    Path("coco/train2017/sub/3.jpg").unlink()
    shutil.copy("coco/train2017/sub/10.jpg", "coco/val2017/sub/20.jpg")
    assert rows(work) == WANTED[1:]
    assert [line["id"] for line in work.lines("images/coco/squash8/skipped.jsonl")] == [3]
    assert "1 images are in both splits" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s["train2017"]["images"][0].update(id=3), "repeated ids under `images`: 3"),
        (
            lambda s: s["train2017"]["annotations"][0].update(category_id=4),
            "unknown category_id: 4",
        ),
        (lambda s: s["val2017"]["categories"].pop(), "categories differ: .1, 'cat'"),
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
        assert set(label) == {
            a["category_id"] for a in splits[f"{split}2017"]["annotations"] if a["image_id"] == id_
        }


def test_a_missing_image_is_not_replaced_by_its_namesake(work):
    splits = content()
    splits["train2017"]["images"] += [
        {"id": 4, "file_name": "4.jpg"},
        {"id": 5, "file_name": "camera/4.jpg"},
    ]
    write(work, splits)
    photo(Path("coco/train2017/4.jpg"))
    assert [row[0] for row in rows(work)] == [3, 4, 10, 20]
