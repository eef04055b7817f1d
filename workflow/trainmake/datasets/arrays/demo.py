"""Demo arrays: noisy signals, each a sine, a square or a sawtooth wave."""

from pathlib import Path

import numpy as np


def draw(root: Path, count: int) -> None:
    random = np.random.default_rng(0)
    kinds = random.integers(3, size=count)
    cycles = random.uniform(2, 5, (count, 1)) * np.linspace(0, 1, 128) + random.random((count, 1))
    sine = np.sin(2 * np.pi * cycles)
    waves = np.stack([sine, np.sign(sine), 2 * (cycles % 1) - 1])[kinds, np.arange(count)]
    np.save(root / "x.npy", (waves + random.normal(0, 0.2, waves.shape)).astype(np.float32))
    np.save(root / "y.npy", kinds)
