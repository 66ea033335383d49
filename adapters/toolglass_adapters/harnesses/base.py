"""What Toolglass knows about a harness."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from toolglass_adapters.harnesses.pointing import Launch, Pointing

Purpose: TypeAlias = Literal["main", "subagent", "title", "compaction"]
Setting: TypeAlias = Literal["base_url", "max_tokens", "context", "timeout", "namespaces", "web_search"]


class SideRequest(NamedTuple):
    """How a request that is no turn of the main task is known."""

    purpose: Purpose
    where: Literal["headers", "system", "last_message"]
    pattern: str
    """It is looked for in the start of that text. Headers are lines of `name: value`."""


@dataclass(frozen=True, slots=True)
class Harness:
    """All that is known of one client."""

    name: str
    title: str
    user_agent: str = ""
    """A pattern for the start of its `User-Agent`."""
    system_prompt: str = ""
    """A pattern for the start of its system prompts, where it has no `User-Agent` of its own."""
    session_headers: Sequence[str] = ()
    """Those that name its session, or a thread or agent in it. The first that is sent is the session."""
    side_requests: Sequence[SideRequest] = ()
    canned_reply: str = ""
    """A pattern for an assistant message that it writes itself."""
    summary: str = ""
    """A pattern for the start of the user message that stands for a compacted history."""
    error_forms: Sequence[str] = ()
    """Patterns for the start of a tool result that reports an error, where general words do not show it."""
    error_endings: Sequence[str] = ()
    """The same for its end."""
    settings: Mapping[Setting, str] = field(default_factory=dict)
    """What it calls the settings that fixes name."""
    commands: Sequence[str] = ()
    """The names of its programs and packages."""
    point: Callable[[Launch], Pointing] | None = None
    """Points it at a proxy for one run. Without this, it gets the variables that SDKs read."""
    was_run: bool = False
    """Whether the profile was checked against the real program, or only against its docs."""
