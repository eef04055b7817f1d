"""A detector on tiles of large photos."""

import shutil
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import trainmake
from support.tasks import configure_detector, scene
from trainmake.datasets.photos.things_demo import Scene, write_voc
from trainmake.tables import masks
from trainmake.tasks.detection import tiles


@given(st.integers(0, 10_000))
def test_things_of_any_size_come_out_whole_and_once_however_the_tiles_cut_them(seed):
    random, size = np.random.default_rng(seed), (500, 400)
    starts = random.uniform(0, 300, (4, 2))
    truth = np.column_stack(
        [range(4), starts, (starts + random.uniform(8, 300, (4, 2))).clip(0, size), [0.9] * 4]
    )
    windows, found = masks.tiles(*size, 128, tiles.OVERLAP), []
    for window in windows:
        seen = truth.copy()
        seen[:, 1:5] = truth[:, 1:5].clip(window[:2] * 2, window[2:] * 2)
        found.append(seen[(seen[:, 3:5] > seen[:, 1:3]).all(1)])
    joined = tiles.merged(found, windows, size)
    np.testing.assert_allclose(joined[joined[:, 0].argsort()], truth, rtol=1e-5)


def mosaic(number):
    image, boxes = Image.new("RGB", (360, 240)), []
    for place in range(6):
        x, y = place % 3 * 120, place // 3 * 120
        _, part, own = scene(6 * number + place, (120, 120))
        image.paste(part, (x, y))
        boxes += [
            (name, left + x, top + y, right + x, bottom + y)
            for name, left, top, right, bottom in own
        ]
    return Scene(f"{number}.jpg", image, boxes)


def test_a_tiled_detector_answers_and_is_evaluated_on_whole_photos(exported, as_json):
    work = exported("detection")
    shutil.copy("results/models/m/model.safetensors", "first.safetensors")
    shutil.rmtree("data")
    Path("data").mkdir()
    write_voc(Path("data"), map(mosaic, range(12)))
    configure_detector(work, {"tile": 128}, m={"steps": 30, "init_from": "first.safetensors"})
    assert work.build("m.onnx")["summary"]["metadata"]["tile"] == 128
    _, image, wanted = mosaic(50)
    best = trainmake.load("results/m.onnx", threshold=0.1)(image).boxes[: len(wanted)]
    corners = np.array([[box.left, box.top, box.right, box.bottom] for box in best])
    assert all(np.abs(corners - true[1:]).max(1).min() < 6 for true in wanted)
    (found,) = as_json("evaluate", "results/m.onnx", "--data", "things", "--split", "val")[1][
        "files"
    ]
    assert found["photos"] * 6 == work.meta("models/m")["summary"]["n_held_out"]
    assert found["scores"]["box_map50"] > 0.9
