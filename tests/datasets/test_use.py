"""`trainmake use` on random layouts: it gives the true reading, or a stop whose lines of config give it."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from support.boxes import text, thing, xml
from support.datasets import Indexed, noise
from support.masks import grey, save
from support.reading import LOCAL, Reading, Stop, add_lines, start
from trainmake.errors import UserError
from trainmake.pipeline.worker import Worker

SPLIT_NAMES = [
    None,
    ("train", "val"),
    ("Training", "Testing"),
    ("cars_train", "cars_valid"),
    ("train2017", "test2017"),
]
WORDS = [
    "images",
    "masks",
    "labels",
    "raw",
    "1st_manual",
    "Bilder",
    "GT",
    "x",
    "set one",
    "данные",
    "a{b}",
    "v2",
]
ENDINGS = ["", "_mask", "_img", "-drawn", "_L", " copy"]
SIDE = 24


@dataclass
class Layout:
    task: str
    top: str
    splits: tuple[str, str] | None
    is_split_first: bool
    folders: list[str]
    """Those of the photos, of their targets, and of a second kind of mask."""
    endings: list[str]
    classes: list[str]
    inner: list[str]
    """Folders inside each class, or inside the photos' and the targets' folders alike."""
    do_numbers_restart: bool
    has_rival: bool
    photo_type: str

    def path(self, folder, split, inside, name):
        both = [split, folder] if self.is_split_first else [folder, split]
        return "/".join(filter(None, [self.top, *both, *inside, name]))


def layouts():
    def distinct(choices, count):
        return st.lists(st.sampled_from(choices), min_size=count, max_size=count, unique=True)

    return st.builds(
        Layout,
        task=st.sampled_from(["classifier", "segmenter", "segmenter", "detector"]),
        top=st.sampled_from(["", "archive", "Kvasir-SEG/data"]),
        splits=st.sampled_from(SPLIT_NAMES),
        is_split_first=st.booleans(),
        folders=distinct(WORDS, 3) | distinct(WORDS, 1).map(lambda one: ["", "", *one]),
        endings=distinct(ENDINGS, 2) | st.just(["", ""]),
        classes=distinct(["cat", "masks", "red fox", "größe", "n01", "good", "images"], 2),
        inner=st.sampled_from([[], [], ["2023", "2024"], ["north", "south"]]),
        do_numbers_restart=st.booleans(),
        has_rival=st.booleans(),
        photo_type=st.sampled_from([".jpg", ".png", ".TIF"]),
    )


def shape(number):
    pixels = np.zeros((SIDE, SIDE), int)
    pixels[number % 7 : 10 + number % 9, number % 11 : 14 + number % 5] = 1
    return pixels


def draw(layout):
    """Write the dataset, and return each photo's given split and its target."""
    shutil.rmtree("data", ignore_errors=True)
    truth, (photos, targets, rivals) = {}, layout.folders
    # A mask needs something that tells it from its photo.
    is_same = (photos, layout.endings[0], layout.photo_type) == (targets, layout.endings[1], ".png")
    for number in range(48):
        is_held_out, label = number % 4 == 3, layout.classes[number // 24]
        split = layout.splits[is_held_out] if layout.splits else ""
        inner = layout.inner[number // 4 % 2 :][:1]
        inside = [label, *inner] if layout.task == "classifier" else inner
        stem = f"p{number % 24 if layout.do_numbers_restart and layout.task == 'classifier' else number}"
        if layout.do_numbers_restart and layout.task != "classifier" and layout.inner:
            stem = f"p{number // 8 * 4 + number % 4}"
        name = layout.path(photos, split, inside, stem + layout.endings[0] + layout.photo_type)
        pixels = np.random.default_rng(number).integers(0, 256, (SIDE, SIDE, 3), np.uint8)
        save(name, Image.fromarray(pixels))
        own = layout.path(targets, split, inside, stem + layout.endings[1])
        target = label
        if layout.task == "detector":
            target = [number % 7, 1, 10 + number % 9, 20]
            xml(f"{own}.xml", thing("cat", *target), size=None)
        elif layout.task == "segmenter":
            target = shape(number).tolist()
            save(own + (".bmp" if is_same else ".png"), grey(255 * shape(number)))
            if layout.has_rival:
                save(
                    layout.path(rivals, split, inside, f"{stem}.gif"), grey(255 * shape(number + 1))
                )
        given = "train" if not is_held_out else "test" if "test" in split.lower() else "val"
        truth[name] = (given if layout.splits else None, target)
    return truth


def is_true(found, task, truth):
    targets = {
        "classifier": lambda: [item.get("label") for item in found.items],
        "detector": lambda: [item["boxes"][0][1:5] for item in found.items],
        "segmenter": lambda: [mask.tolist() for mask in found.masks()],
    }[task]()
    wanted = [truth.get(item["id"], (None, None)) for item in found.items]
    held_out = {split for split, _ in truth.values()} - {None, "train"}
    keeps_splits = all(
        (item["split"] in held_out) == (split in held_out)
        for item, (split, _) in zip(found.items, wanted, strict=True)
    )
    return (
        len(found.items) == len(truth)
        and keeps_splits
        and targets == [target for _, target in wanted]
    )


@settings(max_examples=80)
@given(layouts())
def test_use_gives_the_true_reading_or_a_stop_whose_lines_give_it(work, layout):
    truth = draw(layout)
    start(layout.task)
    try:
        readings = [Reading(work, by_use=True)]
    except Stop as stop:
        stopped, readings = LOCAL.read_text(), []
        for line in stop.lines():
            LOCAL.write_text(stopped)
            add_lines(line)
            try:
                readings.append(Reading(work, by_use=True))
            except Stop:
                continue
        is_ambiguous = (
            layout.has_rival if layout.task == "segmenter" else layout.task == "classifier"
        )
        if not (is_ambiguous and readings):
            raise
    assert any(is_true(found, layout.task, truth) for found in readings), LOCAL.read_text()


def eyes():
    for split in ("training", "test"):
        for number in range(12):
            noise(f"{split}/images/{number}_{split}.tif")
            save(f"{split}/1st_manual/{number}_manual1.gif", grey(255 * shape(number)[:12, :12]))


def test_use_writes_its_reading_with_the_counts_and_a_run_follows_a_correction(work, command):
    eyes()
    start("segmenter")
    LOCAL.write_text("# mine\ndatasets:\n  photos: {val_fraction: 0.3}  # many\n")
    command("use", "data")
    written = LOCAL.read_text()
    assert all(
        words in written
        for words in ("# mine", "# many", "24 photos (12 train, 12 test)", "masks of 24 photos")
    )
    assert (
        yaml.safe_load(written)["datasets"]["photos"]["masks"]["train"]
        == "training/1st_manual/{name}_manual1.gif"
    )
    LOCAL.write_text(written.replace('test: "test/', 'val: "test/'))
    command("use", "data")
    assert Reading(work).counts[1] == 12


def test_use_on_another_folder_drops_only_its_own_lines_and_shows_them(work, command):
    eyes()
    start("segmenter")
    command("use", "data")
    LOCAL.write_text(LOCAL.read_text() + "    val_fraction: 0.3  # mine\n")
    said = command("use", "data/training")
    entry = yaml.safe_load(LOCAL.read_text())["datasets"]["photos"]
    assert (entry["photos"], entry["val_fraction"]) == ("images/{name}_training.*", 0.3)
    assert "no longer has: masks:" in said


def test_the_short_keys_still_work_beside_the_lines_that_use_wrote(work, command):
    for number in range(24):
        noise(f"{'ab'[number % 2]}/{2023 + number // 12}/{number}.png")
    start("classifier")
    command("use", "data")
    assert Reading(work).classes == ["a", "b"]
    add_lines({"label_folder": "last"})
    assert Reading(work).classes == ["2023", "2024"]
    text("labels.csv", "file,label\n" + "".join(f"{n}.png,{'xy'[n % 3 > 0]}\n" for n in range(24)))
    add_lines({"manifest": "labels.csv"})
    assert Reading(work).classes == ["x", "y"]


def test_patterns_state_the_split_the_label_and_the_group(work):
    eyes()
    found = Indexed(
        work,
        photos="{split}/images/{name}_*.TIF",
        masks="{split}/1st_manual/{name}_manual1.gif",
        val_fraction=0,
    )
    assert (found.counts, sum("mask" in item for item in found.items), found.warnings) == (
        (12, 0, 12),
        24,
        "",
    )
    shutil.rmtree("data")
    for name in ("sick/anna/1.png", "sick/anna/2.png", "well/bo/1.png", "cover.png"):
        noise(name)
    found = Indexed(work, photos="{label}/{group}/*.png")
    assert [(i["label"], i["group"]) for i in found.items] == [("sick", "anna")] * 2 + [
        ("well", "bo")
    ]
    assert (
        "1 pictures match no pattern under `photos`, and are left out: cover.png" in found.warnings
    )


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"photos": "{lable}/*"}, r"photos: has the wildcard \{lable\}. Did you mean \{label\}"),
        ({"photos": "{label,(}/*"}, "regular expression is wrong"),
        ({"photos": "*.png"}, "no picture in data matches.*such as cat/1.png"),
        ({"photos": "{split}/*"}, "'cat' is no split.*`split_values: {cat: train}`"),
        (
            {"annotations": {"name": None}},
            "annotations: needs a path or a pattern in quotes, a list",
        ),
        ({"annotations": ["gone.json"]}, "data has no gone.json"),
    ],
)
def test_a_pattern_that_cannot_be_followed_says_why(work, stated, message):
    noise("cat/1.png")
    with pytest.raises(UserError, match=message):
        Indexed(work, **stated)


