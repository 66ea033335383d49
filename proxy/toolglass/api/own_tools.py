"""The user's own tools, from whichever source an operation was given."""

from pathlib import Path
from typing import NamedTuple

from toolglass.api.blocking import run_blocking
from toolglass.api.connect import existing
from toolglass.config.settings import Settings
from toolglass.errors import Option, ToolglassError
from toolglass.recorder.files import load_tools
from toolglass.store.query.detail import load_detail
from toolglass.util.files import FilePath
from toolglass.util.text import storable
from toolglass_adapters.model.as_functions import function_tools
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.protocols.chat.writing import write_tool
from toolglass_adapters.wire.jsonio import JsonObject


class OwnTools(NamedTuple):
    specs: list[JsonObject]
    """As functions of Chat Completions. It is empty if no source was given."""
    read_only: frozenset[str] = frozenset()
    exchange: Exchange | None = None
    """The recorded request that offered them."""


async def _listed(place: str) -> OwnTools:
    from toolglass.experiments.own_tools.mcp_server import mcp_server

    async with mcp_server(place) as server:
        return OwnTools(*await server.listing())


def _recorded(settings: Settings, exchange_id: str) -> OwnTools:
    with existing(settings) as database:
        detail = load_detail(database, storable(exchange_id.strip()))
    if not (tools := function_tools(detail.facts.request.tools)):
        state = detail.row["body_state"]
        why = "offered no tools" if state in ("exact", "redacted") else f"has the body_state {state}"
        raise ToolglassError(f"exchange {detail.exchange.id} {why}, so no tools can be taken from it")
    return OwnTools(list(map(write_tool, tools.values())), exchange=detail.exchange)


def own_tools(
    settings: Settings, tools: FilePath | None, mcp: str | None, from_: str | None = None
) -> OwnTools:
    given = [
        Option(name) for name, one in (("tools", tools), ("mcp", mcp), ("from_", from_)) if one is not None
    ]
    if len(given) > 1:
        raise ToolglassError("give either ", given[0], " or ", given[1], ", and not both")
    if tools is not None:
        found = OwnTools(load_tools(Path(tools)))
    elif mcp is not None:
        found = run_blocking(_listed(mcp))
    else:
        found = OwnTools([]) if from_ is None else _recorded(settings, from_)
    names = [spec["function"]["name"] for spec in found.specs]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ToolglassError(f"two tools are called {twice!r}, so a model could not tell them apart")
    return found
