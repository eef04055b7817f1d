"""Simulated Wi-Fi heat maps of a small room, saved as MATLAB 7.3 does.

Each access point sees the device at a bearing and a range, and sees its reflection in a wall.
A clock offset shifts every range that one access point measures, so only bearings can be trusted.
"""

from collections.abc import Mapping
from pathlib import Path

import h5py
import numpy as np

from trainmake.tables.rows import Array

_HEIGHT, _WIDTH = 25, 41


def simulate(count: int, seed: int) -> dict[str, Array]:
    """Simulate `count` samples of DLoc's variables. Positions are complex numbers, in metres."""
    random = np.random.default_rng([3, seed])
    y, x = np.mgrid[:_HEIGHT, :_WIDTH] * 0.1
    cells, width, height = x + 1j * y, x.max(), y.max()
    right, bottom = width + 0.2, (height + 0.2) * 1j
    points = np.array([-0.2 - 0.2j, right - 0.2j, right + bottom, -0.2 + bottom])
    across, down = (random.uniform(0.2, side - 0.2, (count, 1)) for side in (width, height))
    device = across + 1j * down
    off_floor = device.conj() + 2j * height * (points.imag < 0)
    off_side = -device.conj() + 2 * width * (points.real < 0)
    mirrored = np.where(random.random((count, 4)) < 0.5, off_floor, off_side)
    strengths = (random.uniform(0.6, 1, (count, 4)), random.uniform(0.2, 0.9, (count, 4)))
    paths = [
        (source - points) * np.exp(1j * random.normal(0, 0.02, (count, 4)))
        for source in (device, mirrored)
    ]
    seen = cells - points[:, None, None]

    def heat(offset: Array) -> Array:
        total = np.abs(random.normal(0, 0.03, (count, 4, _HEIGHT, _WIDTH)))
        for path, strength in zip(paths, strengths, strict=True):
            bearing = np.angle(seen / path[..., None, None]) / 0.12
            distance = (np.abs(seen) - (np.abs(path) + offset).clip(0.3)[..., None, None]) / 0.5
            total += strength[..., None, None] * np.exp(-(bearing**2 + distance**2) / 2)
        return np.asarray(total / total.max(axis=(2, 3), keepdims=True), np.float32)

    error = np.abs(cells - device[..., None])
    return {
        "features_w_offset": heat(random.uniform(-1.2, 1.2, (count, 4))),
        "features_wo_offset": heat(np.zeros((count, 4))),
        "labels_gaussian_2d": np.exp(-(error**2) / 0.25**2).astype(np.float32),
    }


def matlab_chunks(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """Return an HDF5 chunk shape as MATLAB chooses it: at most 64 kB, filling its first axes first."""
    room, chunks = 65536 // itemsize, []
    for side in shape:
        chunks.append(max(min(side, room), 1))
        room //= side
    return tuple(chunks[::-1])


def save_v73(path: Path, variables: Mapping[str, Array]) -> None:
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            packing = {"compression": "gzip", "compression_opts": 3, "track_times": False}
            chunks = matlab_chunks(values.shape, values.itemsize)
            stored = file.create_dataset(name, data=values.T, chunks=chunks, **packing)
            stored.attrs["MATLAB_class"] = np.bytes_("single" if values.itemsize == 4 else "double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file, HDF5 schema 1.00 .".ljust(116) + bytes(8) + b"\x00\x02IM")


def draw(root: Path, count: int, train: list[str], val: list[str]) -> None:
    shares = [(name, count * 5 // 6 // len(train)) for name in train]
    shares += [(name, count // 6 // len(val)) for name in val]
    for seed, (name, share) in enumerate(shares):
        save_v73(root / Path(name).name, simulate(max(share, 1), seed))
