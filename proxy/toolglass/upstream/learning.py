"""Finds out what `auto`'s policy goes by: lessons, and what rendered prompts show."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from toolglass.channels import BUILT_IN
from toolglass.channels.converting import Destination, as_chat
from toolglass.channels.incoming import Incoming
from toolglass.channels.prompt_repairs import PromptRepairs
from toolglass.channels.rewrite import rewrite_for
from toolglass.repair.policy import can_be_checked
from toolglass.repair.remedies import dropped_markers
from toolglass.repair.steps import Attempt, Known, Lesson, Probe
from toolglass.repair.template_probes import PROBES, lacks_tools
from toolglass.spool.lessons import LessonFiles, StoredLesson
from toolglass.upstream import state
from toolglass.upstream.preparing import Preparer
from toolglass.upstream.prompt_evidence import as_observation
from toolglass.upstream.session import StackSession
from toolglass.witness.replays import toolset_key
from toolglass_adapters.model.codes import Outcome
from toolglass_adapters.protocols import CHAT
from toolglass_adapters.protocols.editing import RewriteError
from toolglass_adapters.stacks.revealing import Prompt

_RENDER_S = 120  # a stack may have to load the model first


async def _rendered(session: StackSession, chat: Incoming | None) -> Prompt | None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_RENDER_S):
            return await session.render(chat.path, chat.parsed) if chat else None
    return None


async def probed(probe: Probe, session: StackSession, incoming: Incoming, known: Known) -> Known:
    """What is known once a probe has been answered. The answer is kept for a while."""
    if probe.field == "destination":
        destination, fault, is_rendered = await Preparer(session, incoming, known.max_context).prepared()
        return replace(known, destination=destination, prompt_fault=fault, converts=is_rendered)
    request, kept = incoming.request, session.state.probed
    is_of_tools = probe.field == "renders_tools"
    # Some templates show the tools only until a result has come.
    key = (toolset_key(request), request.follows_result) if is_of_tools else (request.model, probe.field)
    if key in kept:
        return replace(known, **{probe.field: kept[key]})
    found: Any
    if is_of_tools:
        try:
            prompt = await _rendered(
                session, rewrite_for(BUILT_IN["raw"], incoming, known.destination).to_render
            )
        except RewriteError:
            return replace(known, renders_tools=False)
        found = prompt is not None
        if request.choice == "none":
            return replace(known, renders_tools=found)
        if prompt is not None and await asyncio.to_thread(lacks_tools, request, prompt.text):
            proof = as_observation(prompt)
            return replace(known, renders_tools=False, prompt_without_tools=proof)
    else:
        example, read = PROBES[probe.field]
        to = replace(known.destination or Destination(), repairs=PromptRepairs())
        prompt = await _rendered(session, as_chat(Incoming.of(CHAT, example(request.model or "")), to))
        found = read(prompt.text if prompt else "")
    if prompt or not session.was_turned_away:
        kept[key] = found
    return replace(known, **{probe.field: found})


class Learner:
    """Keeps the lessons of one request's model and API on its upstream."""

    def __init__(self, files: LessonFiles, session: StackSession, upstream: str, incoming: Incoming) -> None:
        self._files, self._session, self._model = files, session, incoming.request.model or ""
        self._known = Known(incoming.protocol.name, incoming.request)
        self._subject = upstream, self._model, incoming.protocol.name

    async def _recall(self) -> Lesson | None:
        """A lesson holds until the model or the stack changes."""
        if (stored := self._files.find(*self._subject)) is None:
            return None
        await self._session.identified()
        if await self._session.version_of(self._model) in (stored.version, None):
            return Lesson(stored.channel, stored.cause)
        self._files.drop(*self._subject)
        self._session.state.probed.clear()
        return None

    async def known(self, patience_s: float, max_context: int) -> Known:
        known = replace(
            self._known, lesson=await self._recall(), patience_s=patience_s, max_context=max_context
        )
        if not can_be_checked(known.request):
            return replace(known, stack=self._session.state.stack)
        stack, record = await self._session.identified(), self._session.state.models[self._model]
        drops_markers = record.raw_fails_until > time.monotonic()
        return replace(
            known, stack=stack, raw_is_proven=record.raw_is_proven, raw_drops_markers=drops_markers
        )

    async def learn(self, lesson: Lesson) -> None:
        if lesson.channel == "native" and self._files.find(*self._subject):
            return
        if (version := await self._session.version_of(self._model)) is not None:
            self._files.add(StoredLesson(*self._subject, *lesson, version, time.time() + state.REMEMBERED_S))

    def note(self, attempt: Attempt) -> None:
        """What an attempt on `raw` shows of that channel."""
        record = self._session.state.models[self._model]
        if attempt.via == "raw" and dropped_markers(attempt.verdict):
            record.raw_is_proven, record.raw_fails_until = False, time.monotonic() + state.REMEMBERED_S
            self._files.drop(*self._subject)
        elif attempt.via == "raw" and attempt.verdict.outcome == Outcome.TEXT_CALL:
            record.raw_is_proven = True
