"""Renders the prompts that `auto`'s policy asks about, and keeps the answers for a while."""

import asyncio
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from toolglass.channels import BUILT_IN
from toolglass.channels.incoming import Incoming
from toolglass.channels.raw import ChatRequest
from toolglass.channels.rewrite import rewrite_for
from toolglass.repair import template_probes
from toolglass.repair.steps import Known, Probe
from toolglass.upstream.session import StackSession
from toolglass.util.clock import now_us
from toolglass.witness.replays import toolset_key
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.protocols import CHAT
from toolglass_adapters.protocols.editing import RewriteError
from toolglass_adapters.stacks.revealing import Prompt
from toolglass_adapters.wire.jsonio import JsonObject

T = TypeVar("T")
_RENDER_S = 120  # a stack may have to load the model first


async def _rendered(session: StackSession, chat: ChatRequest | None) -> Prompt | None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_RENDER_S):
            return await session.render(chat.protocol.path, chat.body) if chat else None
    return None


async def _of_the_template(
    session: StackSession, model: str, example: Callable[[str], JsonObject], read: Callable[[str], T]
) -> T:
    if (key := (model, read)) in session.state.probed:
        kept: T = session.state.probed[key]
        return kept
    prompt = await _rendered(session, ChatRequest(CHAT, example(model)))
    found = read(prompt.text if prompt else "")
    if prompt or not session.was_turned_away:
        session.state.probed[key] = found
    return found


async def _of_the_tools(session: StackSession, incoming: Incoming, known: Known) -> Known:
    """Some templates show the tools only until a result has come."""
    request = incoming.request
    key: Hashable = toolset_key(request), request.follows_result
    if key in session.state.probed:
        return replace(known, renders_tools=session.state.probed[key])
    try:
        prompt = await _rendered(session, rewrite_for(BUILT_IN["raw"], incoming).to_render)
    except RewriteError:
        return replace(known, renders_tools=False)
    if request.choice != "none":
        if prompt is not None and await asyncio.to_thread(template_probes.lacks_tools, request, prompt.text):
            proof = Observation("prompt", now_us(), text=prompt.text, tokens=prompt.tokens)
            return replace(known, renders_tools=False, prompt_without_tools=proof)
        if prompt or not session.was_turned_away:
            session.state.probed[key] = prompt is not None
    return replace(known, renders_tools=prompt is not None)


async def probed(probe: Probe, session: StackSession, incoming: Incoming, known: Known) -> Known:
    """What is known once a probe has been answered."""
    model = incoming.request.model or ""
    if probe.field == "renders_tools":
        return await _of_the_tools(session, incoming, known)
    if probe.field == "roles":
        roles = await _of_the_template(
            session, model, template_probes.with_a_system_message, template_probes.roles_in
        )
        return replace(known, roles=roles)
    found = await _of_the_template(
        session, model, template_probes.with_a_call, template_probes.writes_bare_values
    )
    return replace(known, writes_bare_values=found)
