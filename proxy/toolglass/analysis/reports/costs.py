"""Where the time and the context went: on reading a prompt again, and on tools that were never called."""

from collections.abc import Iterator
from dataclasses import dataclass

from toolglass.util.text import clip, count, first_few

_NOTABLE_SHARE = 0.2
_NOTABLE_REREAD, _NOTABLE_UNUSED = 2000, 1000  # tokens
_FEWEST_REQUESTS = 3
_CACHE_LOST = "the harness only added to the prompt, so the server lost its cache or its template rewrote it"


@dataclass(frozen=True, slots=True)
class Rereading:
    """Of the requests for which the stack says how much of the prompt was cached."""

    requests: int
    read_tokens: int
    """Those that were not cached."""
    reread_tokens: int
    """Those of them that the turn before had too."""
    reread_ms: float | None
    """Their share of the time for reading, where the stack gives that."""
    duration_ms: float | None
    changed_part: str | None
    """The change that cost the most. None if that was no change of the harness's."""

    def sentence(self) -> str | None:
        if self.reread_tokens < max(_NOTABLE_REREAD, _NOTABLE_SHARE * self.read_tokens):
            return None
        said = (
            f"In {count(self.requests, 'request')}, the server read {self.read_tokens:,} prompt tokens, "
            f"and had read {self.reread_tokens:,} of them the turn before"
        )
        if self.reread_ms and self.duration_ms:
            said += (
                f", which cost about {self.reread_ms / 1000:,.1f} of {self.duration_ms / 1000:,.1f} seconds"
            )
        return f"{said}. Mostly, {self.changed_part or _CACHE_LOST}."


@dataclass(frozen=True, slots=True)
class UnusedTools:
    """Of the list of tools that was offered most often."""

    toolset: str
    requests: int
    offered: int
    tokens: dict[str, int]
    """An estimate for each tool that was never called, the largest first."""
    prompt_tokens: float | None
    """The mean."""

    def sentence(self) -> str | None:
        total = sum(self.tokens.values())
        is_notable = total >= max(_NOTABLE_UNUSED, _NOTABLE_SHARE * (self.prompt_tokens or 0))
        if not is_notable or self.requests < _FEWEST_REQUESTS or len(self.tokens) == self.offered:
            return None
        largest = first_few([f"{clip(name, 60)} ({round(n, -1):,})" for name, n in self.tokens.items()], 3)
        return (
            f"In {count(self.requests, 'request')}, the model never called {len(self.tokens):,} of its "
            f"{self.offered:,} tools, at a cost of about {round(total, -2):,} tokens a prompt: {largest}"
        ) + ("" if largest.endswith("…") else ".")


@dataclass(frozen=True, slots=True)
class Costs:
    """Over a report's latest requests."""

    rereading: Rereading | None = None
    unused_tools: UnusedTools | None = None

    def sentences(self) -> Iterator[str]:
        """Only for what matters."""
        return filter(None, (one.sentence() for one in (self.rereading, self.unused_tools) if one))
