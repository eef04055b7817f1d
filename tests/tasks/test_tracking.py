"""Following objects through a video, and counting them across lines."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import trainmake
from support.datasets import clip
from support.tasks import COLOURS
from trainmake.answers import TrackedBox
from trainmake.decoders import video
from trainmake.errors import UserError
from trainmake.tasks.detection.crossings import LineCounter


def counted(centres, line=(50, 0, 50, 100), patience=5):
    counter = LineCounter(line, patience)
    for centre in centres:
        x, y = centre or (0, 0)
        box = TrackedBox(
            id=1, label="a", score=1, left=x - 10, top=y - 20, right=x + 10, bottom=y + 20
        )
        counter.update([box] if centre else [])
    return tuple(counter.totals().values()), counter


@pytest.mark.parametrize(
    ("centres", "totals"),
    [
        ([(30, 50), (70, 50)], (1, 0)),
        ([(70, 50), (30, 50), (70, 50), (30, 50)], (1, 2)),
        ([(30, 50), (49, 50), (51, 50), (49, 50), (51, 50), (70, 50)], (1, 0)),
        ([(30, 50), (51, 50), (30, 50)], (0, 0)),
        ([(30, 50), (30, 150), (70, 150), (70, 50)], (0, 0)),
        ([(30, 50), None, None, (70, 50)], (1, 0)),
        ([(30, 50), *[None] * 6, (70, 50)], (0, 0)),
    ],
    ids=["once", "to and fro", "standing", "turning", "around the end", "hidden", "forgotten"],
)
def test_crossings(centres, totals):
    assert counted(centres)[0] == totals
    assert counted(centres, (50, 100, 50, 0))[0] == totals[::-1]


def test_a_thing_that_has_left_takes_no_memory():
    assert counted([(30, 50), *[None] * 6])[1]._seen == {}


def frames():
    """Red walks right along the top, and blue walks left below it."""
    for step in range(20):
        pixels = np.random.default_rng(step).integers(110, 140, (120, 160, 3), np.uint8)
        for colour, top, left in zip(
            COLOURS.values(), (10, 70), (10 + 5 * step, 115 - 5 * step), strict=True
        ):
            pixels[top : top + 36, left : left + 36] = colour
        yield pixels


@pytest.mark.parametrize("given", ["in.mp4", "in"])
def test_predict_gives_ids_in_mots_form_and_totals_in_place_of_frames(exported, as_json, given):
    exported("detection")
    clip("in.mp4", list(frames()))
    Path("in").mkdir()
    for number, pixels in enumerate(frames()):
        Image.fromarray(pixels).save(f"in/{number}.png")
    lines = ("--line", "80,0,80,120", "--line", "80,0,80,60")
    status, said = as_json("predict", "results/m.onnx", given, "--track", *lines)
    (result,) = said["results"]
    assert (status, said["crossings"], result["objects"]) == (0, {"forward": 2, "back": 1}, 2)
    assert result["lines"][1]["classes"] == {"=red": {"forward": 1, "back": 0}}
    rows = np.loadtxt("results/predictions/m-in.tracks.txt", delimiter=",")
    assert (rows.shape, rows[0, 0], set(rows[:, 1])) == ((40, 10), 1, {1, 2})
    assert video.survey(Path("results/predictions/m-in.mp4"))["frames"] == 20


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1,2,3", "two different points"),
        ("0.5,0,0.5,1", "needs pixels"),
        ("900,0,900,9", "160x120"),
    ],
)
def test_a_wrong_line_is_refused(exported, command, line, cause):
    exported("detection")
    clip("in.mp4", list(frames())[:2])
    assert cause in command("predict", "results/m.onnx", "in.mp4", "--line", line, ok=False)


def test_load_tracks_a_cameras_frames(exported):
    exported("detection")
    *_, last = map(trainmake.load("results/m.onnx").tracker((80, 0, 80, 120)), frames())
    assert (last.crossings, {box.id for box in last.boxes}) == ({"forward": 1, "back": 1}, {1, 2})
    with pytest.raises(UserError, match="frame_rate"):
        trainmake.load("results/m.onnx").tracker(frame_rate=0)
