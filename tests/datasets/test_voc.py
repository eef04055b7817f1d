import pytest

from support.boxes import Boxed, bndbox, picture, text, thing, xml
from trainmake.errors import UserError

CAT = thing("cat", 10, 10, 40, 30)


def test_corners_from_0_or_1_with_fractions_or_reversed_are_read_without_a_remark(work):
    picture("a.jpg")
    corners = [(0, 0, 99, 49), (1, 1, 100, 50), (" 1.5 ", "2,25", 101, 51), (40, 30, 10, 10)]
    xml("a.xml", *(thing("cat", *each) for each in corners))
    found = Boxed(work, "voc")
    wanted = [(0, 0, 99, 49), (1, 1, 100, 50), (1.5, 2.25, 100, 50), (10, 10, 40, 30)]
    assert [box[1:5] for box in found.boxes["a.jpg"]] == wanted
    assert not found.warnings


def test_only_an_objects_own_box_or_its_polygons_extent_counts(work):
    picture("a.jpg")
    head = f"<part><name>head</name>{bndbox(1, 1, 5, 5)}</part>"
    xml(
        "a.xml",
        thing("person", 10, 10, 40, 30, more=head),
        thing(
            "a",
            more="<polygon><x1>5</x1><y1>9</y1><x2>20</x2><y2>3</y2><x3>8</x3><y3>30</y3></polygon>",
        ),
        thing("b", more="<polygon><pt><x>5</x><y>9</y></pt><pt><x>20</x><y>3</y></pt></polygon>"),
        thing("c", 1, 2, 3, 4, more="<difficult>1</difficult>"),
    )
    assert Boxed(work, "voc").boxes["a.jpg"] == [
        ("person", 10, 10, 40, 30, 0),
        ("a", 5, 3, 20, 30, 0),
        ("b", 5, 3, 20, 9, 0),
        ("c", 1, 2, 3, 4, 1),
    ]


def test_a_file_is_paired_by_its_own_name_first(work):
    for name in ("a.jpg", "b.jpg", "c d.PNG", "e.jpg", "bare.jpg"):
        picture(f"JPEGImages/{name}")
    picture("SegmentationClass/a.png")
    xml("Annotations/a.xml", thing("a", 1, 1, 9, 9), filename="b.jpg")
    xml("Annotations/b.xml", thing("b", 1, 1, 9, 9))
    xml("Annotations/task-7.xml", thing("c", 1, 1, 9, 9), filename="C:\\photos\\c d.png")
    xml("Annotations/e.jpg.xml", thing("e", 1, 1, 9, 9))
    xml("Annotations/gone.xml", CAT, filename="a.jpg")
    text("Annotations/bare.xml", "")
    found = Boxed(work, "voc")
    assert {name[11]: boxes[0][0] for name, boxes in found.boxes.items()} == {n: n for n in "abce"}
    assert "1 photos have no annotation file, so they count as unlabelled" in found.warnings
    assert "1 annotation files have no photo: Annotations/gone.xml" in found.warnings


def test_namesakes_in_other_splits_are_not_confused(work):
    for split in ("train", "valid"):
        picture(f"{split}/images/1.jpg")
        xml(f"{split}/annotations/1.xml", thing(split, 1, 1, 9, 9))
    xml("train/annotations/2.xml", CAT)
    picture("valid/images/2.jpg")
    found = Boxed(work, "voc")
    assert {name: boxes[0][0] for name, boxes in found.boxes.items()} == {
        "train/images/1.jpg": "train",
        "valid/images/1.jpg": "valid",
    }
    assert found.counts == (1, 2, 0)


@pytest.mark.parametrize(
    ("photos", "files", "message"),
    [
        (["a.jpg", "a.png"], ["a.xml"], "a.xml could belong to any of a.jpg, a.png"),
        (["a.jpg"], ["v1/a.xml", "v2/a.xml"], "both v1/a.xml and v2/a.xml give the boxes of a.jpg"),
        (["a.jpg"], ["b.xml"], "none of the 1 photos.*No photo has the name of b.xml"),
    ],
)
def test_a_pairing_that_is_ambiguous_or_empty_stops(work, photos, files, message):
    for name in photos:
        picture(name)
    for name in files:
        xml(name, CAT)
    with pytest.raises(UserError, match=message):
        Boxed(work, "voc")


@pytest.mark.parametrize(
    ("lists", "wanted"),
    [
        ({"train": "a", "val": "b.1", "trainval": "a\nb.1", "test": "c.jpg"}, "train val test"),
        ({"trainval": "a\r\nb.1\r\n\r\n", "test": "c", "cat_test": "a 1"}, "train train test"),
        ({"train": "a", "val": "b.1", "test": "b.1"}, "train val"),
        ({"train": "a 1\nb.1 -1", "test": "c  1"}, "train train test"),
        ({"val": "a"}, "val train train"),
        ({"default": "a"}, "train train train"),
    ],
)
def test_the_lists_of_image_sets_give_the_splits(work, lists, wanted):
    for name in ("a", "b.1", "c"):
        picture(f"VOC2007/JPEGImages/{name}.jpg")
        xml(f"VOC2007/Annotations/{name}.xml", CAT)
    for name, content in lists.items():
        text(f"VOC2007/ImageSets/Main/{name}.txt", content)
    assert " ".join(Boxed(work, "voc").splits.values()) == wanted


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_a_file_is_read_in_its_own_encoding(work, encoding):
    picture("a.jpg")
    declaration = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>'
    text("a.xml", f"{declaration}<annotation>{thing('猫', 1, 1, 9, 9)}</annotation>", encoding)
    assert Boxed(work, "voc").classes == ["猫"]


def test_spellings_of_one_class_are_merged(work):
    picture("a.jpg")
    xml("a.xml", CAT, thing(" Cat", 1, 1, 9, 9))
    found = Boxed(work, "voc")
    assert len(found.classes) == 1
    assert len(found.boxes["a.jpg"]) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY e "cat">]><annotation>&e;</annotation>', "declares XML entities"),
        ("<annotation>\n<object>\n</annotation>", "not valid XML: mismatched tag: line 3"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(work, content, message):
    picture("a.jpg")
    text("a.xml", content)
    with pytest.raises(UserError, match=f"a.xml.*{message}"):
        Boxed(work, "voc")


def test_objects_in_a_wrapper_are_read_and_a_second_box_is_listed(work):
    picture("a.jpg")
    twice = thing("dog", 1, 1, 9, 9, more=bndbox(2, 2, 8, 8))
    text(
        "a.xml",
        f'\n<?xml version="1.0"?><annotation><objects>{CAT}\n{twice}</objects></annotation>',
    )
    found = Boxed(work, "voc")
    assert [box[0] for box in found.boxes["a.jpg"]] == ["cat", "dog"]
    assert found.unusable == ["a.xml, line 3: it is a second box of one object"]


def test_a_folder_about_test_tubes_is_no_split(work):
    for folder in ("beaker", "test tube"):
        picture(f"{folder}/a.jpg")
        xml(f"{folder}/a.xml", CAT)
    assert Boxed(work, "voc").counts == (2, 0, 0)
