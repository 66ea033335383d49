"""Finds out whether a stack that cuts prompts in silence would cut one that a channel has rewritten."""

from toolglass.relay.stack_client import StackClient, StackError
from toolglass_adapters import stacks
from toolglass_adapters.model.turn import Request
from toolglass_adapters.protocols.base import error_in
from toolglass_adapters.stacks.base import Stack
from toolglass_adapters.wire.jsonio import load_object

_LEAST_BYTES_PER_TOKEN = 2


async def may_not_fit(client: StackClient, stack: Stack, request: Request, size: int) -> bool:
    """Whether a prompt of `size` bytes could be too long. A model that is not loaded has no context yet."""
    if not (stack.cuts_prompts and stack.context_size):
        return False
    context = request.context_size or await client.ask(stack.context_size(request.model or ""))
    return not context or size > context * _LEAST_BYTES_PER_TOKEN


async def check_fit(client: StackClient, stack: Stack, request: Request, size: int) -> None:
    """Raises the stack's own error if the messages do not fit. If they do, it has them in its cache."""
    if stack.read_uncut and await may_not_fit(client, stack, request, size):
        try:
            await client.ask(stack.read_uncut(request), raises=True)
        except StackError as error:
            known = stacks.known_error(error_in(load_object(error.body) or {}) or "", error.status, request)
            if known and known.signature.name.endswith("context"):
                raise
