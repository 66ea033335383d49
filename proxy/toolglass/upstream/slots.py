"""A stack whose parser has failed can stop answering for good. This detects that, and frees it."""

import asyncio
from contextlib import suppress
from typing import Literal, TypeAlias

from toolglass.upstream.session import StackSession
from toolglass_adapters.model.turn import Request
from toolglass_adapters.stacks.revealing import Prompt

PATIENCE_S = 5
_POLL_S = 0.1
_SETTLE_S = 0.3  # for the stack to notice that a request has gone
SlotState: TypeAlias = Literal["answers", "busy", "lost", "unknown"]


async def freed(session: StackSession, model: str) -> bool:
    """Unloads the model, and says whether that worked."""
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE_S):
            if session.stack.unload is None or await session.ask(session.stack.unload(model)) is not True:
                return False
            while await session.context_size(model):  # noqa: ASYNC110 (only a loaded model has one)
                await asyncio.sleep(_POLL_S)
            return True
    return False


async def _idle_mark(session: StackSession, model: str) -> str | None:
    await asyncio.sleep(_SETTLE_S)
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE_S):
            return await session.ask(session.stack.idle_mark(model)) if session.stack.idle_mark else None
    return None


async def state_of(session: StackSession, request: Request, patience_s: float = PATIENCE_S) -> SlotState:
    """A slot is lost if a tiny request gets no answer, and giving that up leaves the model idle."""
    model = request.model or ""
    tiny = Request(model, max_tokens=1, context_size=request.context_size)  # another size would reload it
    before, is_steady = await _idle_mark(session, model), True
    with suppress(TimeoutError):
        async with asyncio.timeout(patience_s):
            is_steady = before == await _idle_mark(session, model)
            if await session.context_size(model):  # one that is not loaded will start afresh
                await session.complete(Prompt("Hi"), "/", {}, tiny)
            return "answers"
    after = await _idle_mark(session, model)
    if before is None or after is None:
        return "unknown"
    return "lost" if is_steady and after != before else "busy"


async def lost_after(session: StackSession, request: Request, longest_s: float) -> float | None:
    """The silence that shows the slot to be lost, or None if it is not."""
    state, waited_s = await state_of(session, request), float(PATIENCE_S)
    if state == "unknown":  # only a long silence is left to go by
        state, waited_s = await state_of(session, request, longest_s), longest_s
    return waited_s if state in ("lost", "unknown") else None


async def is_still_stuck(session: StackSession, request: Request) -> bool:
    record = session.state.models[request.model or ""]
    record.is_stuck = record.is_stuck and await state_of(session, request) == "lost"
    return record.is_stuck
