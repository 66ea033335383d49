"""Runs a model's calls on a live server: only those that are allowed, and some with an injected error."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import TYPE_CHECKING

from toolglass.analysis.reports.tasks import TOOL_FAILED, TaskResult
from toolglass.errors import ToolglassError
from toolglass.experiments.own_tools.results import shown_result
from toolglass.experiments.tasks.task import ToolResult
from toolglass.util.text import capitalised
from toolglass_adapters.wire.jsonio import JsonObject, dumps

if TYPE_CHECKING:
    from toolglass.experiments.own_tools.mcp_server import McpServer

INJECTED_ERROR = "Error: the tool is temporarily unavailable. Try again."


@dataclass
class LiveTools:
    """What the episodes of one run share."""

    place: str
    allowed: frozenset[str]
    timeout_s: float
    longest_result: int
    error_share: float
    tell: Callable[[str], None]
    told: set[str] = field(default_factory=set)
    gone: str | None = None
    """Why the server could not be started again, if so."""

    def note(self, note: str, more: str = "") -> None:
        """Says each thing once."""
        if note not in self.told:
            self.tell(f"{capitalised(note) if note.startswith(('the ', 'a ')) else note}.{more}")
        self.told.add(note)


class LiveEpisode:
    def __init__(self, tools: LiveTools, server: "McpServer", name: str) -> None:
        """`name` decides which calls get an error, so that every set-up meets the same ones."""
        self._tools, self._server, self._rng = tools, server, Random(name)
        self._tried: set[bytes] = set()
        self._notes: list[str] = []
        self._injected, self._has_failed = 0, False

    def _note(self, note: str, more: str = "") -> None:
        self._notes.append(note)
        self._tools.note(note, more)

    def _gets_an_error(self, name: str, arguments: JsonObject) -> bool:
        """Only a first try does, so that recovery is always possible."""
        call = dumps([name, arguments], sort_keys=True)
        is_new = call not in self._tried
        self._tried.add(call)
        return is_new and self._rng.random() < self._tools.error_share

    async def run(self, name: str, arguments: JsonObject) -> ToolResult:
        from toolglass.experiments.own_tools.mcp_server import CallFailedError

        tools = self._tools
        if name not in tools.allowed:
            self._note(f"{name} was not run, since it is neither marked read-only nor allowed")
            return ToolResult(f"Error: {name} is not permitted here, and was not run.", is_error=True)
        if self._gets_an_error(name, arguments):
            self._injected += 1
            return ToolResult(INJECTED_ERROR, is_error=True)
        if await self._server.has_stopped(tools.timeout_s):
            self._note("the MCP server had stopped, and was started again", self._server.last_words)
        try:
            result, notes = shown_result(
                name, await self._server.call(name, arguments, tools.timeout_s), tools.longest_result
            )
        except CallFailedError as error:
            self._has_failed = True
            self._note(
                str(error),
                f" Toolglass connects again, and does not score this task.{self._server.last_words}",
            )
            return ToolResult(f"Error: {error}.", is_error=True)
        except ToolglassError as error:
            tools.gone = str(error)
            return ToolResult("Error: the tool is not available.", is_error=True)
        for note in notes:
            self._note(note)
        return result

    def ended(self, result: TaskResult) -> TaskResult:
        """The result, with what its calls met."""
        ending = TOOL_FAILED if self._has_failed and result.ending != "broken_off" else result.ending
        note = "; ".join(dict.fromkeys(self._notes))
        return result._replace(ending=ending, injected_errors=self._injected, note=note)
