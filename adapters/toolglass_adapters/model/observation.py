"""What a stack revealed about an exchange when it was asked afterwards."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

ObservationKind: TypeAlias = Literal["prompt", "tool_tokens", "recorded", "sample", "stream", "raw"]
"""The rendered prompt; the prompt tokens that the tools add; the recorded reply's own log-probabilities;
the request sent again whole, and streamed; and the rendered prompt completed with no parser or grammar."""

FRESH: tuple[ObservationKind, ...] = ("sample", "stream", "raw")
"""These are new samples: evidence about the recorded reply, but not the reply itself."""


@dataclass(slots=True)
class Observation:
    kind: ObservationKind
    at_us: int
    applies: bool = True
    """False when the stack is no longer set up as it was, so that this settles nothing."""
    text: str = ""
    """The prompt, or what the model wrote before any parser."""
    cut: bool = False
    """The token limit ended `text`."""
    tokens: int | None = None
    outcome: str | None = None
    """The verdict on the new reply."""
    reply: str = ""
    """Its content and calls, as the stack returned them."""
    reproduces: bool = False
    """It has the outcome and the calls of the recorded reply."""
    forced: str | None = None
    """The token that a grammar put in place of the model's."""
    probe_id: str | None = None
