"""The resizing module at the front of an export that takes a photo of any size.

Resizing is two matrix products whose weights follow from the photo's size, so it needs only operators
that every runtime has, and matches the caches' pixels. ONNX's Resize has no area filter.
"""

from typing import Literal

import torch
from torch import Tensor, nn

Resample = Literal["area", "bicubic"]


class Resize(nn.Module):
    """Resizes a (1,H,W,3) uint8 photo to (1,3,S,S) in [0,1].

    If it `pads`, the photo keeps its shape in the top left corner, and its (1,2) width and height are returned too.
    """

    places: Tensor

    def __init__(self, size: int, resample: Resample, *, pads: bool = False) -> None:
        super().__init__()
        self.size = size
        self.resample = resample
        self.pads = pads
        self.register_buffer("places", torch.arange(size, dtype=torch.float32)[:, None])

    def _weights(self, line: Tensor, span: Tensor) -> Tensor:
        """Return (S,L): the weight of each old pixel in each new one, where S new pixels cover `span` old ones."""
        old, scale = torch.arange(line.shape[0], dtype=torch.float32), span / self.size
        if self.resample == "area":
            start, end = self.places * scale, (self.places + 1) * scale
            weights = (torch.minimum(old + 1, end) - torch.maximum(old, start)).clamp(min=0)
        else:
            # Pillow's bicubic kernel, which is widened when a picture is shrunk.
            far = (
                ((old + 0.5 - (self.places + 0.5) * scale) / scale.clamp(min=1)).abs().clamp(max=2)
            )
            near = (1.5 * far - 2.5) * far * far + 1
            weights = torch.where(far < 1, near, ((2.5 - 0.5 * far) * far - 4) * far + 2)
        return weights / (scale if self.pads else weights.sum(1, keepdim=True))

    def forward(self, photo: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        planes = photo.permute(0, 3, 1, 2).float()
        column, row = planes[0, 0, :, 0], planes[0, 0, 0]
        # Sums keep the sides as values in the file, where a shape would be traced as a constant.
        height, width = (torch.ones_like(line).sum() for line in (column, row))
        down = self._weights(column, torch.maximum(height, width) if self.pads else height)
        across = self._weights(row, torch.maximum(height, width) if self.pads else width)
        narrowed = (planes @ across.t() / 255).clamp(0, 1)  # as Pillow clips between its passes
        image = (down @ narrowed).clamp(0, 1).reshape(1, 3, self.size, self.size)
        return (image, torch.stack([width, height])[None]) if self.pads else image
