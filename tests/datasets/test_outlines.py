"""Masks from COCO's, YOLO's and LabelMe's outlines."""

import base64
import io
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from pycocotools import mask as rle

from support.boxes import picture, text
from support.masks import SIZE, Masked, blocks, coloured, grey, paletted, save
from trainmake.decoders import outlines

NAMES = ["background", "door", "wall", "window"]
SHAPES = [
    ("window", [20, 20, 30, 20, 30, 36, 20, 36]),
    ("wall", [4, 8, 70, 8, 70, 40, 90, 40, 90, 60, 4, 60]),
    ("door", [60, 30, 80, 30, 80, 64, 60, 64]),
]
WANTED = np.zeros(SIZE[::-1], np.uint8)
WANTED[8:60, 4:70] = WANTED[40:60, 70:90] = 2
WANTED[20:36, 20:30], WANTED[30:, 60:80] = 3, 1


def runs(polygon):
    (found,) = rle.frPyObjects([polygon], *SIZE[::-1])
    return {"size": found["size"], "counts": found["counts"].decode()}


def listed(polygon):
    flat = np.r_[0, rle.decode(runs(polygon)).ravel("F"), 2]
    ends = np.flatnonzero(np.diff(flat))
    return {"size": list(SIZE[::-1]), "counts": np.diff(ends, prepend=0).tolist()}


def coco(annotations, size=SIZE):
    categories = [{"id": 10 * n, "name": name} for n, name in enumerate(NAMES) if n]
    rows = [
        {"image_id": 1, "category_id": 10 * NAMES.index(name), **more} for name, more in annotations
    ]
    image = {"id": 1, "file_name": "a.jpg", "width": size[0], "height": size[1]}
    text("annotations.json", {"images": [image], "categories": categories, "annotations": rows})
    return "coco", {}


def yolo(shapes):
    text("classes.txt", "\n".join(NAMES[1:]))
    fractions = ((name, np.reshape(points, (-1, 2)) / SIZE) for name, points in shapes)
    rows = (
        " ".join([str(NAMES.index(name) - 1), *map("{:.6f}".format, p.ravel())])
        for name, p in fractions
    )
    text("a.txt", "\n".join(rows))
    return "yolo", {}


def labelme(shapes, *more):
    polygons = [{"label": name, "points": np.reshape(p, (-1, 2)).tolist()} for name, p in shapes]
    text("a.json", {"shapes": [*polygons, *more]})
    return "labelme", {}


def in_file(image, classes=NAMES):
    save("a.png", image)
    return "images", {"path": "data", "masks": "data", "mask_classes": classes}


OUTLINED = {
    "coco's polygons": lambda shapes: coco((name, {"segmentation": [p]}) for name, p in shapes),
    "coco's string": lambda shapes: coco(
        (n, {"segmentation": runs(p), "iscrowd": 1}) for n, p in shapes
    ),
    "coco's list": lambda shapes: coco((name, {"segmentation": listed(p)}) for name, p in shapes),
    "yolo": yolo,
    "labelme": labelme,
}
COLOUR_NAMES = dict(zip(("#000000", "#fa3250", "#14c8f0", "#787878"), NAMES, strict=True))


@pytest.mark.parametrize("form", [*OUTLINED, "ids", "16 bits", "palette", "colours"])
def test_one_drawing_gives_the_same_mask_in_every_form(work, form):
    picture("a.jpg", SIZE)
    files = {
        "ids": lambda _: in_file(grey(WANTED)),
        "16 bits": lambda _: in_file(grey(WANTED, np.uint16)),
        "palette": lambda _: in_file(paletted(WANTED)),
        "colours": lambda _: in_file(coloured(WANTED), COLOUR_NAMES),
    }
    kind, settings = (OUTLINED | files)[form](SHAPES)
    found = Masked(work, kind, **settings)
    assert (found.names, found.are(WANTED), found.warnings) == (NAMES, True, "")


def test_slanted_outlines_agree_in_every_form_and_the_smaller_wins_in_any_order(work):
    shapes = [("wall", [-9, 3.5, 88.25, 11, 70, 70, 8, 50]), ("door", [30.5, 2, 61, 40.75, 12, 33])]
    wall, door = (rle.decode(runs(points)) for _, points in shapes)
    for number, write in enumerate(OUTLINED.values()):
        shutil.rmtree("data", ignore_errors=True)
        picture("a.jpg", SIZE)
        found = Masked(work, write(shapes[:: (-1) ** number])[0])
        assert found.are(np.where(door, 1, 2 * wall))


