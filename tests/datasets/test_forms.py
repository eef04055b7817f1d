"""Every form of annotation gives what was drawn, by `trainmake use` alone."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import forms
from support.boxes import Boxed, picture, text, thing, xml
from support.datasets import Indexed, clip
from support.masks import Masked, grey, save
from support.reading import Reading, Stop, add_lines, start
from trainmake.datasets.forms.registry import FORMS
from trainmake.datasets.forms.settings import BoxSettings
from trainmake.datasets.photos.settings import KINDS
from trainmake.decoders import outlines
from trainmake.errors import UserError

DRAWN = list(forms.scenes())
BOXES = {name: sorted((n, *forms.corners(p), 0) for n, p in things) for name, things in DRAWN}
CONVERTED = Path(__file__).parent / "label_studio"


def drawn_mask(things, names):
    shapes = [[names.index(label), outlines.polygon(polygon)] for label, polygon in things]
    return outlines.painted(shapes, forms.SIZE, *forms.SIZE[::-1])


def read(work, example):
    start(example)
    return Reading(work, by_use=True)


def test_each_form_is_a_kind():
    assert {*FORMS, "images"} == {*KINDS}


@pytest.mark.parametrize("write", forms.WRITERS)
def test_one_drawing_gives_the_same_boxes_in_every_form(work, write):
    forms.draw_photos(DRAWN)
    write(DRAWN, False)
    found = read(work, "detector")
    assert (found.boxes(), found.classes, found.warnings) == (BOXES, list(forms.CLASSES), "")


@pytest.mark.parametrize("write", forms.WITH_OUTLINES)
def test_one_drawing_gives_the_same_masks_in_every_form_that_has_them(work, write):
    forms.draw_photos(DRAWN)
    write(DRAWN, True)
    found = read(work, "segmenter")
    assert (found.boxes(), found.classes) == (BOXES, ["background", *forms.CLASSES])
    assert np.array_equal(found.masks(), [drawn_mask(things, found.classes) for _, things in DRAWN])


def test_masks_that_number_their_objects_give_the_same_boxes_and_a_file_for_each_class_the_same_masks(
    work,
):
    forms.draw_photos(DRAWN)
    for name, things in DRAWN:
        ids = np.zeros(forms.SIZE[::-1], int)
        for number, (_, polygon) in enumerate(things, 1):
            left, top, right, bottom = forms.corners(polygon)
            ids[top:bottom, left:right] = number
        save(f"ids/{name[:-4]}.png", grey(ids))
    with pytest.raises(Stop, match="If each region of its masks is an object") as stop:
        read(work, "detector")
    add_lines(*stop.value.lines())
    wanted = {name: sorted(("object", *box[1:]) for box in boxes) for name, boxes in BOXES.items()}
    assert Reading(work).boxes() == wanted

    shutil.rmtree("data/ids")
    names = ["background", *forms.CLASSES]
    for name, things in DRAWN:
        for number, label in enumerate(forms.CLASSES, 1):
            save(
                f"drawn/{label}/{name[:-4]}.png", grey(255 * (drawn_mask(things, names) == number))
            )
    with pytest.raises(Stop, match="3 kinds of mask") as stop:
        read(work, "segmenter")
    add_lines(stop.value.lines()[-1])
    assert np.array_equal(Reading(work).masks(), [drawn_mask(things, names) for _, things in DRAWN])


@pytest.mark.parametrize("form", ["json", "json_min", "coco", "yolo", "voc", "yolo_obb"])
def test_label_studios_forms_agree_with_its_own_converter(work, form):
    """scripts/label-studio-exports wrote those files. The turned box is in the forms that can hold it."""
    shutil.copytree(CONVERTED / form, "data")
    shutil.copytree(CONVERTED / "photos", "data/images", dirs_exist_ok=True)
    found = Indexed(work, recipe="detector", val_fraction=0)
    boxes = {Path(i.get("file", i["id"])).name: i["boxes"] for i in found.items if "boxes" in i}
    first = [(found.classes[n], *corners) for n, *corners, _ in sorted(boxes["a.png"])]
    assert [box[0] for box in first] == ["cat", "dog"]
    assert np.allclose([box[1:] for box in first], [(12, 8, 36, 40), (48, 16, 84, 48)], atol=1)
    if form in ("json", "json_min", "yolo_obb"):
        assert np.allclose(boxes["turned.png"][0][1:5], (40, 16, 68.78, 41.86), atol=0.1)


def test_label_studios_brush_gives_the_mask_that_its_converter_does(work):
    shutil.copytree(CONVERTED / "brush", "data/json", ignore=shutil.ignore_patterns("*.npy"))
    shutil.copytree(CONVERTED / "photos", "data/images")
    (layer,) = map(np.load, (CONVERTED / "brush").glob("*.npy"))
    assert Masked(work, "labelstudio").are(layer > 127)


def studio(*annotations):
    picture("a.jpg", orientation=6)
    picture("b.jpg")
    tasks = [{"data": {"image": f"{name}.jpg"}, "annotations": []} for name in "ab"]
    for label, more in annotations:
        value = {"x": 10, "y": 10, "width": 50, "height": 20, "rectanglelabels": [label]}
        tasks[0]["annotations"].append({"result": [{"value": value}], **more})
    text("export.json", tasks)


def test_label_studios_truth_or_newest_annotation_counts_on_the_upright_photo_and_a_skipped_task_is_unlabelled(
    work,
):
    studio(
        ("new", {"updated_at": "2"}),
        ("old", {"updated_at": "1"}),
        ("skipped", {"was_cancelled": True}),
    )
    assert Boxed(work, "labelstudio").boxes == {"a.jpg": [("new", 5, 10, 30, 30, 0)]}
    studio(("true", {"ground_truth": True}), ("new", {"updated_at": "2"}))
    assert Boxed(work, "labelstudio").classes == ["true"]


def test_cvats_turned_boxes_ellipses_masks_and_tags_are_read(work):
    picture("a.jpg")
    shapes = (
        '<box label="a" xtl="10" ytl="20" xbr="50" ybr="30" rotation="90"/>'
        '<ellipse label="b" cx="70" cy="25" rx="10" ry="5"/>'
        '<mask label="c" left="2" top="3" width="3" height="2" rle="1, 3, 2"/><points label="d"/><tag label="day"/>'
    )
    text("annotations.xml", f'<annotations><image name="a.jpg">{shapes}</image></annotations>')
    found = Masked(work, "cvat")
    assert [box[1:5] for box in found.items[0]["boxes"]] == [
        [25, 5, 35, 45],
        [60, 20, 80, 30],
        [2, 3, 5, 5],
    ]
    assert (found.masks[0][3:5, 2:5] == 3).tolist() == [[0, 1, 1], [1, 0, 0]]
    assert (found.labels, found.layout["box_classes"]) == ({"a.jpg": "day"}, ["a", "b", "c"])
    assert "1 of the type points" in found.warnings


def test_vias_class_is_asked_for_if_regions_have_several_attributes(work):
    picture("a.jpg")
    shape = {"name": "circle", "cx": 20, "cy": 20, "r": 5}
    region = {
        "shape_attributes": shape,
        "region_attributes": {"kind": {"cat": True}, "pose": "side"},
    }
    text("via.json", {"a": {"filename": "a.jpg", "regions": [region]}})
    with pytest.raises(UserError, match="`class_attribute: kind` or `class_attribute: pose`"):
        Boxed(work, "via")
    assert Boxed(work, "via", class_attribute="kind").boxes["a.jpg"] == [("cat", 15, 15, 25, 25, 0)]


@pytest.mark.parametrize("frames", ["img1", "video"])
def test_mots_frames_count_from_1_a_0_is_not_scored_and_column_8_is_no_class_before_mot16(
    work, frames
):
    if frames == "video":
        clip("data/campus.mp4", [np.full((64, 96, 3), 40 * n, np.uint8) for n in range(3)])
    for number in range(1, 4 if frames == "img1" else 0):
        picture(f"img1/{number:06}.jpg")
    text(
        "gt/gt.txt", "1,9,10,10,20,20,1,-4.1,7,0\n3,9,12,10,20,20,1,3,5,0\n3,2,50,10,20,20,0,3,5,0"
    )
    found = Indexed(work, "mot", val_fraction=0)
    wanted = [[[0, 10, 10, 30, 30, 0]], [], [[0, 12, 10, 32, 30, 0], [0, 50, 10, 70, 30, 1]]]
    assert ([item["boxes"] for item in found.items], found.classes, found.warnings) == (
        wanted,
        ["person"],
        "",
    )


def test_a_photo_that_tensorflows_table_lacks_shows_nothing(work):
    forms.draw_photos(DRAWN)
    forms.tfcsv(DRAWN[1:], False)
    assert read(work, "detector").boxes() == BOXES | {DRAWN[0][0]: []}


def test_several_files_serve_one_split_and_a_later_one_wins_in_any_form(work):
    forms.draw_photos(DRAWN)
    forms.coco(DRAWN[:12], False)
    Path("data/job.json").rename("data/may.json")
    forms.coco(DRAWN[12:], False)
    assert read(work, "detector").boxes() == BOXES
    mended = [(DRAWN[0][0], [("cup", DRAWN[0][1][0][1])]), (DRAWN[1][0], [])]
    forms.label_studio(mended, False)
    start("detector", {"kind": "coco", "annotations": ["may.json", "job.json", "project-1.json"]})
    wanted = {DRAWN[0][0]: [("cup", *BOXES[DRAWN[0][0]][0][1:])], DRAWN[1][0]: []}
    assert Reading(work).boxes() == BOXES | wanted


def test_two_versions_of_one_file_stop_with_a_line_for_each(work):
    forms.draw_photos(DRAWN)
    forms.coco(DRAWN, False)
    shutil.copy("data/job.json", "data/job (1).json")
    with pytest.raises(Stop, match="annotate some of the same photos") as stop:
        read(work, "detector")
    add_lines(stop.value.lines()[0])
    assert Reading(work).boxes() == BOXES


def test_a_file_that_is_not_read_stops_a_detector_if_its_photos_would_be_learnt_as_empty(work):
    forms.draw_photos(DRAWN)
    forms.yolo(DRAWN[3:], False)
    forms.createml(DRAWN[:3], False)
    with pytest.raises(
        Stop, match=r"all\.json is not read, and annotates photos that would be learnt as empty"
    ):
        read(work, "detector")


def test_a_stop_for_missing_annotations_names_what_was_passed_over(work):
    forms.draw_photos(DRAWN)
    for name, _ in DRAWN:
        text(f"ann/{name}.json", {"objects": [{"classTitle": "cat"}]})
    with pytest.raises(Stop, match=r"in no form that is read: ann/000001\.jpg\.json"):
        read(work, "detector")
    forms.yolo(DRAWN, False)
    with pytest.raises(
        UserError, match=r"labels/000001\.txt.* are YOLO's rows, which `kind: yolo` reads"
    ):
        Indexed(work, "voc")


@pytest.mark.parametrize(("written", "box_format"), [(forms.sides, "xywh"), (forms.corners, None)])
def test_voc_boxes_with_a_size_in_place_of_a_corner_stop_a_detector(work, written, box_format):
    forms.draw_photos(DRAWN)
    for name, things in DRAWN:
        xml(f"images/{name[:-4]}.xml", *(thing(n, *written(p)) for n, p in things), size=None)
    if box_format:
        with pytest.raises(Stop, match="seem to be a corner and a size") as stop:
            read(work, "detector")
        add_lines(stop.value.lines()[0])
    else:
        start("detector", {"kind": "voc"})
    assert Reading(work).boxes() == BOXES


@pytest.mark.parametrize(
    ("blank", "stops"), [(range(0, 60, 5), False), (range(48, 60), True), (range(0, 60, 2), True)]
)
def test_a_few_scattered_backgrounds_are_no_sign_of_an_unfinished_job(work, blank, stops):
    for number in range(60):
        picture(f"{number}.jpg")
        text(f"{number}.txt", "" if number in blank else "0 .5 .5 .2 .2")
    assert ("`unannotated: empty`" in (Indexed(work, "yolo").summary["no_detector"] or "")) == stops
    assert len(Boxed(work, "yolo", unannotated="empty").boxes) == 60
    assert len(Boxed(work, "yolo", unannotated="unlabelled").boxes) == 60 - len(blank)


def test_names_that_differ_only_in_their_spaces_are_one_class(work):
    picture("a.jpg")
    xml(
        "a.xml",
        *(thing(name, n, 1, 9, 9) for n, name in enumerate(["red car", "red\xa0car", "red  car"])),
    )
    assert Boxed(work, "voc").classes == ["red car"]


def test_a_folders_class_stays_the_label_beside_boxes_of_other_classes(work):
    for breed in ("pug", "manx"):
        picture(f"{breed}/1.jpg")
        xml(f"{breed}/1.xml", thing("head", 1, 1, 9, 9))
    found = Indexed(work, "voc", photos="{label}/*")
    assert (found.classes, found.layout["box_classes"]) == (["manx", "pug"], ["head"])


ODD = st.sampled_from([None, True, 1, -3, 1.5, 1e308, "", "x", [], {}, [[]], [1, 2], {"x": "y"}])


@settings(max_examples=300)
@given(st.sampled_from(["coco", "createml", "via", "labelstudio"]), st.booleans(), st.data())
def test_damaged_json_gives_an_error_or_sheets(kind, outlined, data):
    write = {"via": forms.via_2, "labelstudio": forms.label_studio}.get(kind) or getattr(
        forms, kind
    )
    written = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forms, "text", lambda _, content: written.append(content))
        write(DRAWN[:2], outlined)
    holder, key = (
        [json.loads(written[0] if isinstance(written[0], str) else json.dumps(written[0]))],
        0,
    )
    whole = holder
    while holder[key] and isinstance(holder[key], dict | list) and data.draw(st.integers(0, 9)):
        holder = holder[key]
        key = data.draw(
            st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder)))
        )
    holder[key] = data.draw(ODD)
    try:
        sheets = FORMS[kind].parse(json.dumps(whole[0]).encode(), "a.json", BoxSettings()).sheets
    except UserError:
        return
    assert sum(len(sheet.boxes) for sheet in sheets) <= 3


@pytest.mark.parametrize("write", [forms.mot, forms.retinanet, forms.tfcsv])
@pytest.mark.parametrize(("separator", "end"), [(";", "\r\n"), ("\t", "\r"), (", ", ",\n")])
def test_a_table_of_boxes_is_recognised_however_a_spreadsheet_saves_it(work, write, separator, end):
    forms.draw_photos(DRAWN)
    write(DRAWN, False)
    (path,) = [*Path("data").rglob("gt.txt"), *Path("data").rglob("*.csv")]
    path.write_text(path.read_text().replace(",", separator).replace("\n", end), newline="")
    assert read(work, "detector").boxes() == BOXES
