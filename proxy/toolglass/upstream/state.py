"""What is known of one upstream. What it has learned is forgotten when the stack or its version changes."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from toolglass.witness.doubts import Doubts
from toolglass_adapters import stacks
from toolglass_adapters.stacks import Stack
from toolglass_adapters.stacks.revealing import ModelInfo

REMEMBERED_S = 1800
"""A stack's flags can change unseen, so what has failed is tried again after this."""
FRESH_S = 60
_RETRY_S = 2
_MOST_KEYS = 1000


class Identity(NamedTuple):
    name: str
    version: str
    is_sure: bool
    """False if only its version endpoint speaks for it, since many servers have a `/version`."""


@dataclass(slots=True)
class TapRecord:
    """How a stack has taken the witness's addition, for one model and API, streamed or not."""

    is_accepted: bool = False
    hang_ups: int = 0
    """How often in a row a harness has given up before the stack accepted it."""
    _strikes: int = 0
    _refused_until: float = 0

    @property
    def is_refused(self) -> bool:
        return self._refused_until > time.monotonic()

    def note_refused(self, *, is_sure: bool) -> None:
        """A request worked only without the addition. Once may be chance, unless it `is_sure`."""
        self._strikes += 1
        if is_sure or self._strikes > 1:
            self.is_accepted, self._strikes, self._refused_until = False, 0, time.monotonic() + REMEMBERED_S

    def note_accepted(self) -> None:
        self.is_accepted, self.hang_ups, self._strikes = True, 0, 0


@dataclass(slots=True)
class ModelRecord:
    has_own_seed: bool | None = None
    raw_is_proven: bool = False
    raw_fails_until: float = 0
    is_stuck: bool = False
    """It has stopped answering."""
    info: ModelInfo | None = None
    context: int | None = None
    """The size that `auto` asks for. It is kept, since each change of size loads the model again."""
    own_context: int | None = None
    """The size that the stack gives it by itself."""
    most_context: int | None = None
    """Half the size that it has failed to load with."""
    characters_per_token: float | None = None
    shows_last_generation: bool = True


class UpstreamState:
    """A stack is known by two signs that agree: its version endpoint, and another page or a reply."""

    def __init__(self) -> None:
        self.stack: Stack | None = None
        self.version: str | None = None
        self.unconfirmed: Identity | None = None
        """What its version endpoint says that it is, while nothing else does."""
        self.signed: str | None = None
        """The stack that the latest reply showed."""
        self.looking: asyncio.Task[None] | None = None
        self.has_answered = False
        self._fresh_until = 0.0
        self._forget()

    def _forget(self) -> None:
        self.taps = defaultdict[Hashable, TapRecord](TapRecord)
        self.models = defaultdict[str, ModelRecord](ModelRecord)
        self.doubts = defaultdict[Hashable, Doubts](Doubts)
        self.rendered: set[Hashable] = set()
        """The shapes of request whose prompt has been seen to hold the tools and the history."""
        self.converts_alike: set[Hashable] = set()
        """Those for which the stack's converter has given as many tokens as Toolglass's."""
        self.probed: dict[Hashable, Any] = {}
        """What has been found by rendering prompts, and the sizes of contexts, until the next look-up."""

    def _become(self, found: Identity | None) -> None:
        if (found and found[:2]) != (self.stack and (self.stack.name, self.version)):
            self.stack = stacks.stack_at(found.name, found.version) if found else None
            self.version = found.version if found else None
            self._forget()

    @property
    def name(self) -> str | None:
        """The stack's, or else the one that replies show."""
        return self.stack.name if self.stack else self.signed

    @property
    def is_due(self) -> bool:
        """Whether it is time to ask again which stack it is."""
        return time.monotonic() >= self._fresh_until

    def invalidate(self) -> None:
        """An upstream that was down may come back as another."""
        self._fresh_until = 0

    def limit_memory(self) -> None:
        if (
            len(self.taps)
            + len(self.models)
            + len(self.rendered)
            + len(self.converts_alike)
            + len(self.probed)
            > _MOST_KEYS
        ):
            self._forget()

    def note_silence(self, *, timed_out: bool) -> None:
        """A look-up got no answer that shows anything."""
        self._fresh_until, self.has_answered = time.monotonic() + (FRESH_S if timed_out else _RETRY_S), False

    def note_identity(self, found: Identity | None) -> None:
        is_known = found is not None and (found.is_sure or bool(self.stack and self.stack.name == found.name))
        # An unknown stack may have wanted the key that the next request brings.
        wait_s = FRESH_S if is_known or self.has_answered else 0
        self._fresh_until, self.has_answered = time.monotonic() + wait_s, True
        self.unconfirmed = None if is_known else found
        self._become(found if is_known else None)

    def could_sign(self, name: str | None) -> bool:
        """Whether a reply that shows the named stack can be this upstream's."""
        return self.stack is not None and name in (None, self.stack.name, self.stack.runs)

    def note_signature(self, name: str | None) -> None:
        """The stack that a reply shows, which is the second sign if it agrees with the first."""
        if self.unconfirmed and self.unconfirmed.name == name:
            self._become(self.unconfirmed)
        if name not in (None, self.signed) and not self.could_sign(name):
            self.invalidate()
        self.signed, self.unconfirmed = name or self.signed, None
