"""Asks a stack, before `auto` sends a request, what the model needs in order to see all of it."""

import asyncio
import logging
from dataclasses import replace
from typing import NamedTuple

from toolglass.channels import BUILT_IN
from toolglass.channels.converting import Destination, as_chat, as_own_chat, as_the_stack_converts
from toolglass.channels.incoming import Incoming
from toolglass.channels.prompt_repairs import PromptRepairs
from toolglass.channels.rewrite import rewrite_for
from toolglass.repair.prompts import context_for, fault_in, fits, is_better, next_repairs
from toolglass.upstream.session import StackSession
from toolglass.verdicts import prompt_size
from toolglass.verdicts.prompt_losses import PromptLosses, losses
from toolglass.witness.replays import shape_of
from toolglass_adapters import stacks
from toolglass_adapters.model.codes import FlagName, Outcome
from toolglass_adapters.protocols.editing import RewriteError
from toolglass_adapters.stacks.overflow import sizes_in

_WAIT_S = 600  # the stack may have to load the model, and to read the prompt
_MOST_RENDERS = 10
_SURELY_FITS = 4096  # characters, in the smallest usual context
_DENSER = 1.25
log = logging.getLogger(__name__)


class Preparation(NamedTuple):
    destination: Destination
    fault: str | None = None
    """What `native` would lose of the prompt."""
    is_rendered: bool = False
    """Whether the stack's chat API has taken the converted request."""


class _Count(NamedTuple):
    tokens: int | None = None
    is_too_long: bool = False
    is_gated: bool = False


