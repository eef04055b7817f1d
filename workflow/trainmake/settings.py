"""The base class and the field types that all settings share."""

import contextlib
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
)


class ConditionalDefaults(NamedTuple):
    """Defaults that replace the declared ones in those entries of the config that meet a condition."""

    condition: str
    """The condition in words, for the settings reference."""
    applies: Callable[[Mapping[str, Any]], bool]
    values: Mapping[str, Any]


def _captures(pattern: str) -> str:
    try:
        if not re.compile(pattern).groups:
            raise ValueError("needs a part in parentheses, which gives the name")
    except re.error as fault:
        raise ValueError(f"is not a regular expression: {fault}") from None
    return pattern


Capturing = Annotated[str, AfterValidator(_captures)]
"""A regular expression whose first capture is wanted."""
Fraction = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    """Frozen settings that refuse unknown keys. Each field's docstring is its description."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )
    conditional_defaults: ClassVar[tuple[ConditionalDefaults, ...]] = ()
    tuning_keys: ClassVar[tuple[str, ...]] = ()
    """Those of the class's own keys that only tune its inside. The settings reference lists them last."""

    @field_validator("*", mode="before")
    @classmethod
    def _read_as_meant(cls, value: Any, info: ValidationInfo) -> Any:
        kind = cls.model_fields[info.field_name or ""].annotation
        if kind in (int, float, float | None, int | None) and isinstance(value, bool):
            raise ValueError(f"needs a number, not {str(value).lower()}")
        # YAML reads `3e4` as text, and so does --config.
        is_exponential = isinstance(value, str) and re.fullmatch(r"[\d.]+[eE]\+?\d+", value)
        if kind in (int, int | None) and is_exponential:
            return float(value)
        return None if value in ("null", "None") else value

    @classmethod
    def implied_defaults(cls, entry: Mapping[str, Any]) -> dict[str, Any]:
        """Return the defaults that depend on the other keys of a config entry."""
        met = (each for each in cls.conditional_defaults if each.applies(entry))
        return {key: value for each in met for key, value in each.values.items()}

    def only(self, *names: str) -> dict[str, Any]:
        return self.model_dump(mode="json", include=set(names))

    def without(self, names: Iterable[str] = ()) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=set(names))


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,99}", name):
        raise ValueError("a name may have only letters, digits, _ and -, and cannot start with -")
    return name


def _path(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("needs a path")
    return text


def _code(text: str) -> str:
    if not is_code(text):
        raise ValueError("needs the form file.py:name")
    return text


def is_code(reference: str) -> bool:
    return re.fullmatch(r"[^\0]+\.py:[A-Za-z_]\w*", reference) is not None


def sizes(least: int, most: int, step: int) -> WrapValidator:
    """Return a validator for a square's side, or a width and a height."""

    def parse(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        with contextlib.suppress(ValidationError):
            size = handler(value)
            sides = size if isinstance(size, tuple) else (size,)
            if size is None or all(least <= side <= most and not side % step for side in sides):
                return size if len(set(sides)) > 1 else sides[0]
        raise ValueError(
            f"needs a multiple of {step} from {least} to {most}, or two of those as [width, height]"
        )

    return WrapValidator(parse)


def or_auto(wanted: str) -> WrapValidator:
    """Return a validator that gives one error for a setting that is `auto` or else `wanted`."""

    def parse(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        if not isinstance(value, bool):
            with contextlib.suppress(ValidationError):
                return handler(None if value in ("null", "None") else value)
        raise ValueError(f"needs auto, or {wanted}")

    return WrapValidator(parse)


Fit = Literal["crop", "squash", "pad"]
"""How a picture takes a network's shape: by taking its centre, by squashing all of it, or by adding black below or to the right."""
Name = Annotated[str, AfterValidator(_plain_name)]
UserPath = Annotated[str, AfterValidator(_path)]
CodeReference = Annotated[str, AfterValidator(_code)]
