"""DLoc's encoder and two decoders. Layers keep the indices that they have in the authors' weights."""

from torch import Tensor, nn


def _normed(
    convolution: nn.Conv2d | nn.ConvTranspose2d, activation: nn.Module | None = None
) -> list[nn.Module]:
    norm = nn.InstanceNorm2d(convolution.out_channels)
    return [convolution, norm, activation or nn.ReLU(inplace=True)]


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2)


class ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv_block = nn.Sequential(
            *_normed(_conv(channels, channels, 3)),
            _conv(channels, channels, 3),
            nn.InstanceNorm2d(channels),
        )

    def forward(self, values: Tensor) -> Tensor:
        return values + self.conv_block(values)


class Subnetwork(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.model = nn.Sequential(*layers)

    def forward(self, values: Tensor) -> Tensor:
        return self.model(values)


def encoder(access_points: int, width: int) -> Subnetwork:
    return Subnetwork(
        *_normed(_conv(access_points, access_points, 7), nn.Tanh()),
        *_normed(_conv(access_points, width, 7)),
        *_normed(_conv(width, 2 * width, 3, 2)),
        *_normed(_conv(2 * width, 4 * width, 3, 2)),
        *(ResidualBlock(4 * width) for _ in range(6)),
    )


def decoder(outputs: int, width: int, blocks: int) -> Subnetwork:
    last = _conv(width, outputs, 7)
    assert last.bias is not None
    # Maps are nearly all zero. If outputs began at 0.5, the first steps would saturate the sigmoid.
    nn.init.constant_(last.bias, -3)
    return Subnetwork(
        *(ResidualBlock(4 * width) for _ in range(blocks)),
        *_normed(nn.ConvTranspose2d(4 * width, 2 * width, 3, 2, 1)),
        *_normed(nn.ConvTranspose2d(2 * width, width, 3, 2, 1)),
        last,
        nn.Sigmoid(),
    )


class DLocNet(nn.Module):
    def __init__(self, access_points: int, width: int, *, offset_decoder: bool = True) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder(access_points, width), decoder(1, width, 2)
        self.offset_decoder = decoder(access_points, width, 5) if offset_decoder else None

    def forward(self, features: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        """(B,A,H,W) to the (B,1,H,W) location map, and in training the offset-free maps too."""
        code = self.encoder(features)
        if self.training and self.offset_decoder is not None:
            return self.decoder(code), self.offset_decoder(code)
        return self.decoder(code)