class Preparer:
    def __init__(self, session: StackSession, incoming: Incoming, max_context: int) -> None:
        self._session, self._incoming, self._max_context = session, incoming, max_context
        self._request, self._model = incoming.request, incoming.request.model or ""
        self._record, self._renders = session.state.models[self._model], 0

    async def _losses(self, chat: Incoming) -> PromptLosses | None:
        self._renders += 1
        prompt = await self._session.render(chat.path, chat.parsed)
        return prompt and await asyncio.to_thread(losses, self._request, prompt.text)

    async def _repaired(self, to: Destination, lost: PromptLosses) -> tuple[PromptRepairs, PromptLosses]:
        """Keeps each repair that a rendered prompt shows to help."""
        repairs, tried = to.repairs, list[PromptRepairs]()
        while self._renders < _MOST_RENDERS:
            if (more := next((one for one in next_repairs(lost, repairs) if one not in tried), None)) is None:
                break
            tried.append(more)
            after = await self._losses(as_chat(self._incoming, replace(to, repairs=more)))
            if after and is_better(after, lost):
                repairs, lost = more, after
        return repairs, lost

    async def _converter_loses(self, chat: Incoming) -> bool:
        """Whether the stack's own converter makes a shorter prompt, where it counts one for nothing."""
        if self._incoming.protocol.name not in self._session.stack.count_paths:
            return False
        prompt, own = (
            await self._session.render(chat.path, chat.parsed),
            await self._session.count(self._incoming),
        )
        return bool(prompt and prompt.tokens and own and own < prompt.tokens)

    async def _find_repairs(self, to: Destination) -> Preparation | None:
        incoming, chat = self._incoming, as_chat(self._incoming, to)
        if (plain := await self._losses(chat)) is None:
            return None
        repairs, left = await self._repaired(to, plain)
        if incoming.protocol.chat_shaped:
            return Preparation(replace(to, repairs=repairs), fault_in(plain, left), is_rendered=True)
        own = as_the_stack_converts(incoming, to)
        fault = fault_in(plain if own.parsed == chat.parsed else await self._losses(own) or plain, left)
        if fault is None and await self._converter_loses(own):
            fault = FlagName.PROMPT_ALTERED.value
        return Preparation(replace(to, repairs=repairs), fault, is_rendered=True)

    async def _with_repairs(self, to: Destination) -> Preparation:
        """They are kept for requests of the same shape, whose prompts must start alike to be cached."""
        request, kept = self._request, self._session.state.probed
        if not request.tools or request.choice == "none":
            return Preparation(to)
        if (key := (self._incoming.protocol.name, shape_of(request), to.context)) not in kept:
            self._renders = 0
            if (found := await self._find_repairs(to)) is None and self._session.was_turned_away:
                return Preparation(to)
            kept[key] = found or Preparation(to)
        return Preparation(*kept[key])

    async def _count(self, sent: Incoming, to: Destination) -> _Count:
        """If the prompt fits, this leaves it in the stack's cache, so that it is not read twice."""
        own, chat = self._session.stack.own_chat, as_own_chat(sent, to)
        assert own
        asked = chat.protocol.with_token_limit(chat.parsed, 1) | own.uncut | {"stream": False}
        status, body = await self._session.send(chat.path, asked)
        reply = chat.protocol.read_reply(body)
        if status == 200:
            return _Count(reply.prompt_tokens)
        known = stacks.known_error(reply.error or "", status, self._request)
        if known and known.is_about_the_context:
            return _Count(sizes_in(reply.error or "").needed, is_too_long=True)
        return _Count(is_gated=known is not None and known.signature.outcome == Outcome.GATED)

    def _surely_fits(self, size: int, context: int | None) -> bool:
        tokens = round(size * _DENSER / ratio) if (ratio := self._record.characters_per_token) else size // 2
        return fits(tokens, self._request.max_tokens, context) if context else size < _SURELY_FITS

    async def _fitting_context(self, to: Destination) -> tuple[int | None, bool]:
        """The size to ask for, if the stack's own will not do, and whether the prompt then fits."""
        session, sent, size = self._session, self._incoming, prompt_size.characters(self._request)
        largest, asked = min(self._max_context, to.model.largest_context or self._max_context), to.context
        record, largest = self._record, min(largest, self._record.most_context or largest)
        # Unless a prompt has just been rendered, what is loaded may have another client's size.
        loaded = await session.recent_context_size(self._model) if self._request.tools and not asked else None
        if self._surely_fits(size, asked or loaded or record.own_context):
            return asked, True
        while True:
            count = await self._count(sent, replace(to, context=asked))
            if count.is_gated and sent is self._incoming:
                sent, to = rewrite_for(BUILT_IN["text"], sent).sent, replace(to, repairs=PromptRepairs())
                continue
            now = asked or await session.context_size(self._model)
            record.own_context = record.own_context if asked else now
            if not (now and (count.tokens or count.is_too_long)):
                if asked and asked != to.context and not session.was_turned_away:  # as when memory is short
                    record.most_context = asked // 2
                return to.context, asked == to.context
            if count.tokens:
                record.characters_per_token = size / count.tokens
            has_room = not count.is_too_long and fits(count.tokens or 0, self._request.max_tokens, now)
            if has_room or now >= largest:
                return asked, not count.is_too_long
            asked = min(largest, context_for(count.tokens or prompt_size.request_about(self._request), now))

    def _fits_its_own_context(self) -> bool:
        record, request = self._record, self._request
        ratio = record.characters_per_token
        tokens = (
            round(prompt_size.characters(request) / ratio) if ratio else prompt_size.request_about(request)
        )
        return fits(tokens, request.max_tokens, record.own_context or 0)

    async def _prepared(self, to: Destination) -> Preparation:
        found, stack = await self._with_repairs(to), self._session.stack
        if not (stack.own_chat and self._max_context) or self._request.context_size:
            return found
        context, is_whole = await self._fitting_context(found.destination)
        if context != to.context:
            self._record.context = context
            found = await self._with_repairs(to := replace(to, context=context))
        cut = FlagName.PROMPT_TRUNCATED.value if context and not self._fits_its_own_context() else None
        if not is_whole:  # a longer schema would only push more of the history out
            return Preparation(to, cut, found.is_rendered)
        return found._replace(fault=cut or found.fault)

    async def prepared(self) -> Preparation:
        to = await self._session.destination(self._model)
        to = replace(to, context=None if self._request.context_size else self._record.context)
        try:
            async with asyncio.timeout(_WAIT_S):
                return Preparation(to) if to.model.is_remote else await self._prepared(to)
        except (TimeoutError, RewriteError):
            pass
        except Exception as error:  # the request can still go as it is
            log.warning("checking a prompt raised %s", type(error).__name__)
        return Preparation(to)
