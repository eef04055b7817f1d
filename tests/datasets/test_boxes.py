"""What holds for boxes in every form: where they lie on their photos, and which cannot be used."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from support.boxes import Boxed, picture, text, thing, write_coco, xml
from support.datasets import Indexed
from trainmake.datasets.photos import things_demo as demo
from trainmake.decoders import imagefile
from trainmake.errors import UserError

WRITERS = demo.WRITERS | {"coco": lambda root, scenes: write_coco(root, scenes, demo.CLASSES)}


def drawn(kind, count=12):
    shutil.rmtree("data", ignore_errors=True)
    Path("data").mkdir()
    WRITERS[kind](Path("data"), demo.scenes(count))


@pytest.mark.parametrize("kind", WRITERS)
def test_one_drawn_dataset_gives_the_same_boxes_and_classes_in_every_form(work, kind):
    drawn(kind)
    found = Boxed(work, kind)
    assert found.boxes == {s.name: [(*box, 0) for box in s.boxes] for s in demo.scenes(12)}
    assert found.classes == list(demo.CLASSES)
    assert not found.warnings
    names = {each["id"]: each["name"] for each in found.layout["classes"]}
    for item, scene in zip(found.items, demo.scenes(12), strict=True):
        assert {names[id_] for id_ in item["label"]} == {box[0] for box in scene.boxes}


def test_captions_and_sidecars_beside_photos_are_no_boxes(work):
    picture("cat/a.jpg")
    text("cat/a.txt", "2 cats on a mat")
    text("cat/a.xml", "<x:xmpmeta/>")
    text("cat/a.json", {"title": "a"})
    text("labels.json", {"0": "cat"})
    text("bounding_boxes.txt", "1 60 27 325 304")
    assert "cat/a.txt" in Indexed(work, recipe="detector").summary["no_detector"]


@settings(max_examples=60)
@given(
    orientation=st.integers(1, 8),
    suffix=st.sampled_from([".jpg", ".png", ".tif", ".webp"]),
    left=st.integers(0, 60),
    top=st.integers(0, 20),
)
def test_a_box_on_the_stored_pixels_stays_on_its_object(
    tmp_path_factory, orientation, suffix, left, top
):
    stored = np.zeros((48, 80, 3), np.uint8)
    stored[top : top + 24, left : left + 16] = 255
    (exif := Image.Exif())[0x0112] = orientation
    path = tmp_path_factory.getbasetemp() / f"turned{suffix}"
    Image.fromarray(stored).save(path, exif=exif)
    assert imagefile.header(path) == (80, 48, orientation)
    upright = imagefile.read(path.read_bytes()).pixels[..., 0]
    down, across = np.nonzero(upright > 128)
    box = np.array([[left, top, left + 16, top + 24]]) / [80, 48, 80, 48]
    found = imagefile.upright_corners(box, orientation)[0] * np.tile(upright.shape[::-1], 2)
    assert found == pytest.approx([across.min(), down.min(), across.max() + 1, down.max() + 1])


TURNED, AS_GIVEN = ("cat", 20, 10, 30, 40, 0), ("cat", 10, 20, 40, 30, 0)


@pytest.mark.parametrize(
    ("size", "drawn_on", "wanted", "warning"),
    [
        ((100, 50), "auto", TURNED, "drawn on the stored pixels"),
        ((50, 100), "auto", AS_GIVEN, ""),
        (None, "auto", AS_GIVEN, "1 photos have an EXIF orientation, and nothing shows"),
        (None, "stored", TURNED, ""),
        ((100, 50), "upright", AS_GIVEN, ""),
    ],
)
def test_the_recorded_size_or_a_setting_tells_which_way_up_boxes_were_drawn(
    work, size, drawn_on, wanted, warning
):
    picture("a.jpg", orientation=6)
    xml("a.xml", thing("cat", 10, 20, 40, 30), size=size)
    found = Boxed(work, "voc", drawn_on=drawn_on)
    assert (found.boxes["a.jpg"], found.items[0]["size"]) == ([wanted], [50, 100])
    assert warning in found.warnings if warning else not found.warnings


def test_where_the_boxes_fit_outweighs_the_recorded_size(work):
    picture("tall.jpg", orientation=6)
    xml("tall.xml", thing("cat", 10, 60, 40, 90), size=(100, 50))
    picture("wide.jpg", orientation=6)
    xml("wide.xml", thing("cat", 60, 10, 90, 40), size=(50, 100))
    assert list(Boxed(work, "voc").boxes.values()) == [[("cat", 10, 60, 40, 90, 0)]] * 2


def test_a_photo_whose_boxes_fit_both_ways_follows_those_whose_boxes_fit_one(work):
    for name, corners in (("a", (10, 20, 40, 30)), ("b", (10, 60, 40, 90))):
        picture(f"{name}.jpg", orientation=6)
        xml(f"{name}.xml", thing("cat", *corners), size=(100, 50))
    assert Boxed(work, "voc").boxes["a.jpg"] == [AS_GIVEN]


def test_fractions_in_a_form_that_takes_pixels_stop_a_detector(work):
    picture("a.jpg")
    xml("a.xml", thing("cat", 0.1, 0.2, 0.6, 0.9))
    assert "seem to be fractions" in Boxed(work, "voc").summary["no_detector"]


def test_boxes_are_clipped_or_listed_with_their_lines_and_the_photo_is_kept(work):
    picture("a.jpg")
    corners = [(-20, 5, 30, 70), (120, 5, 130, 9), (5, 5, 5, 9), (1, "nan", 5, 9), (1, 1, 101, 51)]
    xml("a.xml", *(thing("cat", *each) for each in corners), thing("", 1, 1, 9, 9))
    found = Boxed(work, "voc")
    assert found.boxes["a.jpg"] == [("cat", 0, 5, 30, 50, 0), ("cat", 1, 1, 100, 50, 0)]
    assert "1 boxes reach outside their photos, and are clipped: a.xml, line 2" in found.warnings
    assert sorted(found.unusable) == [
        "a.xml, line 3: it lies outside the photo",
        "a.xml, line 4: it has no area",
        "a.xml, line 5: its corners are missing, or are no numbers",
        "a.xml, line 7: it has no class",
    ]


@pytest.mark.parametrize(
    ("size", "wanted", "warning"),
    [
        ((0, 0), (10, 10, 40, 30), ""),
        (None, (10, 10, 40, 30), ""),
        ((200, 100), (5, 5, 20, 15), "are scaled with them"),
        ((64, 64), (10, 10, 40, 30), "not of their recorded size"),
        ((20, 10), (10, 10, 40, 30), "in the photos' own pixels"),
    ],
)
def test_a_recorded_size_that_is_missing_or_disagrees(work, size, wanted, warning):
    picture("a.jpg")
    xml("a.xml", thing("cat", 10, 10, 40, 30), size=size)
    found = Boxed(work, "voc")
    assert found.boxes["a.jpg"] == [("cat", *wanted, 0)]
    assert warning in found.warnings if warning else not found.warnings


@pytest.mark.parametrize(
    ("kind", "name", "content"),
    [
        ("yolo", "a.txt", lambda n: "0 .5 .5 .1 .1\n" * n),
        ("voc", "a.xml", lambda n: f"<annotation>{'<object/>' * n}</annotation>"),
        ("labelme", "a.json", lambda n: {"shapes": [{}] * n}),
        (
            "coco",
            "annotations.json",
            lambda n: {
                "images": [{"id": 1, "file_name": "a.jpg"}],
                "categories": [{"id": 1, "name": "cat"}],
                "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 1, 2, 2]}] * n,
            },
        ),
    ],
)
def test_too_many_boxes_on_one_photo_are_refused(work, kind, name, content):
    picture("a.jpg")
    text(name, content(10_001))
    with pytest.raises(UserError, match=f"{name} has more than 10,000 boxes on one photo"):
        Boxed(work, kind)


@pytest.mark.parametrize("kind", WRITERS)
def test_photos_in_the_unlabelled_folder_have_a_size_and_no_boxes(work, kind):
    drawn(kind)
    picture("more/z.jpg")
    found = Boxed(work, kind, unlabelled="more")
    assert found.items[-1].keys() == {
        "sha256",
        "id",
        "split",
        "size",
    }
    assert (found.items[-1]["id"], len(found.boxes)) == ("more/z.jpg", 12)


def test_an_edit_to_a_box_decodes_no_photo_again(work, capfd):
    drawn("yolo")
    Boxed(work, "yolo")
    before = work.build("images/d/pad32")["files"]
    text("00003.txt", "1 .5 .5 .25 .25")
    capfd.readouterr()
    after = work.build("images/d/pad32")["files"]
    assert "computed 0 rows, reused 12" in "".join(capfd.readouterr())
    assert before["arrays.json"] == after["arrays.json"]
    assert work.lines("images/d/pad32/rows.jsonl")[3]["boxes"] == [[1, 72, 54, 120, 90, 0]]


def coco(*annotations):
    picture("a.jpg")
    content = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 50}],
        "categories": [{"id": 3, "name": "cat"}],
        "annotations": [{"image_id": 1, "category_id": 3} | each for each in annotations],
    }
    text("annotations.json", content)


def test_a_coco_box_without_an_area_is_taken_from_its_segmentation(work):
    coco(
        {"bbox": [], "segmentation": [[10, 10, 30, 12, 20, 40], [50, 5, 51, 6, 52, 7]]},
        {
            "bbox": [0, 0, 0, 0],
            "segmentation": {"size": [50, 100], "counts": [505, 10, 40, 10, 4435]},
        },
        {"bbox": []},
        {"bbox": ["1.5", 2, 3, 4], "iscrowd": 1},
    )
    found = Boxed(work, "coco")
    wanted = [("cat", 10, 5, 52, 40, 0), ("cat", 10, 5, 12, 15, 0), ("cat", 1.5, 2, 4.5, 6, 2)]
    assert found.boxes["a.jpg"] == wanted
    assert found.unusable[0].startswith("annotations.json, annotations[2]: its corners are missing")


def test_mostly_crowds_stop_a_detector_until_a_setting_says_what_they_are(work):
    coco(*({"bbox": [n, 2, 3, 4], "iscrowd": n < 2} for n in range(3)))
    assert "set `crowds: objects`" in Boxed(work, "coco").summary["no_detector"]
    for crowds, standings in (("objects", [0, 0, 0]), ("ignore", [2, 2, 0])):
        found = Boxed(work, "coco", crowds=crowds)
        assert [box[-1] for box in found.boxes["a.jpg"]] == standings
        assert "crowds" not in found.summary["no_detector"]


def test_use_sets_the_kind_and_the_keys_of_the_earlier_kind_fall_away(work, command):
    drawn("labelme")
    photos = {"kind": "images", "label_folder": "last", "val_fraction": 0.4}
    work.configure(datasets={"photos": photos})
    assert "of the kind labelme" in command("use", "data")
    dataset = work.graph().config.datasets["photos"]
    assert (dataset.kind, dataset.val_fraction) == ("labelme", 0.4)


def test_check_draws_first_a_photo_whose_orientation_was_guessed(work, command):
    for name, orientation in {"a": 1, "b": 6}.items():
        picture(f"{name}.jpg", (64, 64), orientation)
        xml(f"{name}.xml", thing("cat", 2, 2, 12, 12), size=None)
    work.configure(datasets={"d": {"kind": "voc", "path": "data", "val_fraction": 0}})
    command("check")
    first = Image.open("results/check/d-boxes.png").getpixel((200, 200))
    assert first == pytest.approx(Image.open("data/b.jpg").getpixel((32, 32)), abs=3)


def test_check_counts_the_boxes_by_class_and_size_and_draws_them(work, command):
    picture("a.jpg", (400, 200))
    boxes = [thing("cat", 0, 0, 10, 10), thing("cat", 100, 40, 300, 160), thing("dog", 7, 7, 7, 7)]
    xml("a.xml", *boxes, size=None)
    work.configure(datasets={"d": {"kind": "voc", "path": "data", "val_fraction": 0}})
    said = " ".join(command("check").split())
    assert "boxes of train small medium large cat 2 1 0 1 dog 0 0 0 0" in said
    assert "a.xml, line 4: it has no area" in said
    sheet = np.asarray(Image.open("results/check/d-boxes.png"))[2:, 2:]
    assert (sheet[100, 100] != sheet[100, 110]).any()
    assert (sheet[100, 90] == sheet[100, 110]).all()
