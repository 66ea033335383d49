"""What the witness has learned of one upstream. It is forgotten when the stack or its version changes."""

import asyncio
import time
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from hashlib import sha256
from typing import TypeAlias

from toolglass.relay.stack_client import StackClient
from toolglass_adapters import stacks
from toolglass_adapters.stacks import Stack
from toolglass_adapters.stacks.identifying import Identity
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
        self.unconfirmed: Identity | None = None
        """What its version endpoint says that it is, while nothing else does."""
        self._looking: asyncio.Task[None] | None = None
        self._fresh_until, self.has_answered = 0.0, False
        self._forget()

    def _forget(self) -> None:
        self._refused: dict[RequestKind, float] = {}
        self._strikes = Counter[RequestKind]()
        self.hang_ups = Counter[RequestKind]()
        """How often in a row a harness has given up on a kind of request that the stack has yet to accept."""
        self._accepted: set[RequestKind] = set()
        self._own_seeds: dict[str, bool] = {}
        self.rendered: set[int] = set()
        """The pairings of model and tools whose prompt has been seen to hold the tools."""
        self.prompts: dict[Hashable, bool] = {}
        """What `auto` has found by rendering prompts, by its question, until the next look-up."""
        self.raw_works: set[str] = set()
        """The models whose raw completions have been seen to hold a call with its markers."""
        self.raw_fails_until: dict[str, float] = {}
        self.stuck: set[str] = set()
        """The models that have stopped answering."""

    def _become(self, found: Identity | None) -> None:
        if (found and found[:2]) != (self.stack and (self.stack.name, self.version)):
            self.stack = stacks.stack_at(found.name, found.version) if found else None
            self.version = found.version if found else None
            self._forget()

    async def _look_up(self, client: StackClient) -> None:
        try:
            async with asyncio.timeout(_LOOK_UP_S):
                found = await client.identify()
        except (TimeoutError, ConnectionError) as error:
            wait_s = _FRESH_S if isinstance(error, TimeoutError) else _RETRY_S
            self._fresh_until, self.has_answered = time.monotonic() + wait_s, False
            return
        if self.stack and found is None and client.was_turned_away:
            self._fresh_until, self.has_answered = time.monotonic() + _RETRY_S, False
            return
        is_known = found is not None and (found.is_sure or bool(self.stack and self.stack.name == found.name))
        # An unknown stack may have wanted the key that the next request brings.
        wait_s = _FRESH_S if is_known or self.has_answered else 0
        self._fresh_until, self.has_answered = time.monotonic() + wait_s, True
        self.unconfirmed = None if is_known else found
        self._become(found if is_known else None)

    def note_signature(self, name: str | None) -> None:
        """The stack that a reply shows, which is the second sign if it agrees with the first."""
        if self.unconfirmed and self.unconfirmed.name == name:
            self._become(self.unconfirmed)
        self.unconfirmed = None

    def refresh(self, client: StackClient) -> None:
        """Starts a look-up if one is due."""
        is_due = (self._looking is None or self._looking.done()) and time.monotonic() >= self._fresh_until
        if is_due:
            self.prompts.clear()
            self._looking = asyncio.create_task(self._look_up(client))
        kinds = (self._accepted, self._refused, self._strikes, self.hang_ups)
        if sum(map(len, (*kinds, self._own_seeds, self.rendered, self.prompts))) > _MOST_KEYS:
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
        with suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(_LOOK_UP_S):
                identity = await client.identify(stack.name)
                found = identity and identity.version
                if found != self.version and not client.was_turned_away:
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

    def note_refused(self, key: RequestKind, *, is_sure: bool) -> None:
        """The request worked only without the addition. Once may be chance, unless it `is_sure`."""
        self._strikes[key] += 1
        if is_sure or self._strikes[key] > 1:
            self._refused[key] = time.monotonic() + _REMEMBERED_S
            self._accepted.discard(key)
            del self._strikes[key]

    def note_accepted(self, key: RequestKind) -> None:
        self._accepted.add(key)
        del self._strikes[key], self.hang_ups[key]

    async def close(self) -> None:
        if self._looking:
            self._looking.cancel()
            await asyncio.wait([self._looking])
