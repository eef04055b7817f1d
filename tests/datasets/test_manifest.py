"""One manifest in the ways that people and spreadsheets save it."""

import csv
import io
import json
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.datasets import Indexed, afresh
from trainmake.errors import UserError

HEADER = ["image", "label", "group", "split"]
ROWS = [
    ["photos/001.png", "red fox", "p1", "train"],
    ["photos/002.png", "café, dark", "p1", "train"],
    ["photos/a b.png", "red fox", "p2", "train"],
    ["photos/d'é.png", "café, dark", "p3", "val"],
    ["photos/e.png", "", "p4", "test"],
]
CLEAN = [(name, label or None, group, split) for name, label, group, split in ROWS]


@pytest.fixture(autouse=True)
def photos(work):
    afresh(*(row[0] for row in ROWS))


def text(rows=ROWS, header=HEADER, **dialect):
    csv.writer(written := io.StringIO(), **dialect).writerows([header, *rows] if header else rows)
    return written.getvalue()


def index(work, content, name="labels.csv", encoding="utf-8", **settings):
    Path("data", name).write_bytes(
        content.encode(encoding) if isinstance(content, str) else content
    )
    return Indexed(work, **{"manifest": name} | settings)


def rows(found):
    return [(i["id"], i.get("label"), i.get("group"), i["split"]) for i in found.items]


def named(change):
    return text([[change(row[0]), *row[1:]] for row in ROWS])


@given(
    delimiter=st.sampled_from(",;\t|"),
    lineterminator=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    order=st.permutations(range(4)),
    shuffled=st.permutations(ROWS),
    above=st.sampled_from(
        [[], [["Field survey, 2026"]], [["Survey"], [], ["", "", ""]], [["sep=;"]]]
    ),
    before=st.sampled_from([[], [""]]),
    case=st.sampled_from([str, str.upper, str.title]),
)
def test_any_mix_of_a_spreadsheets_habits_gives_the_clean_result(
    work, encoding, order, shuffled, above, before, case, **dialect
):
    table = [[*before, *(row[n] for n in order), ""] for row in [[*map(case, HEADER)], *shuffled]]
    content = text([*above, *table[:2], [], ["", ""], *table[2:]], None, **dialect)
    assert rows(index(work, content, encoding=encoding)) == CLEAN


@pytest.mark.parametrize(
    "content",
    [
        named(lambda name: name.replace("/", "\\")),
        named(str.upper),
        named(lambda name: name.removeprefix("photos/")),
        named(lambda name: name.removeprefix("photos/").removesuffix(".png").lstrip("0")),
        named(lambda name: f" ./{name} "),
        named(lambda name: "C:\\Users\\me\\" + name.replace("/", "\\")),
        named(lambda name: f"https://example.org/{name.replace(' ', '%20')}?size=2"),
        text(header=["File Name", "class_name", "Patient ID", "Subset"]),
        text([[n, *row] for n, row in enumerate(ROWS)], ["", *HEADER]),
        text([[*row[:3], {"val": "Validation"}.get(row[3], row[3])] for row in ROWS]),
        text([*ROWS[:2], HEADER, *ROWS[1:]]),
        text([[*row, len(row[1])] for row in ROWS], [*HEADER, "class_id"]),
    ],
)
def test_other_spellings_of_names_and_columns_give_it_too(work, content):
    assert rows(index(work, content)) == CLEAN


def test_json_lines_and_parquet_give_it_too(work, monkeypatch):
    records = [dict(zip(HEADER, row, strict=True)) for row in CLEAN]
    assert rows(index(work, "\n\n".join(map(json.dumps, records)), "labels.jsonl")) == CLEAN
    pyarrow.parquet.write_table(pa.Table.from_pylist(records), "data/labels.parquet")
    assert rows(Indexed(work, manifest="labels.parquet")) == CLEAN
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(UserError, match="pip install pyarrow"):
        Indexed(work, manifest="labels.parquet")


def test_columns_are_named_or_numbered_and_a_manifest_may_lie_outside(work):
    columns = {"file": 1, "label": 2, "group": "3", "split": 4}
    assert rows(index(work, text(header=None), columns=columns)) == CLEAN
    content = text(header=["a", "kind", "plant", "part"])
    assert "columns kind, plant" in index(work, content).summary["no_classifier"]
    columns = {"label": "kind", "group": "Plant"}
    assert rows(index(work, content, "../labels.csv", columns=columns)) == CLEAN
    assert (
        rows(Indexed(work, manifest=str(Path("labels.csv").absolute()), columns=columns)) == CLEAN
    )


