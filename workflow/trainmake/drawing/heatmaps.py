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


def laid_over(small: Array, picture: Array) -> Array:
    """Dim an (H,W,3) picture where its (h,w) map is low, and outline where that passes half its peak."""
    heat = cv2.resize(small.astype(np.float32), picture.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    heat = heat.clip(0) / max(float(heat.max()), 1e-9)
    result = (picture * (0.4 + 0.6 * np.minimum(2 * heat, 1))[..., None]).astype(np.uint8)
    edges, _ = cv2.findContours((heat > 0.5).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    return np.asarray(cv2.drawContours(result, edges, -1, (255, 0, 200), 2))


def above(small: Array, picture: Array, limit: float) -> Array:
    """Redden an (H,W,3) picture where its (h,w) map nears `limit`, and outline where it passes that."""
    heat = (
        cv2.resize(small.astype(np.float32), picture.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        / limit
    )
    strength = (heat - 0.6).clip(0, 0.55)[..., None]
    result = (picture + strength * (np.array([255, 40, 0], np.float32) - picture)).astype(np.uint8)
    edges, _ = cv2.findContours((heat >= 1).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    return np.asarray(
        cv2.drawContours(result, edges, -1, (255, 255, 0), max(max(heat.shape) // 300, 1))
    )
