"""Initialise the autoencoder as a linear map that already reconstructs as well as PCA does.

LeakyReLU(x) − LeakyReLU(−x) is 1.2x, so channels in ± pairs pass a signal through linearly. The
ordinary layers can therefore hold a linear map, and the file's format does not change. From random
weights, the same network needs far more steps than a short run has to reach this quality.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainmake.recipes.base import to_unit
from trainmake.recipes.splat.components import Components, blocks
from trainmake.recipes.splat.network import LATENT, Autoencoder, Decoder, Encoder, Renderer
from trainmake.recipes.splat.render import EXPONENT_FLOOR

_PAIR_SLOPE = 1.2
_GAIN = 5.5
"""The slope of the straight line that stands in for the inverses of the sigmoid and of tanh."""
_LOG_VARIANCE = -6.0
_PATCHES = 16_384
_ENCODER_PENALTY = 1e-3
_COLOUR_PENALTY = 2e-3
"""The ridge penalty that keeps the colours small, where tanh is nearly linear."""
_GRID = 32
"""The side of the grid on which the packets are fitted."""
_ARRANGING_STEPS = 60
_NOISE_SHARE = 0.5
"""Probabilistic PCA's noise variance, as a share of the variance along the weakest component."""
_FLAT = 1e-3
"""The photos do not vary along a component with a deviation as small as this."""
_FEWEST_BROAD = 128
"""The fewest packets that draw the components before any is set aside for detail."""


@torch.no_grad()
def start_from_components(model: Autoencoder, pixels: Tensor) -> None:
    """Initialise a network on the CPU from (N,S,S,3) uint8 photos in random order."""
    found = Components.fit(pixels)
    # Halfway to whitening: the weak axes rise above the latent noise, and the strong stay ahead.
    scales = found.deviations.clamp_min(1e-3).sqrt()
    scales *= (found.deviations / scales).square().mean().sqrt().clamp_min(1e-3)
    codes = torch.cat([found.codes(to_unit(part)) for part in blocks(pixels)]) / scales
    _start_filters(model.enc, to_unit(blocks(pixels)[0]))
    _start_heads(model.enc, pixels, F.pad(codes, (0, LATENT - len(scales))))
    raw = _arrange(model.ren, _logits(found, found.deviations))
    _start_decoder(model.dec, raw, _colours(_basis(model.ren, raw), _logits(found, scales)))


@torch.no_grad()
def start_from_probabilistic_pca(model: Autoencoder, pixels: Tensor) -> None:
    """Initialise a network on the CPU as the best linear VAE: its codes, with their noise, are N(0,I).

    `pixels` are (N,S,S,3) uint8 photos in random order.
    """
    found = Components.fit(pixels)
    deviations = found.deviations.clamp_min(_FLAT)
    # Few photos span few axes. Noise as weak as an empty one's would let new photos' codes grow without bound.
    weakest = deviations[max(int((deviations > _FLAT).sum()) - 1, 0)]
    noise = _NOISE_SHARE * (weakest / deviations).square().clamp_max(1)
    signal, unused = (1 - noise).sqrt(), (0, LATENT - len(deviations))
    codes = torch.cat([found.codes(to_unit(part)) for part in blocks(pixels)]) / deviations * signal
    _start_filters(model.enc, to_unit(blocks(pixels)[0]))
    _start_heads(model.enc, pixels, F.pad(codes, unused))
    model.enc.fc_lv.bias.copy_(F.pad(noise.log(), unused))
    # The first layer takes half of each axis's scale, so hidden units respond most to the strong axes.
    lengths = deviations * signal
    emphasis = (lengths / lengths.mean()).sqrt()
    raw = _arrange_with_detail(model, _logits(found, deviations))
    colours = _colours(_basis(model.ren, raw), _logits(found, lengths / emphasis))
    _start_decoder(model.dec, raw, colours)
    model.dec.get_parameter("net.0.weight").mul_(F.pad(emphasis, unused))


