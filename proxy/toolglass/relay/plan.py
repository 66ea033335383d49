"""Which channel a request on `auto` starts with, from what has been learned and what its prompt shows."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from toolglass.channels import BUILT_IN
from toolglass.channels.definition import Channel
from toolglass.channels.raw import ChatRequest
from toolglass.relay.refusals import RefusalError
from toolglass.relay.sender import Sender
from toolglass.relay.witness import pairing_of
from toolglass.spool.lessons import Lesson, LessonFiles
from toolglass.util.clock import now_us
from toolglass.verdicts import Verdict
from toolglass.witness.foresight import (
    lacks_roles,
    lacks_system_message,
    lacks_tools,
    with_a_call,
    with_a_system_message,
    writes_bare_values,
)
from toolglass.witness.repair import dropped_markers
from toolglass_adapters.model.codes import FlagName, Outcome
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.model.turn import Request
from toolglass_adapters.protocols import CHAT, Protocol
from toolglass_adapters.stacks.base import Stack
from toolglass_adapters.stacks.revealing import Prompt

_LESSON_S = 1800
_RENDER_S = 120  # a stack may have to load the model first


class Start(NamedTuple):
    channel: str = "native"
    avoids: str | None = None
    """The fault that `native` is known to have."""
    prompt_without_tools: Observation | None = None
    """The proof that `native` will fail. Its reply is then recorded, and none of it is passed on."""


class Planner:
    """Serves one request."""

    def __init__(self, lessons: LessonFiles, sender: Sender, protocol: Protocol, request: Request) -> None:
        self._lessons, self._sender, self._protocol, self._request = lessons, sender, protocol, request
        self._model, self._profile = request.model or "", sender.profile
        self._subject = sender.route.name, self._model, protocol.name
        self.may_use_raw = False

    async def recall(self) -> Lesson | None:
        """What has been learned of this model, unless it or the stack has changed since."""
        if (lesson := self._lessons.find(*self._subject)) is None:
            return None
        await self._sender.stack()
        if await self._profile.version_of(self._sender.client, self._model) in (lesson.version, None):
            return lesson
        self._lessons.drop(*self._subject)
        self._profile.prompts.clear()
        return None

    async def learn(self, channel: str, cause: str) -> None:
        """A flag of the stack can change unseen, so a lesson expires, and `native` is then tried again."""
        if channel == "native" and self._lessons.find(*self._subject):
            return
        if (version := await self._profile.version_of(self._sender.client, self._model)) is not None:
            self._lessons.add(Lesson(*self._subject, channel, cause, version, time.time() + _LESSON_S))

    @property
    def raw_drops_markers(self) -> bool:
        return self._profile.raw_fails_until.get(self._model, 0) > time.monotonic()

    @property
    def raw_is_unproven(self) -> bool:
        """Whether a completion may turn out to lack its markers, so that none of it may be passed on yet."""
        stack = self._profile.stack
        return stack is not None and stack.may_drop_markers and self._model not in self._profile.raw_works

    def note_raw(self, verdict: Verdict) -> None:
        if dropped_markers(verdict):
            self._profile.raw_fails_until[self._model] = time.monotonic() + _LESSON_S
            self._profile.raw_works.discard(self._model)
            self._lessons.drop(*self._subject)
        elif verdict.outcome == Outcome.TEXT_CALL:
            self._profile.raw_works.add(self._model)

    async def _rendered(self, stack: Stack, chat: ChatRequest) -> Prompt | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_RENDER_S):
                return (
                    await self._sender.client.ask(stack.render(chat.path, chat.body))
                    if stack.render
                    else None
                )
        return None

    async def _prompt_without_tools(self, stack: Stack) -> Observation | None:
        """Some templates show the tools only until a result has come."""
        request, known = self._request, self._profile.prompts
        key = pairing_of(request), request.follows_result
        if key in known:
            self.may_use_raw = known[key]
            return None
        try:
            chat = self._sender.rewrite(BUILT_IN["raw"]).to_render
        except RefusalError:
            return None
        prompt = await self._rendered(stack, chat) if chat else None
        if prompt and request.choice != "none" and await asyncio.to_thread(lacks_tools, request, prompt.text):
            return Observation("prompt", now_us(), text=prompt.text, tokens=prompt.tokens)
        self.may_use_raw = prompt is not None
        if request.choice != "none" and (prompt or not self._sender.client.was_turned_away):
            known[key] = self.may_use_raw
        return None

    async def _alters_unseen(self, stack: Stack) -> bool:
        """Whether the parser could change a value, on an API that does not show the raw output."""
        tap, known = stack.taps.get(self._protocol.name), self._profile.prompts
        if (tap and (tap.in_streams or not self._request.stream)) or self._request.choice != "auto":
            return False
        if self._model not in known:
            prompt = await self._rendered(stack, ChatRequest(CHAT, with_a_call(self._model)))
            if prompt or not self._sender.client.was_turned_away:
                known[self._model] = prompt is not None and writes_bare_values(prompt.text)
        return known.get(self._model, False)

    async def _template_lacks(self, lacks: Callable[[str], bool]) -> bool:
        stack, known = self._profile.stack, self._profile.prompts
        if stack and (self._model, lacks) not in known:
            prompt = await self._rendered(stack, ChatRequest(CHAT, with_a_system_message(self._model)))
            if prompt or not self._sender.client.was_turned_away:
                for test in (lacks_system_message, lacks_roles):
                    known[self._model, test] = prompt is not None and test(prompt.text)
        return known.get((self._model, lacks), False)

    async def forms_of(self, name: str) -> list[Channel]:
        """A channel as it suits the model's template, the best form first."""
        channel = BUILT_IN["rescue" if name == "native" else name]
        if not channel.drops_tools:
            return [channel]
        needs_a_grammar = name == "text" and await self._template_lacks(lacks_roles)
        forms = [BUILT_IN["constrained"], channel] if needs_a_grammar else [channel]
        if await self._template_lacks(lacks_system_message):
            return [replace(one, hint_place="user") for one in forms]
        return forms

    async def start(self) -> Start:
        lesson, stack = await self.recall(), await self._sender.stack()
        if lesson and lesson.channel != "native":
            self.may_use_raw = lesson.channel == "raw"
            return Start(lesson.channel, lesson.cause)
        if not (stack and stack.generate):
            return Start()
        if proof := await self._prompt_without_tools(stack):
            return Start(prompt_without_tools=proof)
        if self.raw_drops_markers:
            return Start()
        if stack.skipped_tools(self._protocol.name, self._request):
            return Start("raw", FlagName.TOOLS_SKIPPED.value)
        return Start("raw") if self.may_use_raw and await self._alters_unseen(stack) else Start()
