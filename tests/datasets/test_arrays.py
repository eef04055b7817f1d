import fcntl
import gc
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

from trainmake.datasets.dloc.demo import save_v73, simulate
from trainmake.datasets.frames import demo as screens
from trainmake.decoders import mat
from trainmake.errors import UserError

SAVERS = {
    "5": scipy.io.savemat,
    "7": lambda path, values: scipy.io.savemat(path, values, do_compression=True),
    "7.3": save_v73,
}


def features(work, variables, version="7.3"):
    Path("maps").mkdir(exist_ok=True)
    SAVERS[version](Path("maps/a.mat"), variables)
    save_v73(Path("maps/c.mat"), simulate(2, 9))
    return read(work)


def read(work):
    work.configure(datasets={"maps": {"kind": "dloc", "path": "maps", "train": "a.mat"}}).build(
        "samples/maps"
    )
    return work.array("samples/maps/features.npy")[:-2]


@pytest.mark.parametrize("version", SAVERS)
@pytest.mark.parametrize(("count", "dtype"), [(5, np.float32), (5, np.float64), (1, np.float32)])
def test_each_version_precision_and_a_squeezed_sample_are_read(work, version, count, dtype):
    maps = simulate(count, 0)
    saved = {
        name.replace("_w_", "_with_"): values.astype(dtype).squeeze()
        for name, values in maps.items()
    } | {"extra": np.eye(2)}
    assert (features(work, saved, version) == maps["features_w_offset"]).all()
    assert (work.array("samples/maps/location.npy")[:count, 0] == maps["labels_gaussian_2d"]).all()
    assert work.lines("samples/maps/rows.jsonl")[count] == {"id": "c.mat:0", "split": "val"}


@given(
    st.tuples(*[st.integers(1, side) for side in (7, 5, 3, 9)]) | st.none(),
    st.sampled_from([64, 900, 1 << 20]),
    st.booleans(),
)
def test_any_chunking_and_tile_size_gives_the_same_rows(
    tmp_path_factory, monkeypatch, chunks, tile_bytes, shuffle
):
    folder, values = tmp_path_factory.mktemp("mat"), np.random.default_rng(0).random((9, 3, 5, 7))
    with h5py.File(folder / "a.mat", "w") as file:
        file.create_dataset(
            "v",
            data=values.T,
            **({"chunks": chunks, "compression": "gzip", "shuffle": shuffle} if chunks else {}),
        )
    monkeypatch.setattr(mat, "TILE_BYTES", tile_bytes)
    variable = mat.Variable(folder / "a.mat", "v", values.shape, folder, 2)
    assert all(
        (variable.row(row) == values[row].astype(np.float32)).all() for row in (0, 1, 5, 8, 2)
    )


def test_files_that_matlab_wrote_are_read(shared, tmp_path):
    for path in shared.glob("data/mat/test3dmatrix*"):
        variable = mat.Variable(path, "test3dmatrix", mat.shapes(path)["test3dmatrix"], tmp_path, 1)
        assert (variable.row(1) == np.arange(1, 25).reshape((2, 3, 4), order="F")[1]).all()
    path = shared / "data/mat/testhdf5_7.4_GLNX86.mat"
    assert np.allclose(
        mat.Variable(path, "testdouble", mat.shapes(path)["testdouble"], tmp_path, 1).row(0),
        np.arange(9) * np.pi / 4,
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda maps: maps.pop("labels_gaussian_2d"),
            "no variable labels_gaussian_2d. It has: features_w_offset, features_wo_offset",
        ),
        (
            lambda maps: maps.update(labels_gaussian_2d=maps["labels_gaussian_2d"][1:]),
            "the shapes disagree",
        ),
        (
            lambda maps: maps["features_w_offset"][3].fill(np.nan),
            "features_w_offset has NaN or infinity in row 3",
        ),
    ],
)
def test_a_faulty_mat_file_stops(work, change, message):
    change(maps := simulate(5, 0))
    with pytest.raises(UserError, match=message):
        features(work, maps)


def test_a_chunk_that_a_damaged_index_has_lost_is_not_read_as_zeros(work):
    features(work, simulate(3, 0))
    gc.collect()
    opened = h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_FILE)
    data = bytearray(Path("maps/a.mat").read_bytes())
    data[data.index(b"TREE\x01") + 49] ^= 0x55  # in the first chunk's position
    Path("maps/a.mat").write_bytes(data)
    with pytest.raises(UserError, match="is damaged"):
        read(work)
    assert h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_FILE) == opened


@given(st.sampled_from(["7", "7.3"]), st.floats(0, 0.999), st.booleans())
def test_a_damaged_mat_file_gives_a_clear_error_or_the_right_rows(work, version, share, truncate):
    features(work, maps := simulate(3, 0), version)
    data = bytearray(Path("maps/a.mat").read_bytes())
    at = int(share * len(data))
    data[at:] = b"" if truncate else bytes([data[at] ^ 0x55]) + data[at + 1 :]
    Path("maps/a.mat").write_bytes(data)
    try:
        found = read(work)
    except UserError:
        return
    assert (found == maps["features_w_offset"]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda: shutil.copy("screens/states.npy", "screens/frames.mem"),
            r"frames.mem has \d+ bytes, but 12 frames of 96x64x3",
        ),
        (lambda: Path("screens/hint/000007.png").unlink(), "hints are missing: hint/000007.png"),
        (lambda: Path("screens/hint/000007.png").write_bytes(b""), "000007.png: empty file"),
        (
            lambda: np.save("screens/states.npy", np.where(np.arange(12) == 4, np.nan, 0)),
            "NaN or infinity in row 4",
        ),
    ],
)
def test_a_faulty_frames_folder_stops(work, change, message):
    Path("screens").mkdir()
    screens.draw(Path("screens"), 12)
    change()
    with pytest.raises(UserError, match=message):
        work.configure(datasets={"screens": {"kind": "frames", "path": "screens"}}).build(
            "samples/screens"
        )


def test_a_mat_file_is_read_without_a_lock(tmp_path):
    save_v73(tmp_path / "a.mat", {"a": np.ones((3, 2))})
    with (tmp_path / "a.mat").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert mat.shapes(tmp_path / "a.mat") == {"a": (3, 2)}
        assert mat.Variable(tmp_path / "a.mat", "a", (3, 2), tmp_path, 1).row(2).tolist() == [1, 1]
