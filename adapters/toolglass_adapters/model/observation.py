"""What a stack revealed about an exchange: to the witness, or to `explain` afterwards."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

ObservationKind: TypeAlias = Literal[
    "prompt",  # as the stack renders it
    "generation",  # the model's raw output, from the very generation that the harness got
    "replay",  # the same, from a seeded replay that was checked against the reply
    "missing",  # the witness has no raw output, and `reply` says why
    "no_answer",  # after a failure, the stack did not answer the witness in time
    "context",  # the size of the model's context, where the stack cuts prompts to it
    "unseen",  # parts of the request, one to a line, that the stack's count of tokens does not depend on
    "repeat",  # the request, asked again on the chat API, with the model's raw output
    "resend",  # and on its own API
    "tool_tokens",  # the prompt tokens that the tools add
    "recorded",  # the recorded reply's own log-probabilities
    "sample",  # the request, sent again whole
    "stream",  # and streamed
    "raw",  # the rendered prompt, completed with no parser or grammar
    "experiment",  # the request with the change named in `outcome`; `reply` is the fix, if that worked
]
WITNESSED: tuple[ObservationKind, ...] = ("generation", "replay", "missing", "no_answer", "repeat", "resend")
"""Only the witness makes these, so `explain` never replaces them."""

OF_THE_PROMPT: tuple[ObservationKind, ...] = ("prompt", "context", "unseen", "tool_tokens")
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
    """Its content and calls, as the stack returned them. For the witness's own, a marker that the model
    spelled in ordinary tokens, or why there is no raw output."""
    reproduces: bool = False
    """It has the outcome and the calls of the recorded reply."""
    forced: str | None = None
    """The token that a grammar put in place of the model's."""
    probe_id: str | None = None
