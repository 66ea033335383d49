"""What the witness has learned of one upstream. It is forgotten when the stack or its version changes."""

import asyncio
import time
from collections.abc import Hashable
from contextlib import suppress
from hashlib import sha256
from typing import TypeAlias

from toolglass.relay.stack_client import StackClient
from toolglass_adapters import stacks
from toolglass_adapters.stacks import Stack
from toolglass_adapters.wire.jsonio import dumps

_FRESH_S = 60
_RETRY_S = 2
_LOOK_UP_S = 5
_REMEMBERED_S = 1800
_MOST_KEYS = 1000
RequestKind: TypeAlias = tuple[str | None, str, bool]
"""The model, the API, and whether it streams: a stack may refuse the addition for only some."""


class UpstreamProfile:
    def __init__(self) -> None:
        self.stack: Stack | None = None
        self.version: str | None = None
        self._looking: asyncio.Task[None] | None = None
        self._fresh_until, self.has_answered = 0.0, False
        self._forget()

    def _forget(self) -> None:
        self._refused: dict[RequestKind, float] = {}
        self._accepted: set[RequestKind] = set()
        self._own_seeds: dict[str, bool] = {}
        self.rendered: set[int] = set()
        """The pairings of model and tools whose prompt has been seen to hold the tools."""
        self.prompts: dict[Hashable, bool] = {}
        """What `auto` has found by rendering prompts, by its question, until the next look-up."""
        self.stuck: set[str] = set()
        """The models that have stopped answering."""

    async def _look_up(self, client: StackClient) -> None:
        found, wait_s = None, _FRESH_S
        try:
            async with asyncio.timeout(_LOOK_UP_S):
                found = await client.identify()
            if self.stack and found == (None, None) and client.was_turned_away:
                found = None
            # An unknown stack may have wanted the key that the next request brings.
            wait_s = _FRESH_S if found and (found[0] or self.has_answered) else 0 if found else _RETRY_S
        except TimeoutError:
            pass
        self._fresh_until, self.has_answered = time.monotonic() + wait_s, found is not None
        if found and found != (self.stack and self.stack.name, self.version):
            self.stack, self.version = stacks.stack_at(*found), found[1]
            self._forget()

    def refresh(self, client: StackClient) -> None:
        """Starts a look-up if one is due."""
        is_due = (self._looking is None or self._looking.done()) and time.monotonic() >= self._fresh_until
        if is_due:
            self.prompts.clear()
            self._looking = asyncio.create_task(self._look_up(client))
        if (
            sum(map(len, (self._accepted, self._refused, self._own_seeds, self.rendered, self.prompts)))
            > _MOST_KEYS
        ):
            self._forget()

    async def identified(self, client: StackClient, wait_s: float) -> Stack | None:
        """The stack. Only while there is none yet does a request wait for the look-up, and briefly."""
        self.refresh(client)
        if self.stack is None and self._looking and not self._looking.done():
            await asyncio.wait([self._looking], timeout=wait_s)
        return self.stack

    async def version_of(self, client: StackClient, model: str) -> str | None:
        """A text that changes when the stack or a model does, as they are now. None if they do not answer."""
        if (stack := self.stack) is None:
            return ""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LOOK_UP_S):
                found = await client.identify([stack])
                if found != (stack.name, self.version) and not client.was_turned_away:
                    await self._look_up(client)
                own = await client.ask(stack.model_version(model)) if stack.model_version else None
                return None if client.was_turned_away else sha256(dumps([found, own])).hexdigest()[:16]
        return None

    def doubt(self) -> None:
        """An upstream that was down may come back as another."""
        self._fresh_until = 0

    async def has_own_seed(self, client: StackClient, model: str, wait_s: float) -> bool:
        """Whether the stack fixes this model's seed itself, which one of ours would override."""
        if model not in self._own_seeds and self.stack and self.stack.has_own_seed:
            found = None
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    found = await client.ask(self.stack.has_own_seed(model))
            self._own_seeds[model] = bool(found)
        return self._own_seeds.get(model, False)

    def refuses(self, key: RequestKind) -> bool:
        return self._refused.get(key, 0) > time.monotonic()

    def accepts(self, key: RequestKind) -> bool:
        return key in self._accepted

    def note_refused(self, key: RequestKind, for_s: float = _REMEMBERED_S) -> None:
        self._refused[key] = time.monotonic() + for_s
        self._accepted.discard(key)

    def note_accepted(self, key: RequestKind) -> None:
        self._accepted.add(key)

    async def close(self) -> None:
        if self._looking:
            self._looking.cancel()
            await asyncio.wait([self._looking])
