import pytest

from trainmake.datasets.survey.pairing import Pairer


@pytest.mark.parametrize(
    ("folder", "with_namesake", "without", "wanted"),
    [
        ("a", ["a", "b"], [], ["a"]),
        ("b", ["a"], ["b"], []),
        ("b/train", ["train/a", "train/b"], [], ["train/b"]),
        ("b/train", ["train/a"], ["train/b"], []),
        ("1/2", ["1/2", "2/1"], [], ["1/2"]),
        ("drawn/b", ["raw/a", "raw/b"], [], ["raw/b"]),
        ("drawn/val", ["training/train"], [], []),
        ("drawn", ["a", "b"], [], ["a", "b"]),
    ],
)
def test_a_file_goes_to_the_namesake_whose_folders_are_most_like_its_own(
    folder, with_namesake, without, wanted
):
    photos = [f"{each}/7.jpg" for each in with_namesake] + [f"{each}/8.jpg" for each in without]
    pairs = Pairer([photos]).pairs([f"{folder}/7.xml"]).values()
    found = [photo for pair in pairs for photo in pair.photos]
    assert sorted(found) == [f"{each}/7.jpg" for each in wanted]
