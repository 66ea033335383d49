"""The sections of the settings, each of which belongs to one feature."""

import re
from collections.abc import Mapping
from datetime import timedelta
from hashlib import sha256
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from toolglass.errors import ToolglassError
from toolglass.util.parsing import age_us

_BYTES = {
    "kb": 10**3,
    "mb": 10**6,
    "gb": 10**9,
    "tb": 10**12,
    "kib": 2**10,
    "mib": 2**20,
    "gib": 2**30,
    "tib": 2**40,
}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


def _share(value: Any) -> Any:
    return (
        float(value.strip()[:-1]) / 100 if isinstance(value, str) and value.strip().endswith("%") else value
    )


Share = Annotated[float, BeforeValidator(_share), Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Weights(Section):
    routing: Weight = 20
    arguments: Weight = 30
    end_to_end: Weight = 40
    consistency: Weight = 10


class Scorecard(Section):
    weights: Weights = Weights()
    eliminate_below: Share = 0.7
    watch_below: Share = 0.85
    alert_below: Share = 0.9
    core_tools: list[str] = []


class Guard(Section):
    max_repeats: Annotated[int, Field(ge=2)] = 5
    max_tool_errors: Annotated[int, Field(ge=1)] = 8
    max_turns: Annotated[int, Field(ge=1)] = 200
    review_at: Annotated[Share, Field(gt=0)] = 0.6
    enforce: list[str] = []
    """The channels on which a `stop` refuses the request."""


def _pattern(text: str) -> str:
    import regex

    try:
        if regex.compile(text).search(""):
            raise ValueError("it matches the empty text, and so would match everywhere")
    except regex.error as error:
        raise ValueError(f"it is not a regular expression: {error}") from error
    return text


def _kinds(value: Any) -> Any:
    return (["keys", "tokens", "emails"] if value else []) if isinstance(value, bool) else value


class Privacy(Section):
    redact: Annotated[list[Literal["keys", "tokens", "emails"]], BeforeValidator(_kinds)] = []
    patterns: list[Annotated[str, AfterValidator(_pattern)]] = []
    metadata_only: bool = False


def _age(text: str) -> str:
    if not age_us(text):
        raise ValueError(f"{text!r} is not an age such as 12h, 30d or 8w")
    return text


def size_in_bytes(text: str) -> int:
    found = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([a-z]+)", text.strip().lower())
    if not found or found[2] not in _BYTES or not float(found[1]):
        raise ValueError(f"{text!r} is not a size such as 500MB or 10GB")
    return int(float(found[1]) * _BYTES[found[2]])


def _size(text: str) -> str:
    size_in_bytes(text)
    return text


def _as_text(given: object) -> str:
    return f"{given.total_seconds():f}s" if isinstance(given, timedelta) else str(given)


Age = Annotated[str, BeforeValidator(_as_text), AfterValidator(_age)]


class Retention(Section):
    bodies: Age | None = None
    verdicts: Age | None = None
    max_size: Annotated[str, BeforeValidator(str), AfterValidator(_size)] | None = None
    every: Age = "1h"

    @property
    def is_set(self) -> bool:
        return bool(self.bodies or self.verdicts or self.max_size)


def key_digest(key: str) -> str:
    return sha256(key.encode(errors="replace")).hexdigest()


class Wrapped(Section):
    """What `wrap` knows of the one command that uses its proxy."""

    run: str
    harness: str | None = None
    keys_for: str | None = None
    """The address of the upstream that the command's own keys may go to."""
    foreign_keys: list[str] = []
    """The `key_digest` of each key that may go to no upstream."""


class RecordPolicy(Section):
    """What shapes an exchange's rows, beside its bytes. A spool file carries its own."""

    guard: Guard = Guard()
    privacy: Privacy = Privacy()
    replica_header: str | None = None


SectionT = TypeVar("SectionT", bound=Section)


def revised(section: SectionT, changes: Mapping[str, Any], name: str) -> SectionT:
    """A section with some keys changed. A bad value's error names it as `name.key`."""
    try:
        return section.model_validate(section.model_dump() | dict(changes))
    except ValidationError as error:
        location, message = problem_of(error)
        raise ToolglassError(f"{'.'.join([name, *location])}: {message}") from error


def problem_of(error: ValidationError) -> tuple[list[str], str]:
    first = error.errors()[0]
    message = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"]
    return [str(part) for part in first["loc"]], message.removeprefix("Value error, ")
