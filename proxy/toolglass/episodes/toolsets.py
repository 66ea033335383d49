"""A request's list of tools, as it is stored and compared. An agent sends the same one with every turn."""

from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple
from zlib import crc32

from toolglass.verdicts.prompt_size import tool_about
from toolglass_adapters.model.turn import Request, Tool
from toolglass_adapters.wire.jsonio import dumps, loads


class OfferedTool(NamedTuple):
    name: str
    schema: str | None
    tokens: int
    """An estimate of what it adds to a prompt."""


class Toolset(NamedTuple):
    id: str
    tools: tuple[OfferedTool, ...]
    checksums: tuple[int, int, int]
    """For the tools at the start of the prompt: of their names, their order, and their definitions."""


def checksum(text: str) -> int:
    return crc32(text.encode(errors="surrogatepass"))


@lru_cache(maxsize=32)
def _toolset(definitions: tuple[tuple[bytes, str, bool, bool], ...]) -> Toolset:
    tools, leading = [], {}
    for definition, name, is_deferred, is_loaded_later in definitions:
        key, description, schema = loads(definition)
        tokens = 0 if is_deferred else tool_about(Tool(name, description, schema))
        tools.append(OfferedTool(name, None if schema is None else dumps(schema).decode(), tokens))
        if not (is_deferred or is_loaded_later):
            leading[key] = crc32(definition)
    checksums = checksum("\0".join(sorted(leading))), checksum("\0".join(leading)), sum(leading.values())
    hashed = sha256(b"".join(one[0] + bytes([one[2]]) for one in definitions))
    return Toolset(hashed.hexdigest()[:16], tuple(tools), checksums)


def toolset_of(request: Request) -> Toolset:
    return _toolset(
        tuple(
            (dumps([key, tool.description, tool.schema]), tool.name, tool.deferred, tool.is_loaded_later)
            for key, tool in request.tools.items()
        )
    )
