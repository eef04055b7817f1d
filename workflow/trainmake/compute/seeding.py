"""Seeding the global random generators, so that a user's own code repeats its draws too."""

import random

import numpy as np
import torch


def seed_all(value: int, device: torch.device | None = None) -> None:
    """Seed Python's generator, NumPy's, and torch's on the CPU and on `device`."""
    random.seed(value)
    np.random.seed(value)
    torch.default_generator.manual_seed(value)
    if device and device.type in ("cuda", "mps"):
        getattr(torch, device.type).manual_seed(value)


def reseed(seed: list[int], device: torch.device) -> None:
    """Seed every generator from several numbers, such as a run's seed and its step."""
    seed_all(int(np.random.SeedSequence(seed).generate_state(1)[0]), device)
