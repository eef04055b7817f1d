"""No label is guessed in silence: a reading is right, or it is questioned with advice that works."""

import re
import shutil
from pathlib import Path

import pytest
import yaml
from PIL import Image

from support.datasets import Indexed, afresh, noise
from trainmake.errors import UserError


def advice(message, key):
    """Each line of config for `key` that a message offers."""
    return [yaml.safe_load(line) for line in re.findall(rf"`({key}: [^`]+)`", message)]


def table(work, header, rows, **settings):
    """A manifest of 24 photos, each with the next of `rows` after its name."""
    afresh(*(f"{n}.png" for n in range(24)))
    lines = [f"{n}.png,{rows[n % len(rows)]}" for n in range(24)]
    Path("data/labels.csv").write_text("\n".join([f"file,{header}"] * bool(header) + lines))
    return Indexed(work, **{"manifest": "labels.csv"} | settings)


def test_advice_never_trains_on_a_test_table(work, case):
    case("manifest_advice_names_test")
    both = {"manifest": {"train": "anno_train.csv", "test": "anno_test.csv"}}
    assert advice(Indexed(work).warnings, "manifest") == [both]
    Path("data/anno_train.csv").unlink()
    found = Indexed(work, recipe="classifier")
    assert (advice(found.warnings, "manifest"), found.classes) == ([], [])


def test_roboflows_copies_stay_together_and_given_splits_stay_as_they_are(work, case):
    case("leak_roboflow_copies")
    found = Indexed(work, val_fraction=0.3)
    assert len({(name.partition(".rf.")[0], split) for name, split in found.splits.items()}) == 40
    assert (found.counts[1] > 0, found.warnings) == (True, "")
    Path("data/valid/ripe").mkdir(parents=True)
    shutil.move(min(Path("data/train/ripe").iterdir()), "data/valid/ripe")
    found = Indexed(work)
    (moved,) = (item for item in found.items if item["split"] == "val")
    assert moved["twin"].partition(".rf.")[0] == moved["id"].partition(".rf.")[0].replace(
        "valid", "train"
    )


def test_a_mask_that_shares_its_photos_name_is_no_photo(work):
    afresh(*(f"{kind}/{n}.{end}" for kind in "ab" for n in range(4) for end in ("jpg", "png")))
    assert len(Indexed(work).items) == 16
    for path in Path("data").glob("*/*.png"):
        Image.new("L", (12, 12), path.parent.name == "a").save(path)
    found = Indexed(work)
    assert {Path(name).suffix for name in found.labels} == {".jpg"}
    assert all("mask" in item for item in found.items)
    assert "8 files are the masks" in Indexed(work, masks=None).warnings


@pytest.mark.parametrize("folder", ["unlabelled", "Unlabeled", "no label", "to_sort", "untagged"])
def test_a_folder_whose_name_says_that_it_is_no_class_is_none(work, folder):
    afresh("cat/1.png", "dog/1.png", f"{folder}/1.png")
    assert Indexed(work).classes == ["cat", "dog"]
    assert folder in Indexed(work, splits={}).classes


@pytest.mark.parametrize(
    ("header", "rows", "words"),
    [
        ("label", ["cat", "dog", "cat dog"], "look like combinations"),
        ("label", ["cat", "dog", "cat_dog"], "label_separator: '_'"),
        ("label", ['"{""choices"": [""cat""]}"', "dog"], "classes are JSON"),
        ("animal,occluded,truncated,hard", ["cat,0,1,0", "dog,1,0,0", "cat,0,0,1"], "0.png is cat"),
        (
            "a,b,c,d",
            ["1,0,0,1"] * 5 + ["0,1,1,0"] * 5 + ["0,1,0,?"],
            "column d of labels.csv looks like one more",
        ),
        ("a,b,c", ["1,0,0"] * 5 + ["0,1,1"] * 5 + ["0,1,n/a"], "also holds n/a"),
        ("a,b,c,split", ["1,0,0,0", "0,1,0,0", "0,0,1,1"], "a class or the split"),
        ("", ["0,5,x", "0,6,y", "2,6,x"], "`columns: {label: 4}`, 0.png is x"),
    ],
)
def test_a_table_with_another_plausible_reading_is_questioned(work, header, rows, words):
    assert words in table(work, header, rows).doubt


def test_a_line_of_totals_does_not_hide_the_columns_of_marks(work):
    table(work, "a,b,c", ["1,0,0", "0,1,0", "0,0,1"])
    with Path("data/labels.csv").open("a") as file:
        file.write("\nTotal,8,8,8")
    found = Indexed(work, manifest="labels.csv")
    assert (found.classes, found.doubt, "Total (" in found.warnings) == (
        ["a", "b", "c"],
        None,
        True,
    )


def test_each_reading_that_is_offered_can_be_chosen(work):
    header, rows = "no,a b,true", ["cat,p,u", "dog,q,u", "cat,r,v"]
    offered = advice(table(work, header, rows).doubt, "columns")
    found = sorted(table(work, header, rows, **each).classes for each in offered)
    assert found == [["cat", "dog"], ["p", "q", "r"], ["u", "v"]]


@pytest.mark.parametrize(
    ("header", "rows", "words"),
    [
        ("a,b,c", ["1,0,1", "0,1,1"], "every photo has c"),
        (
            "label,checked",
            ["cat,1", "dog,0", "dog,1"],
            "column checked of labels.csv holds yes or no",
        ),
    ],
)
def test_a_constant_class_and_an_unread_column_of_marks_are_warned_of(work, header, rows, words):
    found = table(work, header, rows)
    assert (words in found.warnings, found.doubt) == (True, None)