def _logits(found: Components, lengths: Tensor) -> Tensor:
    """Return (grid²,3·129): what each code dimension adds to the logits, and then the mean's logits."""
    pictures = torch.zeros(LATENT + 1, *found.mean.shape)
    pictures[: len(lengths)] = found.axes * lengths[:, None, None, None]
    pictures[LATENT] = found.mean - 0.5
    return _on_grid(_GAIN * pictures)


def _unpaired(values: Tensor) -> Tensor:
    plus, minus = values.chunk(2, 1)
    return plus - minus


def _start_filters(encoder: Encoder, values: Tensor) -> None:
    """Set each convolution's filters to the leading principal components of its input's patches."""
    convolutions = [layer for layer in encoder.conv if isinstance(layer, nn.Conv2d)]
    norms = [layer for layer in encoder.conv if isinstance(layer, nn.BatchNorm2d)]
    for depth, (conv, norm) in enumerate(zip(convolutions, norms, strict=True)):
        signal = _unpaired(values) if depth else values
        patches = F.unfold(signal, 4, padding=1, stride=2).transpose(1, 2).flatten(0, 1)
        patches = patches[torch.randperm(len(patches))[:_PATCHES]]
        half = conv.out_channels // 2
        filters = _leading_axes(patches - patches.mean(0), half).reshape(half, -1, 4, 4)
        if depth:
            filters = torch.cat([filters, -filters], 1) / 2**0.5
        conv.weight.copy_(torch.cat([filters, -filters]))
        assert conv.bias is not None
        conv.bias.zero_()
        raw = conv(values)
        # Make BatchNorm scale all channels by one factor, so that they keep their relative sizes.
        variance = raw.var((0, 2, 3), correction=0) + 1e-4
        norm.weight.copy_((variance / variance.mean()).sqrt())
        norm.running_mean, norm.running_var = raw.mean((0, 2, 3)), variance
        values = F.leaky_relu(norm.eval()(raw), 0.2)


def _leading_axes(rows: Tensor, count: int) -> Tensor:
    """Return the rows' `count` leading orthonormal directions, (count,D), even if the rows are fewer."""
    moments = rows.T @ rows
    moments += (1e-6 * moments.diag().mean() + 1e-12) * torch.eye(len(moments))
    return torch.svd_lowrank(moments, min(count + 32, len(moments)), niter=2)[0][:, :count].T


def _start_heads(encoder: Encoder, pixels: Tensor, codes: Tensor) -> None:
    """Fit `fc_mu` by ridge regression from the last convolution to the codes. Make `fc_lv` constant."""
    features = torch.cat([_unpaired(encoder.conv(to_unit(p))).flatten(1) for p in blocks(pixels)])
    centre = features.mean(0)
    features -= centre
    penalty = _ENCODER_PENALTY * float(features.square().sum(0).mean()) + 1e-6
    weights = _ridge(features, codes, penalty)
    encoder.fc_mu.weight.copy_(torch.cat([weights.T, -weights.T], 1))
    encoder.fc_mu.bias.copy_(-centre @ weights)
    encoder.fc_lv.weight.zero_()
    encoder.fc_lv.bias.fill_(_LOG_VARIANCE)


def _ridge(inputs: Tensor, targets: Tensor, penalty: float) -> Tensor:
    """Return ridge regression weights, solving the primal or the dual system, whichever is smaller."""
    wide = inputs.shape[1] > len(inputs)
    gram = inputs @ inputs.T if wide else inputs.T @ inputs
    gram.diagonal().add_(penalty)
    if wide:
        return inputs.T @ torch.linalg.solve(gram, targets)
    return torch.linalg.solve(gram, inputs.T @ targets)


def _on_grid(pictures: Tensor) -> Tensor:
    """Resample (K,3,S,S) pictures to (grid²,3K), with corners aligned as in the renderer."""
    small = F.interpolate(pictures, (_GRID, _GRID), mode="bilinear", align_corners=True)
    return small.permute(2, 3, 1, 0).reshape(_GRID * _GRID, -1)


