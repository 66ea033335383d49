"""The `raw` channel's reply: a completion, written as the harness's API would have it with no parser."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict, replace

from toolglass.channels.raw import ChatRequest
from toolglass.relay.error_reply import ErrorReply
from toolglass.relay.overflow import may_not_fit
from toolglass.relay.recording import SENT, Recording
from toolglass.relay.stack_client import StackClient, StackError, whole_body
from toolglass.relay.upstream import UpstreamReply
from toolglass.relay.witnessed_reply import Head
from toolglass.util.clock import now_us
from toolglass.verdicts.prompt_losses import losses
from toolglass.witness.completion import CompletionReader
from toolglass.witness.reading import MARKER
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.protocols import Protocol
from toolglass_adapters.protocols.editing import RewriteError
from toolglass_adapters.stacks.base import Stack
from toolglass_adapters.stacks.revealing import Prompt
from toolglass_adapters.wire.jsonio import JsonObject, dumps

_SPARE_TOKENS = 2  # SGLang wants the prompt and the reply to stay below the context's size
_BROKE_OFF = "the server ended the completion with no finish reason"


class RawReply:
    """It stands in for an upstream's reply, and must be closed."""

    head: Head
    _reader: CompletionReader

    def __init__(
        self, client: StackClient, stack: Stack, protocol: Protocol, asked: JsonObject, recording: Recording
    ) -> None:
        self._client, self._stack, self._protocol, self._recording = client, stack, protocol, recording
        self._request, self._writer = (
            protocol.read_request(asked),
            protocol.writer(asked, stack.reasoning_key),
        )
        self._upstream: UpstreamReply | None = None
        self._ready, self._has_ended, self._markers = b"", False, dict[int, str]()
        self.observations: list[Observation] = []

    def _be_whole(self, status: int, body: bytes) -> None:
        self.head = Head(status, [(b"content-type", b"application/json")]).for_new_body(body)
        self._ready, self._has_ended = body, True

    def _fail(self, error: StackError) -> None:
        failed = ErrorReply(self._protocol, error)
        self._be_whole(error.status, failed.body)

    async def _limit(self, prompt: Prompt) -> int | None:
        stack, request = self._stack, self._request
        if request.max_tokens or not (stack.needs_token_limit and stack.context_size):
            return request.max_tokens
        if not (context := await self._client.ask(stack.context_size(request.model or ""))):
            raise RewriteError("it has no token limit, and the stack does not say how large its context is")
        return max(1, context - (prompt.tokens or 0) - _SPARE_TOKENS)

    async def _check_nothing_is_dropped(self, chat: ChatRequest, prompt: Prompt) -> None:
        """Tools that the stack itself would leave out can push old messages out of the prompt."""
        request = self._request
        has_more_tools = any(tool.namespace or tool.freeform for tool in request.tools.values())
        if has_more_tools and await may_not_fit(self._client, self._stack, request, len(dumps(chat.body))):
            lost = await asyncio.to_thread(losses, request, prompt.text)
            if lost.by_age:
                raise RewriteError("its messages and all its tools need a larger context than the model has")

    async def _generate(self, chat: ChatRequest, keeps_prompt: bool) -> None:
        assert self._stack.render
        assert self._stack.generate
        if (prompt := await self._client.ask(self._stack.render(chat.path, chat.body), raises=True)) is None:
            raise RewriteError("the stack does not show its prompt")
        await self._check_nothing_is_dropped(chat, prompt)
        if keeps_prompt:
            self.observations.append(Observation("prompt", now_us(), text=prompt.text, tokens=prompt.tokens))
        request = replace(chat.protocol.read_request(chat.body), max_tokens=await self._limit(prompt))
        own_path = self._protocol.base_path + self._protocol.path_suffix  # whose sampling defaults hold
        generation = self._stack.generate(prompt, own_path, chat.body, request)
        self._recording.add(SENT, dumps(generation.body | {"prompt": prompt.text}))  # ids cannot be redacted
        self._reader = CompletionReader(generation, prompt.text, self._writer)
        self._upstream = await self._client.open(generation.path, generation.body)
        if self._upstream.head.code != 200:
            raise StackError(self._upstream.head.code, await whole_body(self._upstream))

    async def begin(self, chat: ChatRequest, *, keeps_prompt: bool, on_answer: Callable[[], None]) -> None:
        """Reads all of a whole reply, or a stream up to its first text, so that an error can be a status."""
        try:
            await self._generate(chat, keeps_prompt)
        except StackError as error:
            if not error.status:
                raise ConnectionError from error
            self._fail(error)
            return
        self._ready = started = self._writer.start()
        while not self._has_ended and (not self._request.stream or self._ready == started):
            await self._read()
            on_answer()
        reply = self._reader.reply
        if (
            self._has_ended
            and (reply.error or not reply.finish)
            and not (self._request.stream and self._reader.said)
        ):
            self._fail(StackError(500, (reply.error or _BROKE_OFF).encode()))
        elif self._request.stream:
            self.head = Head(200, [(b"content-type", self._protocol.stream_type.encode())])
        else:
            self._be_whole(200, dumps(self._writer.whole(reply)))

    async def _spelled(self, piece: str | int) -> str:
        """A token with no text is a special marker, or else text that a later token repeats."""
        if isinstance(piece, int) and piece not in self._markers and self._stack.detokenize:
            text = await self._client.ask(self._stack.detokenize(self._request.model or "", [piece]))
            self._markers[piece] = text if text and MARKER.fullmatch(text) else ""
        return piece if isinstance(piece, str) else self._markers.get(piece, "")

    def _end(self) -> bytes:
        self._has_ended, events, reply = True, self._reader.write("", final=True), self._reader.reply
        if reply.error or not reply.finish:
            return events + self._writer.error(
                self._protocol.error_body("upstream_failed", reply.error or _BROKE_OFF)
            )
        said = Observation("generation", now_us(), text=self._reader.said, cut=reply.finish == "length")
        self.observations.insert(0, said)
        self._recording.note(observations=list(map(asdict, self.observations)))
        return events + self._writer.end(reply)

    async def _read(self) -> None:
        assert self._upstream
        chunk = await self._upstream.next_chunk()
        text = "".join([await self._spelled(piece) for piece in self._reader.pieces(chunk)])
        events = self._reader.write(text) + (b"" if chunk else self._end())
        self._ready += events if self._request.stream else b""

    @property
    def has_all_arrived(self) -> bool:
        return self._has_ended

    @property
    def is_all_read(self) -> bool:
        return self._has_ended and not self._ready

    async def next_chunk(self) -> bytes:
        while not self._ready and not self._has_ended:
            await self._read()
        chunk, self._ready = self._ready, b""
        return chunk

    def close(self) -> None:
        if self._upstream:
            self._upstream.close()