def test_a_table_beside_class_folders_matters_only_if_it_disagrees(work):
    afresh(*(names := [f"{kind}/{kind}{n}.png" for kind in ("cat", "dog") for n in range(12)]))
    (path := Path("data/labels.csv")).write_text("".join(f"{n},{n[0]}\n" for n in names))
    found = Indexed(work)
    assert (found.warnings, found.doubt) == ("", None)
    path.write_text("".join(f"{name},{place % 3}\n" for place, name in enumerate(names)))
    assert "labels.csv names these photos" in Indexed(work).warnings
    path.write_text(f"file,label\n{path.read_text()}")
    doubt = Indexed(work).doubt
    assert Indexed(work, **advice(doubt, "manifest")[0]).classes == ["0", "1", "2"]
    assert Indexed(work, **advice(doubt, "ignore")[0]).doubt is None


def test_numbered_parts_are_no_classes_unless_the_config_says_so(work):
    afresh(*(f"images_00{part}/{part}{n}.png" for part in (1, 2) for n in range(12)))
    assert "parts of one download" in Indexed(work).doubt
    assert Indexed(work, label_folder="first", val_fraction=0.5).doubt is None


def test_a_pattern_labels_the_files_of_a_bare_list_too(work):
    afresh("cat.1.png", "dog.1.png", "dog.2.png")
    Path("data/list.txt").write_text("cat.1.png\ndog.2.png")
    found = Indexed(work, manifest="list.txt", label_pattern=r"(\w+)\.\d+\.png")
    assert found.labels == {"cat.1.png": "cat", "dog.2.png": "dog"}
    with pytest.raises(UserError, match="label_pattern captures nothing"):
        Indexed(work, label_pattern="(bird)")


def test_groups_that_differ_only_in_their_folders_are_one_scene_and_the_docs_pattern_makes_them_one_group(
    work,
):
    for name in (f"{kind}/p{n}_1.jpg" for kind in ("sick", "well") for n in range(20)):
        noise(name)
    found = Indexed(work, group_pattern=r"(.*)_\d+\.jpg", val_fraction=0.4)
    assert len({(Path(name).name, split) for name, split in found.splits.items()}) == 20
    page = (Path(__file__).parents[2] / "docs/inputs.md").read_text()
    found = Indexed(
        work, group_pattern=re.search("group_pattern: '(.*?)'", page)[1], val_fraction=0.4
    )
    assert (found.summary["n_groups"], found.warnings) == (20, "")


@pytest.mark.parametrize(
    ("train", "test", "line"),
    [
        ("meta/train.txt", "meta/test.txt", "{name}"),
        ("TrainImages.txt", "TestImages.txt", "{name}"),
        ("trainval.csv", "testlist.csv", "{name},{kind}"),
    ],
)
def test_a_published_split_beside_class_folders_is_named_with_the_line_that_keeps_it(
    work, train, test, line
):
    afresh(*(names := [f"{kind}/{kind}{n}.png" for n in range(20) for kind in ("cat", "dog")]))
    Path("data/meta").mkdir()
    Path("data/LICENSE.txt").write_text("".join(f"{name} CC-BY by {name[-5]}\n" for name in names))
    assert Indexed(work).warnings == ""
    for path, listed in ((train, names[:30]), (test, names[30:])):
        Path("data", path).write_text("\n".join(line.format(name=n, kind=n[:3]) for n in listed))
    found = Indexed(work, **advice(Indexed(work).warnings, "manifest")[0])
    assert (found.classes, found.counts[2], found.warnings) == (["cat", "dog"], 10, "")


@pytest.mark.parametrize("flag", ["test", "is_training_image"])
def test_a_flag_that_may_be_the_split_is_asked_about(work, flag):
    header, rows, columns = f"kind,{flag}", ["cat,1", "dog,1", "cat,0", "dog,0"], {"label": "kind"}
    chosen = advice(table(work, header, rows, columns=columns).doubt, "columns")[0]
    assert table(work, header, rows, val_fraction=0, **chosen).counts[0] == 12


def test_a_split_column_with_an_odd_value_is_still_the_split(work):
    with pytest.raises(UserError, match="'extra' is no split"):
        table(work, "label,phase", ["a,train", "b,train", "a,test", "b,extra"])


def test_row_numbers_do_not_stand_in_for_names_that_match_no_file(work):
    afresh("1.png", "2.png")
    lines = (
        "id,image,label\n1,/data/upload/1/ab12cd00-2.png,cat\n2,/data/upload/1/ab12cd01-1.png,dog"
    )
    Path("data/a.csv").write_text(lines)
    assert Indexed(work, manifest="a.csv").labels == {"1.png": "dog", "2.png": "cat"}
    Path("data/a.csv").write_text(lines.replace("/data/upload/1/", ""))
    with pytest.raises(UserError, match="column image names pictures that are not in `path`"):
        Indexed(work, manifest="a.csv")


def test_names_with_spaces_and_kinds_of_copy_are_not_taken_for_classes_in_silence(work):
    assert (
        "more words after column 2" in table(work, "", ["Boeing,737", "Boeing,747", "A320"]).doubt
    )
    afresh(*(f"{top}/{name}/1.png" for top in ("colour", "grey", "cut") for name in "abc"))
    assert "label_folder: last" in Indexed(work).doubt
