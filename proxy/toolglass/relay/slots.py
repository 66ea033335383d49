"""A stack whose parser has failed can stop answering for good. This detects that, and frees it."""

import asyncio
from contextlib import suppress
from typing import Literal, TypeAlias

from toolglass.relay.refusals import RelayError, too_late
from toolglass.relay.stack_client import StackClient
from toolglass_adapters.model.turn import Request
from toolglass_adapters.stacks.base import Stack

PATIENCE_S = 5
_POLL_S = 0.1
_SETTLE_S = 0.3  # for the stack to notice that a request has gone
SlotState: TypeAlias = Literal["answers", "busy", "lost", "unknown"]


def stuck_error(client: StackClient, stack: Stack) -> RelayError:
    why = (
        f"{stack.title} stopped answering after its tool-call parser failed. Restart it, and mend the parser"
    )
    return too_late(client.route.address, f"{why}: `toolglass report` says how.")


async def _is_loaded(client: StackClient, stack: Stack, model: str) -> bool:
    return bool(stack.context_size and await client.ask(stack.context_size(model)))


async def freed(client: StackClient, stack: Stack, model: str) -> bool:
    """Unloads the model, and says whether that worked."""
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE_S):
            if stack.unload is None or await client.ask(stack.unload(model)) is not True:
                return False
            while await _is_loaded(client, stack, model):  # noqa: ASYNC110
                await asyncio.sleep(_POLL_S)
            return True
    return False


async def _idle_mark(client: StackClient, stack: Stack, model: str) -> str | None:
    await asyncio.sleep(_SETTLE_S)
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE_S):
            return await client.ask(stack.idle_mark(model)) if stack.idle_mark else None
    return None


async def state_of(
    client: StackClient, stack: Stack, request: Request, patience_s: float = PATIENCE_S
) -> SlotState:
    """A slot is lost if a tiny request gets no answer, and giving that up leaves the model idle."""
    model = request.model or ""
    tiny = Request(model, max_tokens=1, context_size=request.context_size)  # another size would reload it
    before, is_steady = await _idle_mark(client, stack, model), True
    with suppress(TimeoutError):
        async with asyncio.timeout(patience_s):
            is_steady = before == await _idle_mark(client, stack, model)
            if stack.complete and await _is_loaded(client, stack, model):  # one that is not will start afresh
                await client.ask(stack.complete("Hi", "/", {}, tiny))
            return "answers"
    after = await _idle_mark(client, stack, model)
    if before is None or after is None:
        return "unknown"
    return "lost" if is_steady and after != before else "busy"
