import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from trainmake.config.models import Need, Phase, References, TrainedSettings, TrainingData, source
from trainmake.config.schema import Config
from trainmake.datasets.base import PictureDataset
from trainmake.settings import ConditionalDefaults, Settings, UserPath, or_auto

FULL_WIDTH = 32
"""The channels of the encoder's first convolution in `model2.pt`."""
_Auto = Literal["auto"]
_Shift = Annotated[float, Field(ge=0, le=0.5)]
_Axes = Annotated[int, Field(ge=1, le=128)]
_Scales = Annotated[list[NonNegativeFloat], Field(min_length=1)]


class ConstantQ(Settings):
    """Settings of constant-Q packets. The keys match those of a `model2.pt` that has `qmode`."""

    q: PositiveFloat = 0.6
    """A packet's width σ, in wavelengths."""
    q_slack: float = Field(math.log(2), ge=0)
    """How far the logarithm of a packet's width may stray from the width that `q` gives."""
    octaves: int = Field(5, ge=1, le=64)
    """The number of bands into which the frequencies are divided."""
    band_mode: Literal["striped", "interleave", "permute"] = "permute"
    """How the packets are assigned to the bands: `striped`, `interleave` or `permute`."""
    sig_lo: PositiveFloat = 0.008
    """The least width, as a share of the picture's side."""
    sig_hi: PositiveFloat = 0.7
    """The greatest width, as a share of the picture's side."""
    gist_frac: float = Field(0.0, ge=0, le=1)
    """The share of the packets that are plain blobs, with no wave."""
    gist_sig_hi: PositiveFloat = 0.3
    """The greatest width of the plain blobs."""
    f_max: PositiveFloat | None = None
    """The highest frequency, in cycles a side: by default a quarter of `image_size`."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.sig_lo > self.sig_hi:
            raise ValueError("`sig_lo` is above `sig_hi`")
        return self

    def at(self, size: int) -> Self:
        """Return a copy with the default `f_max` filled in for pictures of side `size`."""
        return self.model_copy(update={"f_max": self.f_max or size / 4})


def _constant_q(value: Any) -> Any:
    return {"true": {}, "false": None, "none": None, "null": None}.get(str(value).lower(), value)


def _has_thin_packets(entry: Mapping[str, Any]) -> bool:
    return not entry.get("weights") and _constant_q(entry.get("constant_q")) is not None


def _tuned_for(init: str, **defaults: Any) -> ConditionalDefaults:
    """Return the defaults for a start without latent noise. The declared ones were tuned for `ppca`."""
    shared = {"steps": 1600, "batch": 16, "packets": 128, "encoder_width": FULL_WIDTH}
    shared |= {"pixel_stride": 1, "head_lr_scale": 1}
    return ConditionalDefaults(
        f"with `init: {init}`",
        lambda entry: entry.get("init") == init,
        {**shared, "beta_warmup": 0.1, **defaults},
    )


class SplatPhase(Phase):
    tuning_keys: ClassVar[tuple[str, ...]] = (
        *("beta", "pca_margin", "beta_warmup", "free_bits", "floater", "floater_sigma"),
        *("detail_weight", "filter_lr_scale", "head_lr_scale", "frozen_norm", "pixel_stride"),
    )

    steps: int = Field(2200, ge=1, le=100_000_000)
    batch: PositiveInt = 64
    lr: PositiveFloat = 2e-3
    beta: Annotated[NonNegativeFloat | _Auto, or_auto("a number that is 0 or more")] = "auto"
    """The weight of the KL term. Near 1 the model collapses to one picture. `auto` [follows the data](splat.md#latent-noise)."""
    pca_margin: float = Field(-0.7, ge=-20, le=20)
    """`beta: auto` rises when the training PSNR is above PCA's plus this many dB. A higher margin favours reconstructions over samples."""
    beta_warmup: float = Field(0.0, ge=0, le=1)
    """The share of the steps over which `beta` rises from zero."""
    free_bits: float = Field(0.0, ge=0)
    """A floor on each latent dimension's batch-mean KL."""
    floater: float = Field(0.02, ge=0)
    """The weight of the penalty on bright packets that are thinner than `floater_sigma`."""
    floater_sigma: float = Field(0.03, gt=0)
    """The width below which `floater` penalises a packet, as a share of the image's side."""
    flips: bool = True
    """Mirror half of the views."""
    brightness_jitter: float = Field(0.0, ge=0, le=1)
    """Scale each photo's brightness by up to this share."""
    shift: Annotated[_Shift | _Auto, or_auto("a number from 0 to 0.5")] = "auto"
    """Move each photo by up to this share of its side, across and down. `auto` moves only [photos that are not aligned](splat.md#aligned-photos-and-scenes)."""
    rotations: bool = False
    """Give each photo a random number of quarter turns. It suits flowers, and spoils faces."""
    detail_weight: float = Field(0.0, ge=0)
    """Weight each pixel's squared error by 1 + this × its gradient magnitude over the photo's largest."""
    filter_lr_scale: NonNegativeFloat | _Scales = 2.0
    """The encoder's convolutions learn at this multiple of the rate. A list gives each layer its own, the last of which repeats."""
    head_lr_scale: float = Field(0.5, ge=0)
    """The encoder's two linear layers learn at this multiple of the rate."""
    frozen_norm: bool = True
    """Keep BatchNorm's statistics as they are at the start of the phase."""
    pixel_stride: int = Field(2, ge=1, le=4)
    """A step draws only one row and one column in this many. Later steps take the others in turn."""


class SplatSettings(SplatPhase, TrainedSettings):
    recipe_class = "trainmake.recipes.splat.recipe:Splat"
    usual_task = "generation"
    phase_type = SplatPhase
    extra_files = ("model2.pt",)
    data_type = PictureDataset
    finishing_keys = ("fit_prior", "prior_axes")
    tuning_keys = ("encoder_width", "fit_prior", "prior_axes")
    export_options = ("render_size",)
    parts = ("encoder", "sampler")
    figures = ("diversity", "copied_share")
    explorer = "trainmake.recipes.splat.explorer:explorer"
    conditional_defaults = (
        _tuned_for("pca", lr=1.5e-4, filter_lr_scale=20.0, beta=1e-6, shift=0.08, prior_axes=20),
        _tuned_for(
            "random",
            lr=5e-4,
            filter_lr_scale=1.0,
            frozen_norm=False,
            beta=1e-5,
            shift=0.0,
            prior_axes=None,
        ),
        # Constant-Q's finest bands are thin by design, and the floater penalty would suppress them.
        ConditionalDefaults("with `constant_q`", _has_thin_packets, {"floater": 0.0}),
    )

    data: str | None = None
    """An `images` or `coco` dataset. With `weights` it is optional."""
    weights: UserPath | None = None
    """A `model2.pt` to export as it is. Nothing is trained."""
    image_size: int = Field(64, ge=8, le=1024)
    """The side of the picture."""
    packets: int = Field(256, ge=1, le=16384)
    """Wave packets in a picture."""
    encoder_width: int = Field(16, ge=8, le=FULL_WIDTH, multiple_of=8)
    """Channels of the encoder's first convolution; the later ones are in proportion. `model2.pt` is always widened to 32."""
    init: Literal["ppca", "pca", "random"] = "ppca"
    """`pca` starts the network as the photos' [principal components](splat.md#the-start), `ppca` as those with latent noise, and `random` from noise."""
    constant_q: ConstantQ | None = None
    """`true`, or a mapping of the keys below, for [constant-Q packets](splat.md#constant-q-packets)."""
    fit_prior: bool = True
    """When training ends, move the latent space so that N(0,I) draws from the data's range."""
    prior_axes: Annotated[
        _Axes | _Auto | None, or_auto("null, or a whole number from 1 to 128")
    ] = "auto"
    """About how many of the code's strongest axes samples vary along. Fewer give smoother samples, `null` takes all, and `auto` [follows the data](splat.md#aligned-photos-and-scenes)."""
    distance_features: str | None = None
    """`features` on the same dataset, in which the summary measures [how far the samples are from photos](splat.md#scores-and-mistakes). Adding it retrains nothing."""

    @field_validator("constant_q", mode="before", json_schema_input_type=bool | ConstantQ | None)
    @classmethod
    def _switch_or_mapping(cls, value: Any) -> Any:
        return _constant_q(value)

    @model_validator(mode="after")
    def _data_or_weights(self) -> Self:
        if self.data is None and self.weights is None:
            raise ValueError("needs `data` to train on, or `weights`")
        return self

    def ignored(self, config: Config) -> dict[str, str]:
        ignored = super().ignored(config)
        if not self.fit_prior:
            ignored["prior_axes"] = "`fit_prior` is false"
        if all(phase["beta"] != "auto" for phase in self.phase_values()):
            ignored["pca_margin"] = "`beta` is not `auto`"
        if self.init_from:
            ignored |= dict.fromkeys(
                ("init", "encoder_width"), "`init_from` gives the starting weights"
            )
        if self.given:
            ignored |= dict.fromkeys(
                ("init", *self.finishing_keys), "given `weights` are not trained"
            )
            ignored |= dict.fromkeys(
                ("packets", "constant_q", "encoder_width"), "given `weights` have their own"
            )
        if self.given and not self.data:
            ignored["image_size"] = (
                "given `weights` have their own size. To draw at another, set `export.render_size`"
            )
        return ignored

    def references(self) -> References:
        return References(self.data, distance_features=self.distance_features, weights=self.weights)

    def training_data(self) -> TrainingData:
        return TrainingData((), unlabelled=True)

    def needs(self, config: Config) -> dict[str, Need]:
        needs = {"data": Need("images", self.data, "crop", self.image_size)} if self.data else {}
        return needs | source("weights", "weights", self.weights)

    def scoring_needs(self, config: Config) -> dict[str, Need]:
        name = self.distance_features
        if name is None:
            return {}
        theirs = config.features[name].data
        if theirs != self.data:
            raise ValueError(
                f"its `distance_features` must be on its own dataset ({self.data or 'none'}), not on {theirs}."
            )
        needs = {"features": Need("features", name, "val")} | config.features[name].backbone_needs()
        return {f"distance_{key}": need for key, need in needs.items()}