def test_a_class_of_drawings_with_the_photos_names_is_no_mask_for_a_classifier(work):
    for number in range(12):
        noise(f"photo/{number}.png")
        save(f"sketch/{number}.png", grey(255 * shape(number)[:12, :12]))
    assert Indexed(work, recipe="classifier").classes == ["photo", "sketch"]


def test_a_field_of_view_alone_stops_a_segmenter(work):
    for number in range(12):
        noise(f"images/{number}.png")
        save(f"masks/{number}.png", grey(np.pad(np.full((10, 10), 255), 1)))
    assert "field of view" in Indexed(work).summary["no_segmenter"]
    assert Indexed(work, mask_values="classes").layout["mask_classes"] == ["background", "object"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "example", "counts"),
    [
        ("bottles", "splat", {"photos": 292, "masks": 63, "boxes": 0, "groups": 0}),
        ("cracks", "segmenter", {"photos": 400, "masks": 400, "boxes": 0, "groups": 50}),
        ("walkers", "detector", {"photos": 795, "masks": 0, "boxes": 4650, "groups": 0}),
    ],
)
def test_real_downloads_are_read_as_they_lie(work, shared, command, name, example, counts):
    start(example)
    command("use", shared / "data" / name)
    found = Reading(work, path=str(shared / "data" / name))
    index = work.graph().find(Path("results/index/photos/meta.json"))
    _, contents = index.dataset.read(
        index.open_files(Worker.of(work.graph().plan, 1)), index.wanted
    )
    assert counts == {
        "photos": len(contents.items),
        "masks": sum("mask" in item for item in contents.items),
        "boxes": sum(len(item.get("boxes", ())) for item in contents.items),
        "groups": found.summary["n_groups"],
    }
    assert min(found.counts) > 0
