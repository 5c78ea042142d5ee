"""Value types shared by the config's sections."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    WithJsonSchema,
    model_validator,
)

from monitor.core.errors import ConfigError, quoted, suggestion
from monitor.events import values
from monitor.events.vocabulary import LABEL_SET

Location = tuple[str | int, ...]
"""The path to a value in the config, as keys and list indexes."""
_UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_AMOUNT_AND_UNIT = r"([0-9]{1,9}(?:\.[0-9]+)?) ?(ms|[wdhms]) ?"
_CENTURY = 36500 * 86400
MAX_NAME_BYTES = 256


class BadKeyError(ValueError):
    """A mistake in the config. `location` is its path from the section that is being validated."""

    def __init__(self, message: str, *location: str | int) -> None:
        super().__init__(message)
        self.location: Location = location


class Section(BaseModel):
    """A mapping in the config. An unknown key is an error that gives the likely spelling.

    `make generate` copies each key's docstring into config/schema.json. Pydantic is not asked to
    read the docstrings here, since that would take a fifth of every command's start-up time.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data:
            if key not in keys:
                hint = suggestion(str(key), keys)
                if str(key).isdigit() and data[key] is None:
                    hint = "write decimals with a point, and numbers without separators"
                raise BadKeyError(f"unknown key {quoted(key)}: {hint}", key)
        return {key: value for key, value in data.items() if value is not None}


def _seconds(value: Any) -> float:
    # Units may be capitals, except M, which could mean minutes or months.
    spelling = re.sub(r"[WDHS]", lambda unit: unit[0].lower(), str(value).strip())
    if isinstance(value, int | float) or spelling == "0":
        seconds = float(value)
    elif len(spelling) < 100 and re.fullmatch(f"(?:{_AMOUNT_AND_UNIT})+", spelling):
        seconds = sum(
            float(size) * _UNITS[unit] for size, unit in re.findall(_AMOUNT_AND_UNIT, spelling)
        )
    else:
        raise ValueError(
            f"{quoted(value)} is not a duration: write a number and a unit (ms, s, m, h, d or w), "
            "such as 90s, 1h30m or 7d"
        )
    if not 0 <= seconds <= _CENTURY:
        raise ValueError("a duration must be between 0 and 100 years")
    return seconds


def _positive(seconds: float) -> float:
    if seconds < 0.001:
        raise ValueError("this duration must be at least 1ms")
    return seconds


def duration_text(seconds: float) -> str:
    """Seconds as the config, and Prometheus, would spell them."""
    for unit, size in _UNITS.items():
        if unit != "w" and seconds >= size and seconds % size == 0:
            return f"{int(seconds // size)}{unit}"
    return f"{round(seconds * 1000)}ms" if seconds else "0s"


def _class_name(value: Any) -> str:
    name = values.category(value, "a class")
    if name is None:
        raise ValueError("a class needs a name")
    return name


def _present(given: Any) -> Any:
    """A list without the values that are always absent, such as NaN. One value is a list of one."""
    listed = given if isinstance(given, list | tuple | set) else [given]
    return [value for value in listed if values.category(value, "a value")]


def _name(value: Any) -> str:
    name = values.text(value, "a name", MAX_NAME_BYTES)
    if name is None:
        raise ValueError("a name cannot be empty")
    return name


_SCALAR = WithJsonSchema({"type": ["string", "number", "boolean"]})
Duration = Annotated[
    float,
    BeforeValidator(_seconds),
    WithJsonSchema({"type": ["string", "integer"], "pattern": f"^(0|({_AMOUNT_AND_UNIT})+)$"}),
]
Span = Annotated[Duration, AfterValidator(_positive)]
ClassName = Annotated[str, BeforeValidator(_class_name), _SCALAR]
ClassNames = Annotated[list[ClassName], BeforeValidator(_present)]
Name = Annotated[str, BeforeValidator(_name), _SCALAR]
OptionalName = Annotated[
    str,
    BeforeValidator(lambda value: values.text(value, "a name", MAX_NAME_BYTES) or ""),
    WithJsonSchema({"type": ["string", "number", "boolean", "null"]}),
]
Text = Annotated[str, _SCALAR]


def _one_or_several(kind: Any) -> BeforeValidator:
    """A validator of one value or a list of them, which gives one error for one mistake."""
    one, several = TypeAdapter(kind), TypeAdapter(list[kind])

    def read(given: Any) -> Any:
        if given == []:
            raise ValueError("this list is empty: add to it, or remove the key")
        return (several if isinstance(given, list | tuple) else one).validate_python(given)

    return BeforeValidator(read)


Names = Annotated[Name | list[Name], _one_or_several(Name)]
ColumnNames = Annotated[OptionalName | list[Name], _one_or_several(OptionalName)]
Texts = Annotated[Text | list[Text], _one_or_several(Text)]
Probability = Annotated[float, Field(ge=0, le=1)]
AssumedClass = Annotated[
    str,
    BeforeValidator(lambda value: LABEL_SET if value in ([], LABEL_SET) else _class_name(value)),
    WithJsonSchema({"type": ["string", "number", "boolean", "array"], "maxItems": 0}),
]
_BY_CLASS, _FOR_ALL = TypeAdapter(dict[ClassName, Probability]), TypeAdapter(Probability)
# The value's type chooses the branch to check. Otherwise one mistake would give an error for both.
Thresholds = Annotated[
    Probability | dict[ClassName, Probability],
    BeforeValidator(lambda v: (_BY_CLASS if isinstance(v, dict) else _FOR_ALL).validate_python(v)),
]


class Secret(Section):
    """A value kept out of the config: in a file, or in an environment variable."""

    file: str | None = None
    """The file that holds it."""
    env: str | None = None
    """The environment variable that holds it."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.file is None) == (self.env is None):
            raise ValueError("a secret needs either `file` or `env`")
        return self

    def reveal(self) -> str:
        """Read the value. An error names its source, and never any of the value."""
        source = f"the file {self.file}" if self.file else f"the environment variable {self.env}"
        try:
            if self.file:
                value = Path(self.file).read_text(encoding="utf-8-sig")
            else:
                value = os.environ.get(self.env or "", "")
        except OSError as error:
            raise ConfigError(f"cannot read {source}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise ConfigError(f"{source} is not UTF-8 text") from None
        if not value.strip():
            raise ConfigError(f"{source} is empty or not set")
        return value.strip()


def or_secret(check: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A validator that takes a `Secret`, and leaves any other value to `check`."""
    return lambda value: (
        Secret.model_validate(value) if isinstance(value, dict | Secret) else check(value)
    )
