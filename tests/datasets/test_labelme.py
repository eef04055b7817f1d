import pytest

from support.boxes import Boxed, picture, text
from trainmake.errors import UserError


def shape(label, kind, *points, group=None):
    return {"label": label, "shape_type": kind, "points": points, "group_id": group}


def test_each_shape_with_an_area_gives_a_box_and_a_group_is_one_object(work):
    picture("a.jpg")
    shapes = [
        shape("back", "rectangle", [40, 30], [10, 10]),
        shape("ball", "circle", [50, 25], [53, 29]),
        shape("car", "polygon", [1, 1], [9, 2], [5, 8], group=0),
        shape("car", "rectangle", [20, 5], [30, 9], group=0),
        shape("car", None, [60, 1], [69, 2], [65, 8]),
        shape("nose", "point", [3, 3], group=0),
        shape("edge", "line", [3, 3], [9, 9]),
        shape("torn", "polygon", [3], "x"),
    ]
    text("a.json", {"shapes": shapes, "imagePath": "..\\old\\b.jpg"})
    found = Boxed(work, "labelme")
    assert [box[:5] for box in found.boxes["a.jpg"]] == [
        ("back", 10, 10, 40, 30),
        ("ball", 45, 20, 55, 30),
        ("car", 1, 1, 30, 9),
        ("car", 60, 1, 69, 8),
    ]
    assert "not read: 1 of the type line, 1 of the type point" in found.warnings
    assert found.unusable[0].startswith("a.json, shapes[7]: ")


def test_a_broken_file_is_named(work):
    picture("a.jpg")
    text("a.json", '{"shapes": [')
    with pytest.raises(UserError, match=r"a\.json is not valid JSON"):
        Boxed(work, "labelme")