def _basis(renderer: Renderer, raw: Tensor) -> Tensor:
    """Return (grid²,2N): the picture of each packet's a and b, or zero if too fine for the grid."""
    packets, line = renderer.packets(raw[None]), torch.linspace(0, 1, _GRID)[:, None]
    sigma = packets.sigma[0]

    def wave(centre: Tensor, k: Tensor) -> Tensor:
        offset = line - centre[0]
        exponent = (-0.5 * (offset / sigma).square()).clamp_min(EXPONENT_FLOOR)
        return torch.polar(exponent.exp(), -offset * k[0])

    coarse = torch.hypot(packets.kx[0], packets.ky[0]) + 1 / sigma < 0.75 * torch.pi * _GRID
    both = (wave(packets.y, packets.ky) * coarse)[:, None] * wave(packets.x, packets.kx)[None]
    return torch.view_as_real(both).reshape(_GRID * _GRID, -1)


def _colours(basis: Tensor, targets: Tensor) -> Tensor:
    return _ridge(basis, targets, _COLOUR_PENALTY * len(basis))


def _spread(anchors: Tensor, raw_width: float, raw_frequency: float) -> Tensor:
    """Return (N,11) raw packets of one width and frequency, with evenly spread centres and angles."""
    count = len(anchors)
    number = torch.arange(count)
    golden = (5**0.5 - 1) / 2
    # The anchors alone would leave one edge bare unless N is a square.
    centres = torch.stack([(number + 0.5) / count, (number * golden + 0.03) % 1], 1)
    raw = torch.zeros(count, 11)
    raw[:, :2] = torch.logit(centres.clamp(0.02, 0.98)) - anchors
    raw[:, 2] = raw_width
    raw[:, 3] = number * 2.4 % (2 * torch.pi)
    raw[:, 4] = raw_frequency
    return raw


def _arrange_with_detail(model: Autoencoder, targets: Tensor) -> Tensor:
    """Return (N,11) raw packets, of which up to half are small and fine, for detail that PCA lacks."""
    anchors = model.ren.anchor_logit
    broad = max(len(anchors) // 2, _FEWEST_BROAD)
    if model.constant_q or broad >= len(anchors):  # constant-Q packets have fine bands of their own
        return _arrange(model.ren, targets)
    part = Renderer(model.size, broad, None)
    part.anchor_logit = anchors[:broad]
    return torch.cat(
        [_arrange(part, targets), _spread(anchors[broad:], raw_width=-1, raw_frequency=-0.5)]
    )


def _arrange(renderer: Renderer, targets: Tensor) -> Tensor:
    """Return (N,11) raw packets, spread evenly and then optimised to draw the targets."""
    raw = _spread(renderer.anchor_logit, raw_width=0.5, raw_frequency=-3)
    optimizer = torch.optim.Adam([raw.requires_grad_()])
    # Above 512 packets the even spread is good enough, and each step would be slow.
    steps = _ARRANGING_STEPS if len(raw) <= 512 else 0
    for step in range(steps):
        with torch.enable_grad():
            basis = _basis(renderer, raw)
        colours = _colours(basis, targets)
        optimizer.zero_grad()
        basis.backward((basis @ colours - targets) @ colours.T)
        optimizer.param_groups[0]["lr"] = 0.08 * (1 - step / steps)
        optimizer.step()
    return raw.detach()


def _start_decoder(decoder: Decoder, raw: Tensor, colours: Tensor) -> None:
    """Pass ±z through half of each hidden layer. The other half stays random, for training to use."""
    first, second, last = (layer for layer in decoder.net if isinstance(layer, nn.Linear))
    pair, used = torch.cat([torch.eye(LATENT), -torch.eye(LATENT)]), 2 * LATENT
    first.weight[:used] = pair
    second.weight[:used] = F.pad(pair @ pair.T / _PAIR_SLOPE, (0, second.in_features - used))
    first.bias[:used] = second.bias[:used] = 0
    # From (packet, a or b, channel, code) to the order of a packet's last six numbers.
    colours = colours.reshape(len(raw), 2, 3, -1).transpose(1, 2).reshape(len(raw), 6, -1)
    weight, bias = last.weight.view(len(raw), 11, -1).zero_(), last.bias.view(len(raw), 11)
    weight[:, 5:, :used] = colours[..., :LATENT] @ pair.T / _PAIR_SLOPE
    bias.copy_(torch.cat([raw[:, :5], colours[..., LATENT]], 1))
