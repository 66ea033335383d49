"""A stack whose parser has failed can stop answering for good. This frees it, or says why it cannot."""

import asyncio
from contextlib import suppress

from toolglass.relay.refusals import RelayError, too_late
from toolglass.relay.stack_client import StackClient
from toolglass_adapters.model.turn import Request
from toolglass_adapters.stacks.base import Stack

PATIENCE_S = 5
_POLL_S = 0.1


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


async def answers(client: StackClient, stack: Stack, model: str) -> bool:
    """Whether a model that had stopped is back. One that is not loaded will start afresh."""
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE_S):
            if stack.complete and await _is_loaded(client, stack, model):
                await client.ask(stack.complete("Hi", "/", {}, Request(model, max_tokens=1)))
            return True
    return False
