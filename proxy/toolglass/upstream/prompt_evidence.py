"""Finds out what a model was shown of a request, on any API."""

import asyncio

from toolglass.channels.incoming import Incoming
from toolglass.upstream.session import StackSession
from toolglass.util.clock import now_us
from toolglass.verdicts import prompt_size
from toolglass.verdicts.prompt_losses import PromptLosses, losses
from toolglass.verdicts.prompt_parts import MessagePart, Part, parts_of
from toolglass.witness.leaving_out import by_kind, changed
from toolglass.witness.replays import shape_of, toolset_key
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.stacks.revealing import Prompt

_MOST_COUNTS = 16


def as_observation(prompt: Prompt) -> Observation:
    return Observation("prompt", now_us(), text=prompt.text, tokens=prompt.tokens)


class PromptEvidence:
    """For one request that has been answered. `chat` is the same request on the stack's chat API.

    The prompt of `chat` counts for another API's request only if both have as many tokens.
    """

    def __init__(self, session: StackSession, sent: Incoming, chat: Incoming, tokens: int | None) -> None:
        self._session, self._sent, self._chat, self._tokens = session, sent, chat, tokens
        self._shape = sent.protocol.name, shape_of(sent.request)
        self._tools = sent.protocol.name, toolset_key(sent.request)
        self._prompt: Prompt | None = None
        self._is_free = sent.protocol.name in session.stack.count_paths
        self._context: int | None = None
        self.losses = PromptLosses()
        self.needs_counts = False
        """Whether `counted` can say more. That may have the stack read the prompt, so it waits its turn."""

    def _is_cut_inside(self) -> bool:
        """A cut after rendering leaves the same count whatever the prompt was, and nobody sees its text."""
        size = self._context and self._context // (2 if self._session.stack.cuts_to_half else 1)
        is_longer = self._prompt is not None and len(self._prompt.text) > 2 * (self._context or 0)
        return bool(size and is_longer and prompt_size.context_near(self._tokens or 0, size) == size)

    @property
    def has_lost_history(self) -> bool:
        return bool(self.losses.of_history or self.losses.altered)

    def _confirmed(self, prompt: Prompt) -> list[Observation]:
        if not (self.losses.tools or self.has_lost_history):
            self._session.state.rendered.add(self._shape)
        return [as_observation(prompt)]

    async def rendered(self, *, is_failure: bool) -> list[Observation]:
        """What takes no generation. A sound turn is skipped if one of its shape was whole, and it fits."""
        session, request, chat = self._session, self._sent.request, self._chat
        may_be_cut = await session.may_cut(request, prompt_size.characters(request))
        if self._shape in session.state.rendered and not (is_failure or may_be_cut):
            return []
        self._context = await session.context_size(request.model or "") if may_be_cut else None
        found = [Observation("context", now_us(), tokens=self._context)] if self._context else []
        if (prompt := await session.render(chat.path, chat.parsed)) is None:
            session.state.rendered.add(self._shape)
            return found
        self._prompt, self.losses = prompt, await asyncio.to_thread(losses, request, prompt.text)
        if chat is self._sent:
            return found + self._confirmed(prompt)
        if not self._tokens or self._is_cut_inside():
            return found
        if self._tokens == prompt.tokens or (
            not prompt.tokens and self._shape in session.state.converts_alike
        ):
            return found + self._confirmed(prompt)
        # Each count can cost a reading of the prompt, so a sound turn gets them once for its list of tools.
        is_due = self._is_free or self._tools not in session.state.rendered
        self.needs_counts = is_failure or self.has_lost_history or is_due
        return found

    async def _count_with(self, parts: list[Part]) -> int | None:
        body = changed(self._sent.parsed, parts)
        return None if body == self._sent.parsed else await self._session.count(self._sent.with_body(body))

    async def _unseen(self, *, tries_all: bool) -> list[Part]:
        """The parts that can be changed without changing the count."""
        every, suspects = parts_of(self._sent.request), self.losses.parts
        last = [part for part in every if isinstance(part, MessagePart) and part.kind == "text"][-1:]
        known = set(suspects)
        others = [part for part in every if part not in known] if tries_all else []
        found: list[Part] = []
        for group in [*by_kind(suspects), *by_kind(others)][:_MOST_COUNTS]:
            found += group if await self._count_with(group) == self._tokens else []
        # A count that follows nothing proves nothing.
        if found and not others and await self._count_with(list[Part](last)) in (None, self._tokens):
            return []
        return found if len(found) < len(every) else []

    async def _count_of_the_conversion(self, prompt: Prompt) -> int | None:
        """A stack describes the tools that it runs itself in words of its own, so those never agree."""
        has_server_tools = any(tool.kind == "server" for tool in self._sent.request.tools.values())
        return prompt.tokens or (None if has_server_tools else await self._session.count(self._chat))

    async def counted(self) -> list[Observation]:
        session, prompt = self._session, self._prompt
        assert prompt
        assert self._tokens
        is_known = self._shape in session.state.converts_alike and not prompt.tokens
        if is_known or (converted := await self._count_of_the_conversion(prompt)) == self._tokens:
            session.state.converts_alike.add(self._shape)
            session.state.rendered.add(self._tools)
            return self._confirmed(prompt)
        tries_all = self._is_free or self._tokens < (converted or 0)
        unseen = await self._unseen(tries_all=tries_all)
        if not self._is_free and (tries_all or converted or self.losses.parts):
            await session.count(self._sent)  # so that the stack's cache ends on the real prompt
        session.state.rendered.add(self._tools)
        if not any(isinstance(part, MessagePart) for part in unseen):
            session.state.rendered.add(self._shape)
        keys = "\n".join(part.key for part in unseen)
        return [Observation("unseen", now_us(), text=keys, tokens=self._tokens)] if unseen else []
