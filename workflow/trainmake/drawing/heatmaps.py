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


def laid_over(pictures: Array, maps: Array) -> Array:
    """Dim (N,H,W,3) pictures where their (N,h,w) maps are low, and outline where those pass half their peak."""
    result = pictures.copy()
    for picture, small in zip(result, maps.astype(np.float32), strict=True):
        heat = cv2.resize(small, picture.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        heat = heat.clip(0) / max(float(heat.max()), 1e-9)
        picture[:] = picture * (0.4 + 0.6 * np.minimum(2 * heat, 1))[..., None]
        edges, _ = cv2.findContours(
            (heat > 0.5).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE
        )
        cv2.drawContours(picture, edges, -1, (255, 0, 200))
    return result