@pytest.mark.parametrize("line", ["{} {}", "{}, {}, 5", "{}\t{}.0"])
def test_one_list_a_split_without_a_header_orders_its_classes_by_number(work, line):
    afresh("train/1.png", "train/2.png", "train/3.png", "val/1.png")
    Path("data/val.txt").write_text(line.format("1.png", 2))
    content = "\n".join(line.format(f"{n}.png", label) for n, label in ((1, 10), (2, 2), (3, 2)))
    found = index(work, content, "train.txt", manifest={"train": "train.txt", "val": "val.txt"})
    assert found.labels == {
        "train/1.png": "10",
        "train/2.png": "2",
        "train/3.png": "2",
        "val/1.png": "2",
    }
    assert (found.classes, found.counts) == (["2", "10"], (3, 1, 0))


def test_a_bare_list_takes_its_classes_from_the_folders(work):
    afresh("images/pie/1.png", "images/soup/1.png", "images/soup/2.png")
    found = index(work, "pie/1\nsoup/1\n", "list.txt")
    assert found.labels == {"images/pie/1.png": "pie", "images/soup/1.png": "soup"}


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ("file,label\n001,cat;dog\n002,dog\ne,", {}),
        ('file,label\n001,"cat, dog"\n002,dog\ne,', {}),
        ("file,tags\n001,cat dog\n002,dog\ne,", {}),
        ("file,label\n001,\"['cat', 'dog']\"\n002,['dog']\ne,[]", {}),
        ("file,cat,dog\n001,1,1\n002,0,1\ne,0,0", {}),
        ("file,cat,dog\n001,x,x\n002,,x\ne,,", {"columns": {"label": ["cat", "dog"]}}),
        ("file,label\n001,cat+dog\n002,dog\ne,", {"label_separator": "+"}),
        ("file,label\n001,cat\n001,dog\n002,dog\ne,", {"multilabel": True}),
    ],
)
def test_several_labels_are_read_in_each_form(work, content, settings):
    found = index(work, content, **settings)
    assert (list(found.labels.values()), found.layout["multilabel"]) == (
        [["cat", "dog"], ["dog"], []],
        True,
    )


def test_letter_case_in_labels_is_merged_with_a_warning_except_for_single_letters(work):
    found = index(work, "file,label\n001,Fox\n002,fox\na b,fox\ne,A\nd'é,a")
    assert (found.classes, "fox = Fox" in found.warnings) == (["A", "a", "fox"], True)


def test_a_missing_file_is_named_and_takes_no_namesakes_place(work):
    afresh("cat/1.png", "cat/2.png", "dog/2.png")
    found = index(work, "file,label\ndog/1.png,dog\ncat/2.png,cat\nTotal,2")
    assert [item["id"] for item in found.items if item["sha256"]] == ["cat/2.png"]
    assert (found.classes, "dog/1.png (labels.csv, line 2)" in found.warnings) == (["cat"], True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "file,label\n001,cat\n001,dog",
            "line 2 and line 3 give photos/001.png the labels cat, dog",
        ),
        ("file,label\n001,cat\n002,cat, black", "line 3: it has 3 cells"),
        ('file,label\n001,"cat\n002,dog', "line 2: its quotes do not pair up"),
        ("file,label,split\n001,cat,trian", "line 2: 'trian' is no split. Did you mean 'train'"),
        ("file,group,split\n001,g,train\n002,g,val", "the group 'g' is in train"),
        ("file,label\nother.png,cat", "names no picture that is in `path`"),
        ("", "is empty"),
        ("\n\n", "names no picture"),
        ("PK\3\4", "is a workbook"),
    ],
)
def test_what_is_ambiguous_stops_with_its_line(work, content, message):
    with pytest.raises(UserError, match=message):
        index(work, content)


def test_a_name_that_fits_two_files_stops(work):
    afresh("a/1.png", "b/1.png")
    with pytest.raises(UserError, match=r"'1\.png' could be a/1\.png, b/1\.png"):
        index(work, "1.png,cat")


