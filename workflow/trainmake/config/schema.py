"""The schema of the whole config, and the error messages for invalid settings."""

import difflib
from typing import Literal, TypeVar, get_args

from pydantic import BaseModel, Field, SerializeAsAny, ValidationError, field_validator

from trainmake.config.caches import FeatureSettings, TeacherSettings
from trainmake.config.models import ModelSettings
from trainmake.datasets.base import Dataset
from trainmake.errors import UserError, nearest
from trainmake.settings import Name, Settings, UserPath

S = TypeVar("S", bound=BaseModel)
SECTIONS = ("datasets", "features", "models", "teachers")
_TYPO_SIMILARITY = 0.8


class Config(Settings):
    seed: int = Field(0, ge=0, lt=2**63)
    """Seeds initial weights, batches, augmentation and noise."""
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    """`auto`, `cpu`, `cuda`, `cuda:N` or `mps`."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` takes bf16 only where the hardware has it."""
    deterministic: bool = False
    """Use only deterministic CUDA kernels, so that a resumed run gives the same bytes there too."""
    remote: UserPath | None = None
    """A folder, `s3://bucket/prefix` or any other fsspec URL that [work is shared](sharing.md) through."""
    datasets: dict[Name, SerializeAsAny[Dataset]] = {}
    """Datasets by name."""
    features: dict[Name, FeatureSettings] = {}
    """Pooled-feature caches by name."""
    models: dict[Name, SerializeAsAny[ModelSettings]] = {}
    """Models by name."""
    teachers: dict[Name, TeacherSettings] = {}
    """Models whose outputs on their own dataset are computed once."""
    edition: int = Field(3, exclude=True)
    """It has no effect, and only 3 is accepted."""

    @field_validator("edition")
    @classmethod
    def _only_three(cls, value: int) -> int:
        if value != 3:
            raise ValueError("run `trainmake upgrade`, since only 3 is accepted")
        return value


class InvalidSetting(UserError):
    def __init__(self, key: str, problem: str) -> None:
        """`key` is the setting's full path, such as `models.m.lr`."""
        super().__init__(f"config: {key}: {problem}")
        self.place = key.split(".")


def parse(kind: type[S], value: object, key: str) -> S:
    try:
        return kind.model_validate(value)
    except ValidationError as invalid:
        # A mistyped key also makes the real one missing; the typo is the cause.
        first = min(invalid.errors(), key=lambda e: e["type"] != "extra_forbidden")
        place = [str(part) for part in first["loc"] if part != "[key]"]
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] in ("extra_forbidden", "invalid_key"):
            problem = f"unknown key. {_key_advice(place[-1], _group_at(kind, place[:-1]))}"
        elif first["type"] == "missing":
            problem = "is required."
        elif first["type"] == "model_type":
            problem = "needs a mapping of settings."
        elif not isinstance(first["input"], dict):
            problem += f" (got {first['input']!r})."
        raise InvalidSetting(".".join(filter(None, [key, *place])), problem) from None


def _key_advice(key: str, group: type[BaseModel]) -> str:
    if ":" in key:
        return "Put a space after the colon."
    hint = nearest(key, group.model_fields)
    if difflib.get_close_matches(key, group.model_fields, cutoff=_TYPO_SIMILARITY):
        return hint
    return f"{hint} If the key used to work, run `trainmake upgrade`."


def _group_at(kind: type[BaseModel], place: list[str]) -> type[BaseModel]:
    """Return the class of the nested settings at the key path `place`."""
    for key in place:
        annotation = kind.model_fields[key].annotation if key in kind.model_fields else None
        options = (annotation, *get_args(annotation))
        kind = next((o for o in options if isinstance(o, type) and issubclass(o, BaseModel)), kind)
    return kind
