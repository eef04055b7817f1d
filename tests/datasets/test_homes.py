import pytest

from trainmake.datasets.homes import Home, PhotoFinder
from trainmake.datasets.split_names import split_of_folder


def home(folder):
    return Home(tuple(filter(None, folder.split("/"))), split_of_folder(folder))


@pytest.mark.parametrize(
    ("folder", "with_namesake", "without", "wanted"),
    [
        ("a", ["a", "b"], [], ["a"]),
        ("b", ["a"], ["b"], []),
        ("b/train", ["train/a", "train/b"], [], ["train/b"]),
        ("b/train", ["train/a"], ["train/b"], []),
        ("1/2", ["1/2", "2/1"], [], ["1/2"]),
        ("1/2", ["2/1"], ["1/2"], []),
        ("drawn/b", ["raw/a", "raw/b"], [], ["raw/b"]),
        ("drawn/val", ["training/train"], [], []),
        ("", ["a", "b"], [], ["a", "b"]),
    ],
)
def test_a_file_goes_to_the_namesake_whose_folders_are_most_like_its_own(
    folder, with_namesake, without, wanted
):
    keys = dict.fromkeys(with_namesake, "7") | dict.fromkeys(without, "8")
    finder = PhotoFinder(keys, {each: home(each) for each in keys})
    assert finder.nearest("7", home(folder)) == wanted
