"""Maps of numbers as pictures."""

import cv2
import numpy as np

from trainmake.tables.rows import Array


def colour(maps: Array) -> Array:
    """Colour (N,H,W) maps as (N,H',W',3) uint8, each scaled to its own peak. Small maps are enlarged."""
    levels = (255 * maps.clip(0) / maps.max(axis=(1, 2), keepdims=True).clip(1e-9)).astype(np.uint8)
    palette = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[:, None], cv2.COLORMAP_INFERNO)[
        :, 0, ::-1
    ]
    zoom = max(128 // maps.shape[2], 1)
    return np.asarray(palette[levels]).repeat(zoom, 1).repeat(zoom, 2)