def test_outlines_that_cannot_be_drawn_are_dropped_and_counted(work):
    picture("a.jpg", SIZE)
    short = runs(SHAPES[0][1]) | {"size": [64, 97]}
    broken = [
        [[1, 1, 50, 50]],
        [[1, 1, "x", 2, 3, 3]],
        short,
        {"size": [8, 8], "counts": [0, 64]},
        {"counts": 3},
    ]
    coco(
        [("door", {"segmentation": each, "bbox": [1, 1, 49, 49]}) for each in broken]
        + [(name, {"segmentation": [[2, 2, 9, 9], points]}) for name, points in SHAPES]
    )
    found = Masked(work, "coco")
    assert (found.are(WANTED), "8 polygons have fewer than three points" in found.warnings) == (
        True,
        True,
    )


def test_a_box_without_an_outline_is_ignored_and_boxes_alone_are_no_masks(work):
    picture("a.jpg", SIZE)
    coco([bare := ("door", {"bbox": [3, 5, 25, 28], "segmentation": []})])
    assert "a segmenter needs masks" in Masked(work, "coco").why_unusable
    coco([bare, ("wall", {"segmentation": [[0, 0, 96, 0, 96, 64, 0, 64]]})])
    found = Masked(work, "coco")
    assert (
        found.are(blocks(2, 255)),
        "1 annotations have a box and no outline" in found.warnings,
    ) == (True, True)


def test_outlines_are_scaled_and_turned_with_their_photo(work):
    picture("a.jpg", (192, 128))
    coco(
        [
            ("wall", {"segmentation": runs(SHAPES[1][1])}),
            *((n, {"segmentation": [p]}) for n, p in SHAPES[::2]),
        ]
    )
    assert Masked(work, "coco").are(WANTED.repeat(2, 0).repeat(2, 1))
    picture("a.jpg", SIZE, orientation=6)
    assert Masked(work, "coco").are(np.rot90(WANTED, -1))


def test_a_region_to_ignore_is_scaled_with_its_photo_even_where_nothing_else_is_drawn(work):
    picture("a.jpg", SIZE)
    picture("b.jpg", (48, 32))
    labelme(SHAPES)
    region = {"label": "__ignore__", "shape_type": "rectangle", "points": [[4, 8], [56, 64]]}
    text("b.json", {"shapes": [region], "imageWidth": 192, "imageHeight": 128})
    assert Masked(work, "labelme").are(WANTED, blocks(0, 255)[1::2, 1::2])


def test_labelmes_other_shapes(work):
    picture("a.jpg", SIZE)
    Image.fromarray(np.eye(3, dtype=bool)).save(png := io.BytesIO(), "PNG")
    brushed = {"shape_type": "mask", "mask": base64.b64encode(png.getvalue()).decode()}
    labelme(
        [("_background_", [4, 6, 6, 6, 6, 8, 4, 8]), ("__ignore__", [90, 0, 96, 0, 96, 2, 90, 2])],
        {"label": "a", "shape_type": "rectangle", "points": [[28, 33], [3, 5]]},
        {"label": "b", "shape_type": "circle", "points": [[60, 40], [60, 55]]},
        {"label": "c", "points": [[1, 50], [3, 52]], **brushed},
    )
    found = Masked(work, "labelme")
    (mask,), wanted = found.masks, blocks(0, 1)
    assert found.names == ["background", "a", "b", "c"]
    assert np.count_nonzero(mask == 2) == pytest.approx(np.pi * 15**2, rel=0.02)
    wanted[6:8, 4:6], wanted[:2, 90:], wanted[50:53, 1:4] = 0, 255, 3 * np.eye(3)
    assert np.array_equal(np.where(mask == 2, 0, mask), wanted)


@given(arrays(bool, st.tuples(st.integers(1, 40), st.integers(1, 40))), st.integers(1, 60))
def test_run_lengths_are_read_back_and_are_refused_for_another_size(inside, scale):
    inside = inside.repeat(scale, 0)
    packed = outlines.region(inside)
    assert outlines.run_lengths(packed) == packed
    assert np.array_equal(
        outlines.painted([[1, packed]], inside.shape[::-1], *inside.shape), inside
    )
    assert outlines.run_lengths(packed | {"size": [len(inside) + 1, inside.shape[1]]}) is None


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=6, max_size=6), st.text()
)
def test_no_numbers_or_text_can_break_the_drawing(points, counts):
    assert outlines.painted([[1, outlines.polygon(points)]], (9, 7), 7, 9).shape == (7, 9)
    if packed := outlines.run_lengths({"size": [2, 3], "counts": counts}):
        assert rle.decode(packed).sum() == rle.area(packed)
