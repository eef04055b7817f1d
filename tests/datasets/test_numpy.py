from pathlib import Path

import numpy as np
import pytest

from support.datasets import Indexed
from trainmake.decoders import npy
from trainmake.errors import UserError

X = np.random.default_rng(0).random((40, 3, 2))
Y = np.arange(40) % 3


@pytest.fixture(autouse=True)
def small_slabs(work, monkeypatch):
    monkeypatch.setattr(npy, "_SLAB_BYTES", 150)
    Path("data").mkdir()
    np.save("data/x.npy", X)
    np.save("data/y.npy", Y)


def cached(work, **settings):
    found = Indexed(work, kind="arrays", **settings)
    work.build("samples/d")
    return found, *(work.array(f"samples/d/{name}.npy") for name in "xy")


@pytest.mark.parametrize("x", [X, X.astype(">f4"), np.asfortranarray(X)])
@pytest.mark.parametrize(
    "settings",
    [
        {"arrays": {"x": "other.npy", "y": "y.npy"}},
        {"arrays": {"y": "all.npz", "x": "all.npz:inputs"}},
        {"path": "data/all.npz", "arrays": {"x": "inputs", "y": "y"}},
    ],
)
def test_each_way_of_saving_gives_the_same_rows_and_split(work, x, settings):
    clean = Indexed(work, kind="arrays").splits
    np.save("data/other.npy", x)
    np.savez_compressed("data/all.npz", inputs=x, y=Y)
    found, xs, ys = cached(work, **settings)
    assert (xs.dtype, found.splits) == (np.float32, clean)
    assert (xs == X.astype(np.float32)).all()
    assert (ys == Y).all()


def test_splits_can_be_given_and_text_becomes_numbers(work):
    names = np.array(["owl", "cat", "dog"])[Y]
    np.savez("data/a.npz", x1=X[:30], x2=X[30:], y1=names[:30], y2=names[30:])
    arrays = {n: {"val": f"a.npz:{n}2", "train": f"a.npz:{n}1"} for n in "xy"}
    found, xs, ys = cached(work, arrays=arrays)
    assert found.counts == (27, 10, 3)
    assert (np.array(found.layout["arrays"]["y"]["names"])[ys] == names).all()
    assert (xs == X.astype(np.float32)).all()


def test_groups_and_repeated_rows_stay_together_whatever_the_labels(work):
    np.save("data/x.npy", np.concatenate([X[:20], X[:20]]))
    splits = list(Indexed(work, kind="arrays", val_fraction=0.5).splits.values())
    assert splits[:20] == splits[20:] != ["train"] * 20
    np.save("data/x.npy", X)
    found = Indexed(work, kind="arrays", group="y.npy", val_fraction=0.5)
    assert len({(Y[row], split) for row, split in found.splits.items()}) == 3


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: np.save("data/y.npy", Y[:-1]), r"x\.npy has 40, data/y\.npy has 39"),
        (
            lambda: np.save("data/y.npy", np.where(np.arange(40) == 33, np.nan, 1)),
            "NaN or infinity in row 33",
        ),
        (lambda: np.save("data/y.npy", Y.astype(object)), "Python objects, which are never loaded"),
        (lambda: np.save("data/y.npy", Y + 1j), "holds complex128"),
        (
            lambda: Path("data/x.npy").write_bytes(Path("data/x.npy").read_bytes()[:-9]),
            "is damaged",
        ),
        (lambda: Path("data/x.npy").write_text("1,2,3"), "is not a NumPy file"),
        (lambda: Path("data/x.npy").unlink(), r"has no x\.npy\. Its NumPy files: y\.npy"),
    ],
)
def test_arrays_that_cannot_be_used_stop_at_the_index(work, write, message):
    write()
    with pytest.raises(UserError, match=message):
        Indexed(work, kind="arrays")


def test_one_hot_labels_that_are_wider_than_the_input_do_not_decide_the_split(work):
    clean = Indexed(work, kind="arrays").splits
    np.save("data/y.npy", np.eye(10)[Y])
    assert Indexed(work, kind="arrays").splits == clean
