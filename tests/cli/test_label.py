"""A batch goes out to Label Studio or CVAT, and comes back as a correction."""

import json
import shutil
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from support.boxes import Boxed, text, write_coco
from support.published import submitted
from support.tasks import (
    COLOURS,
    configure_classifier,
    configure_detector,
    outlined,
    scene,
    write_bare,
)
from support.work import photo
from trainmake.decoders import masks, outlines
from trainmake.labelling.drafts import polygons

TOOLS = ["Label Studio", "CVAT"]


def come_back(work, tool, dataset="things", folder="data"):
    Path(folder, "corrections").mkdir(exist_ok=True)
    if tool == "CVAT":
        shutil.copy("batch/cvat.xml", f"{folder}/corrections/annotations.xml")
    else:
        Path(folder, "corrections/project-1.json").write_text(json.dumps(submitted("batch")))
    work.build(f"index/{dataset}")
    return {item["id"]: item for item in work.lines(f"index/{dataset}/items.jsonl")}


@pytest.mark.parametrize("tool", TOOLS)
def test_a_detectors_boxes_come_back_on_their_photos_whatever_the_format(exported, command, tool):
    work = exported("detection")
    write_bare("data/new & more", [100])
    scene(102).image.save("data/new & more/scan.tif")
    (exif := Image.Exif())[0x0112] = 3
    scene(104).image.rotate(180).save("data/new & more/turned.jpg", exif=exif)
    configure_detector(work, {"unlabelled": "new & more"}).build("m.onnx")
    assert "3 photos, with the answers of m" in command("label", "results/m.onnx", "batch")
    names = [each.get("name") for each in ElementTree.parse("batch/cvat.xml").iter("image")]
    assert sorted(zipfile.ZipFile("batch/cvat-photos.zip").namelist()) == names
    items = come_back(work, tool)
    for name, number in (("100.jpg", 100), ("scan.tif", 102), ("turned.jpg", 104)):
        found = np.array(sorted(items[f"new & more/{name}"]["boxes"]))[:, 1:5]
        assert np.abs(found - [box[1:] for box in scene(number).boxes]).max() < 7
    assert "has a label" in command("label", "m", "again", ok=False)


@pytest.mark.parametrize("tool", TOOLS)
def test_suspects_keep_their_boxes_and_gain_the_missing_one(exported, command, tool):
    work = exported("detection")
    command("label", "m", "batch", "--suspects", "--top", 1)
    (name,) = (each.name for each in Path("batch/photos").iterdir())
    boxes = come_back(work, tool)[name]["boxes"]
    assert (len(boxes), int(name[:-4]) < 4) == (2, True)
    assert boxes[0][1:5] == pytest.approx(scene(int(name[:-4])).boxes[0][1:], abs=0.01)


@pytest.mark.parametrize("tool", TOOLS)
def test_a_segmenters_polygons_join_the_mask_files(exported, command, tool):
    work = exported("segmentation")
    command("label", "m", "batch")
    items = come_back(work, tool)
    for name, number in (("train/bare.jpg", 50), ("train/0.jpg", 0)):
        assert (masks.read(Path("data"), items[name]) == outlined(number)[1]).mean() > 0.93


def test_polygons_keep_a_hole():
    mask = np.zeros((200, 200), np.uint8)
    mask[20:180, 20:180], mask[80:120, 80:120] = 1, 0
    names = ["background", "ring"]
    shapes = [
        [names.index(n), outlines.polygon(p.ravel().tolist())] for n, p in polygons(mask, names)
    ]
    assert (outlines.painted(shapes, (200, 200), 200, 200) == mask).mean() > 0.98


def test_a_corrected_class_wins_over_the_folder(exported):
    work = exported("classification")
    choice = {"result": [{"type": "choices", "value": {"choices": ["dusk"]}}]}
    task = {"data": {"image": "/data/local-files/?d=photos/day/0000.jpg"}, "annotations": [choice]}
    Path("batch").mkdir()
    Path("batch/label-studio.json").write_text(json.dumps([task | {"predictions": [choice]}]))
    items = come_back(work, "Label Studio", "photos", "photos")
    assert (len(items), items["day/0000.jpg"]["label"], items["day/0002.jpg"]["label"]) == (
        60,
        "dusk",
        "day",
    )


def test_with_no_model_yet_the_photos_are_chosen_by_variety(work, command):
    for number in range(40):
        photo(work.folder / f"photos/{number}.jpg", number, "night" if number < 8 else "day")
    configure_classifier(work)
    assert "no answers" in command("label", "m", "batch", "--top", 4)
    assert {int(path.stem) < 8 for path in Path("batch/photos").iterdir()} == {True, False}
    assert "not empty" in command("label", "m", "batch", ok=False)
    assert "inside the dataset" in command("label", "m", "photos/batch", ok=False)


@pytest.mark.parametrize("place", ["corrections/2.json", "2.json"])
def test_a_later_batch_replaces_a_photos_boxes_in_the_split_that_it_has(work, place):
    for split, numbers in (("train", range(4)), ("val", range(4, 6))):
        Path("data", split).mkdir(parents=True)
        write_coco(Path("data", split), map(scene, numbers), list(COLOURS))
    for name, x in (("1.json", 10), ("2.json", 50)):
        value = {"x": x, "y": 0, "width": 10, "height": 10, "rectanglelabels": ["blue"]}
        task = {
            "data": {"image": "photos/val/4.jpg"},
            "annotations": [{"result": [{"value": value}]}],
        }
        text(place.replace("2.json", name), [task])
    stated = ["{split}/annotations.json", *["1.json", "2.json"] * (place == "2.json")]
    found = Boxed(work, "coco", photos="{split}/*", annotations=stated)
    assert [item["split"] for item in found.items] == ["train"] * 4 + ["val"] * 2
    assert found.boxes["val/4.jpg"] == [("blue", 60, 0, 72, 9, 0)]