@settings(max_examples=120)
@given(
    st.integers(0, 200),
    st.integers(0, 3),
    st.text('",;\n\r\0 []{}x\\/.', max_size=3),
    st.booleans(),
)
def test_a_damaged_manifest_gives_an_error_or_an_index(work, at, cut, put, as_json):
    lines = "\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS)
    content = lines if as_json else text()
    try:
        found = index(
            work, content[:at] + put + content[at + cut :], "a.jsonl" if as_json else "a.csv"
        )
    except UserError:
        return
    assert {item["id"] for item in found.items if item["sha256"]} <= {row[0] for row in ROWS}


def test_a_label_is_the_same_whichever_spaces_and_number_format_it_has(work):
    cells = ["red\xa0fox", "red  fox", "1.20E+01", "１２", "#REF!"]
    found = index(
        work, text([[row[0], cell] for row, cell in zip(ROWS, cells, strict=True)], HEADER[:2])
    )
    assert found.classes == ["12", "red fox"]
    assert "#REF! is read as no value" in found.warnings
    assert "#REF!" in Indexed(work, manifest="labels.csv", placeholders=[]).classes


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("file,species\n1,fox\n2,red fox\n3,fox", ["fox", "red fox", "fox"]),
        ("file,label\n" + "1.png,猫\n2.png,犬\n3.png,猫\n" * 20, ["猫", "犬", "猫"]),
        ("file, A, case, Y\n1,1,0,0\n2,0,1,0\n3,0,0,1", ["A", "case", "Y"]),
        ("image,0,1,2\n1.png,1,0,0\n2.png,0,1,0\n3.png,0,0,1", ["0", "1", "2"]),
        ("file,breed,x,y\n1,pug,4,5\n2,pug,6,5\n3,lab,6,7", ["pug", "pug", "lab"]),
        ("id,image_id,label\n1,3,c\n2,2,b\n3,1,a", ["a", "b", "c"]),
        ("#Image CLASS-ID\n#ID: 1:37 Class ids\n1 5\n2 5\n3 6", ["5", "5", "6"]),
        (
            "3\nBald Male Young \n1.png -1  1  1\n2.png  1 -1 -1\n3.png -1 -1 -1",
            [["Male", "Young"], ["Bald"], []],
        ),
    ],
)
def test_the_tables_of_well_known_downloads_give_their_labels(work, content, labels):
    afresh("1.png", "2.png", "3.png")
    assert list(index(work, content).labels.values()) == labels


def test_a_row_takes_the_widest_group_that_it_fills(work):
    found = index(work, "file,lesion_id,patient_id\n001,a,p\n002,b,p\na b,c,\ne,c,")
    assert [item["group"] for item in found.items] == ["patient_id p"] * 2 + ["lesion_id c"] * 2


def test_files_in_split_folders_keep_those_splits_and_a_bare_test_list_has_no_labels(work):
    afresh("train/1.png", "val/2.png", "test/3.png")
    content = "file,label\n1,a;b\n2,a\n3,b"
    assert list(index(work, content).splits.values()) == ["test", "train", "val"]
    assert index(work, content, columns={"split": None}, val_fraction=0).counts == (3, 0, 0)
    Path("data/test.csv").write_text("file\n3")
    found = index(work, content[:-4], manifest={"train": "labels.csv", "test": "test.csv"})
    assert found.labels["test/3.png"] is None


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["кошка", "собака"]),
        ("cp1250", ["kočka", "żółw"]),
        ("cp1253", ["γάτα", "σκύλος"]),
        ("gbk", ["狗", "猫"]),
        ("shift_jis", ["不良品", "良品"]),
        ("euc_kr", ["개", "고양이"]),
        ("cp1252", ["größe", "weiß"]),
        ("cp1252", ["caffè", "tè"]),
        ("cp1252", ["maçã", "piña"]),
        ("cp1252", ["blåbær", "it’s"]),
    ],
)
def test_a_table_gives_its_names_in_the_encoding_of_its_country(work, encoding, names):
    content = text([[row[0], names[n % 2]] for n, row in enumerate(ROWS[:3])] * 20, HEADER[:2])
    assert index(work, content, encoding=encoding).classes == names
