"""The schema of the whole config, and the error messages for invalid settings."""

from typing import Annotated, Literal, TypeVar, get_args

from pydantic import BaseModel, Field, SerializeAsAny, ValidationError

from trainmake.config import editions
from trainmake.config.caches import FeatureSettings, TeacherSettings
from trainmake.config.models import ModelSettings
from trainmake.datasets.base import Dataset
from trainmake.errors import UserError, nearest
from trainmake.settings import NEW, Name, Settings, UserPath

S = TypeVar("S", bound=BaseModel)
SECTIONS = ("datasets", "features", "models", "teachers")


class Edition(Settings):
    edition: int = Field(1, ge=1, le=max(editions.EDITIONS))
    """The set of defaults. A new work folder starts at the newest; see [Editions](editions.md)."""


class Config(Edition):
    seed: int = Field(0, ge=0, lt=2**63)
    """Seeds initial weights, batches, augmentation and noise."""
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    """`auto`, `cpu`, `cuda`, `cuda:N` or `mps`."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` takes bf16 only where the hardware has it."""
    deterministic: bool = False
    """Use only deterministic CUDA kernels, so that a resumed run gives the same bytes there too."""
    remote: Annotated[UserPath | None, NEW] = None
    """A folder, `s3://bucket/prefix` or any other fsspec URL that [work is shared](sharing.md) through."""
    packs: Annotated[bool, NEW] = False
    """Keep images, features and teachers' outputs in [packs](caches.md), so that a new photo adds only its own row."""
    datasets: dict[Name, SerializeAsAny[Dataset]] = {}
    """Datasets by name."""
    features: dict[Name, FeatureSettings] = {}
    """Pooled-feature caches by name."""
    models: dict[Name, SerializeAsAny[ModelSettings]] = {}
    """Models by name."""
    teachers: dict[Name, TeacherSettings] = {}
    """Models whose outputs on their own dataset are computed once."""


def fault(key: str, problem: str) -> UserError:
    return UserError(f"config: {key}: {problem}")


def parse(kind: type[S], value: object, key: str) -> S:
    try:
        return kind.model_validate(value)
    except ValidationError as invalid:
        # A mistyped key also makes the real one missing; the typo is the cause.
        first = min(invalid.errors(), key=lambda e: e["type"] != "extra_forbidden")
        place = [str(part) for part in first["loc"] if part != "[key]"]
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] in ("extra_forbidden", "invalid_key"):
            known = _group_at(kind, place[:-1])
            hint = nearest(place[-1], known.model_fields)
            problem = f"unknown key. {'Put a space after the colon.' if ':' in place[-1] else hint}"
        elif first["type"] == "missing":
            problem = "is required."
        elif first["type"] == "model_type":
            problem = "needs a mapping of settings."
        elif not isinstance(first["input"], dict):
            problem += f" (got {first['input']!r})."
        raise fault(".".join(filter(None, [key, *place])), problem) from None


def _group_at(kind: type[BaseModel], place: list[str]) -> type[BaseModel]:
    """Return the class of the nested settings at the key path `place`."""
    for key in place:
        annotation = kind.model_fields[key].annotation if key in kind.model_fields else None
        options = (annotation, *get_args(annotation))
        kind = next((o for o in options if isinstance(o, type) and issubclass(o, BaseModel)), kind)
    return kind
