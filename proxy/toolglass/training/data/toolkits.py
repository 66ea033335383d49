"""The invented tools that generated cases use. toolkits.toml describes its own syntax."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from importlib.resources import files
from random import Random
from typing import Any, TypeAlias

from toolglass_adapters.protocols.chat.writing import function_spec
from toolglass_adapters.wire.jsonio import JsonObject

Value: TypeAlias = str | int
_RANGE = re.compile(r"(\d+)-(\d+)")
_FORMATS = {"date": "YYYY-MM-DD", "time": "HH:MM"}
_OPTIONAL_PART = re.compile(r"\[([^\]]*?\{(\w+)\}[^\]]*)\]")


@cache
def _file() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("toolkits.toml").read_text(encoding="utf-8"))


def _schema(kind: str) -> JsonObject:
    if "|" in kind:
        return {"type": "string", "enum": kind.split("|")}
    if _RANGE.fullmatch(kind):
        return {"type": "integer"}
    return {"type": "string"} | ({"description": _FORMATS[kind]} if kind in _FORMATS else {})


def _value(kind: str, rng: Random) -> Value:
    if bounds := _RANGE.fullmatch(kind):
        return rng.randint(int(bounds[1]), int(bounds[2]))
    if kind.endswith("#"):
        return f"{kind[:-1]}-{rng.randint(100, 9999)}"
    if kind == "date":
        return (date(2027, 1, 1) + timedelta(days=rng.randrange(730))).isoformat()
    if kind == "time":
        return f"{rng.randint(7, 21):02}:{rng.randrange(0, 60, 5):02}"
    return rng.choice(kind.split("|") if "|" in kind else _file()["values"][kind].split(", "))


@dataclass(frozen=True, slots=True)
class InventedTool:
    name: str
    does: str
    takes: dict[str, str]
    """The kind of value of each parameter."""
    asks: list[str]
    gives: str

    @property
    def spec(self) -> JsonObject:
        return function_spec(self.name, self.does, **{key: _schema(kind) for key, kind in self.takes.items()})

    def arguments(self, rng: Random) -> dict[str, Value]:
        return {key: _value(kind, rng) for key, kind in self.takes.items()}

    def wish(self, arguments: Mapping[str, Value], rng: Random) -> str:
        """Words that ask for a call. They leave out each part whose argument is not given."""
        wording = rng.choice(self.asks)
        kept = _OPTIONAL_PART.sub(lambda part: part[1] if part[2] in arguments else "", wording)
        return kept.format_map(arguments)


def toolkits() -> dict[str, list[InventedTool]]:
    return {
        kit: [InventedTool(name, **fields) for name, fields in tools.items()]
        for kit, tools in _file()["tools"].items()
    }
