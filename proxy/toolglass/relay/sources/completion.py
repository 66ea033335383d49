"""The `raw` channel's reply: a completion, written as the harness's API would have it with no parser."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict, replace

from toolglass.channels.completion import CompletionReader
from toolglass.channels.incoming import Incoming
from toolglass.relay.recording import SENT, Recording
from toolglass.relay.sources.answer import Answer
from toolglass.upstream.prompt_evidence import as_observation
from toolglass.upstream.session import HttpReply, StackError, StackSession, whole_body
from toolglass.util.clock import now_us
from toolglass.verdicts.prompt_losses import losses
from toolglass.witness.reading import MARKER
from toolglass.witness.replays import shape_of
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.protocols.editing import RewriteError
from toolglass_adapters.stacks.revealing import Prompt
from toolglass_adapters.wire.jsonio import dumps

_SPARE_TOKENS = 2  # SGLang wants the prompt and the reply to stay below the context's size
_BROKE_OFF = "the server ended the completion with no finish reason"


class CompletionSource:
    """For a stream, it is itself the reply that is decoded."""

    status = 200
    _reader: CompletionReader
    _upstream: HttpReply

    def __init__(self, session: StackSession, incoming: Incoming, recording: Recording) -> None:
        self._session, self._protocol, self._recording = session, incoming.protocol, recording
        self._asked, self._request = incoming.parsed, incoming.request
        self._ready, self._has_ended, self._markers = b"", False, dict[int, str]()
        self.headers = [(b"content-type", self._protocol.framing.content_type.encode())]
        self.observations: list[Observation] = []
        self._shape = "raw", shape_of(self._request)

    async def _limit(self, prompt: Prompt) -> int | None:
        stack, request = self._session.stack, self._request
        if request.max_tokens or not (stack.needs_token_limit and stack.context_size):
            return request.max_tokens
        if not (context := await self._session.context_size(request.model or "")):
            raise RewriteError("it has no token limit, and the stack does not say how large its context is")
        return max(1, context - (prompt.tokens or 0) - _SPARE_TOKENS)

    async def _prompt(self, chat: Incoming) -> Prompt:
        session, request = self._session, self._request
        if (prompt := await session.render(chat.path, chat.parsed, raises=True)) is None:
            raise RewriteError("the stack does not show its prompt")
        # Tools that the stack itself would leave out can push old messages out of the prompt.
        has_more_tools = any(tool.namespace or tool.freeform for tool in request.tools.values())
        may_be_cut = await session.may_cut(chat.request, len(chat.body))
        if has_more_tools and may_be_cut and (await asyncio.to_thread(losses, request, prompt.text)).by_age:
            raise RewriteError("its messages and all its tools need a larger context than the model has")
        if may_be_cut or self._shape not in session.state.rendered:
            self.observations.append(as_observation(prompt))
        return prompt

    async def _start(self, chat: Incoming) -> None:
        session = self._session
        if (stack := await session.identified()) is None and not session.state.has_answered:
            raise ConnectionError
        if not (stack and stack.generate):
            raise RewriteError("the upstream is no Ollama, llama.cpp, vLLM or SGLang")
        self._recording.note(stack=stack.name, stack_version=session.state.version)
        prompt = await self._prompt(chat)
        request = replace(chat.request, max_tokens=await self._limit(prompt))
        generation = await session.generation(prompt, self._protocol.path, chat.parsed, request)
        assert generation
        self._recording.add(SENT, dumps(generation.body | {"prompt": prompt.text}))  # ids cannot be redacted
        self._encoder = self._protocol.encoder(self._asked, stack.reasoning_key)
        self._reader = CompletionReader(generation, prompt.text, self._encoder)
        self._upstream = await session.open(generation.path, generation.body)
        if self._upstream.status != 200:
            raise StackError(self._upstream.status, await whole_body(self._upstream))

    async def open(self, chat: Incoming, limit: int, on_answer: Callable[[], None]) -> Answer:
        """Reads all of a whole reply, or a stream up to its first text, so that an error can be a status."""
        protocol, is_stream = self._protocol, self._request.stream
        try:
            await self._start(chat)
        except StackError as error:
            if not error.status:
                raise ConnectionError from error
            return Answer.failed(protocol, error)
        self._ready = started = self._encoder.start()
        try:
            while not self._has_ended and (not is_stream or self._ready == started):
                await self._read()
                on_answer()
        except BaseException:
            self._upstream.close()
            raise
        reply = self._reader.reply
        if self._has_ended and (reply.error or not reply.finish) and not (is_stream and self._reader.said):
            return Answer.failed(protocol, StackError(500, (reply.error or _BROKE_OFF).encode()))
        if not is_stream:
            return Answer.written(protocol, 200, self._encoder.whole(reply))
        return Answer(protocol, self, limit)

    def close(self) -> None:
        self._upstream.close()

    async def _spelled(self, piece: str | int) -> str:
        """A token with no text is a special marker, or else text that a later token repeats."""
        if isinstance(piece, int) and piece not in self._markers:
            text = await self._session.spell(self._request.model or "", [piece])
            self._markers[piece] = text if text and MARKER.fullmatch(text) else ""
        return piece if isinstance(piece, str) else self._markers[piece]

    def _end(self) -> bytes:
        self._upstream.close()
        self._has_ended, events, reply = True, self._reader.write("", final=True), self._reader.reply
        if reply.error or not reply.finish:
            return events + self._encoder.fail(
                self._protocol.error_body("upstream_failed", reply.error or _BROKE_OFF)
            )
        said = Observation("generation", now_us(), text=self._reader.said, cut=reply.finish == "length")
        self.observations.insert(0, said)
        self._session.state.rendered.add(self._shape)
        self._recording.note(observations=list(map(asdict, self.observations)))
        self._recording.note_prefill(reply)
        return events + self._encoder.finish(reply)

    async def _read(self) -> None:
        chunk = await self._upstream.next_chunk()
        text = "".join([await self._spelled(piece) for piece in self._reader.pieces(chunk)])
        events = self._reader.write(text) + (b"" if chunk else self._end())
        self._ready += events if self._request.stream else b""

    async def next_chunk(self) -> bytes:
        while not self._ready and not self._has_ended:
            await self._read()
        chunk, self._ready = self._ready, b""
        return chunk
