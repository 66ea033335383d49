"""Questions one upstream: which stack it is, what it renders, and what a model writes with no parser."""

import asyncio
import typing
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from hashlib import sha256
from typing import TypeAlias, TypeVar

from toolglass.channels.converting import Destination
from toolglass.channels.incoming import Incoming
from toolglass.upstream.state import Identity, UpstreamState
from toolglass.upstream.versions import Answer
from toolglass.util.clock import now_us
from toolglass_adapters import stacks
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.model.turn import Request
from toolglass_adapters.protocols.decoding import error_in
from toolglass_adapters.stacks import Stack
from toolglass_adapters.stacks.base import Sign
from toolglass_adapters.stacks.generating import Generation
from toolglass_adapters.stacks.revealing import ModelFiles, ModelInfo, Prompt, Question
from toolglass_adapters.wire.headers import Headers
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_objects, as_text, dumps, load_object

T = TypeVar("T")
_LARGEST_ANSWER = 64 * 2**20
_MOST_STEPS = 3
_LOOK_UP_S = 5
_LEAST_ANSWERS, _MOST_ANSWERS = 8, 32
_LEAST_BYTES_PER_TOKEN = 2
_TURNED_AWAY = (401, 408, 429, 502, 503, 504)


class HttpReply(typing.Protocol):
    """It must be closed."""

    @property
    def status(self) -> int: ...

    @property
    def headers(self) -> list[tuple[bytes, bytes]]: ...

    async def next_chunk(self) -> bytes: ...

    def close(self) -> None: ...


Transport: TypeAlias = Callable[[str, str, Headers, bytes], Awaitable[HttpReply]]
"""Sends a method, path, headers and body to the upstream."""


class StackError(Exception):
    """The stack answered with an error. Its status is 0 if no answer came."""

    def __init__(self, status: int, body: bytes) -> None:
        super().__init__(status)
        self.status, self.body = status, body


async def whole_body(answer: HttpReply) -> bytes:
    """Reads an answer, and closes it."""
    received = bytearray()
    try:
        with suppress(Exception):  # a stream that breaks off is still evidence
            while len(received) < _LARGEST_ANSWER and (chunk := await answer.next_chunk()):
                received += chunk
    finally:
        answer.close()
    return bytes(received)


def _answer_in(body: bytes) -> JsonObject:
    """One that is a list comes under the key `items`."""
    return load_object(b'{"items":%b}' % body if body.startswith(b"[") else body) or {}


def _listed_models(answer: JsonObject) -> dict[str, int | None]:
    return {
        stacks.untagged(as_text(name)): as_count(one.get("max_model_len") or one.get("context_length"))
        for one in as_objects(answer.get("data"))
        for name in [one.get("id"), *(one["aliases"] if isinstance(one.get("aliases"), list) else [])]
    }


class StackSession:
    """It asks with one client's credentials, and shares `state` with the other sessions of its upstream.

    Each answer is None where the stack does not give it.
    """

    def __init__(self, state: UpstreamState, transport: Transport, credentials: Headers) -> None:
        self.state, self._transport, self._credentials = state, transport, credentials
        self.was_turned_away = False
        """Whether an answer showed only that the key is wrong, or the stack away or busy."""

    @property
    def stack(self) -> Stack:
        """The generic one, which reveals nothing, while it is not known."""
        return self.state.stack or stacks.GENERIC

    async def open(self, path: str, body: JsonObject | None, more: Mapping[str, str] = {}) -> HttpReply:
        headers = [*self._credentials, *more.items()]
        if body is None:
            return await self._transport("GET", path, headers, b"")
        return await self._transport(
            "POST", path, [*headers, ("content-type", "application/json")], dumps(body)
        )

    async def send(
        self, path: str, body: JsonObject | None, more: Mapping[str, str] = {}
    ) -> tuple[int, bytes]:
        """The status and body of the answer. The status is 0 if none came."""
        try:
            answer = await self.open(path, body, more)
        except Exception:
            self.was_turned_away = True
            return 0, b""
        self.was_turned_away |= answer.status in _TURNED_AWAY
        return answer.status, await whole_body(answer)

    async def ask(self, question: Question[T] | None, *, raises: bool = False) -> T | None:
        """With `raises`, an error in the first answer is a StackError."""
        found: T | Question[T] | None = question
        for step in range(_MOST_STEPS):
            if not isinstance(found, Question):
                break
            status, body = await self.send(found.path, found.body)
            if raises and not step and status != 200:
                raise StackError(status, body)
            found = found.read(_answer_in(body) if status == 200 else {})
        return None if isinstance(found, Question) else found

    async def _page(self, path: str) -> JsonObject:
        status, body = await self.send(path, None)
        if status == 0:
            raise ConnectionError
        return (load_object(body) or {}) if status == 200 else {}

    async def _agrees(self, sign: Sign | None, path: str, page: JsonObject) -> bool:
        return sign is not None and sign.holds(page if sign.path == path else await self._page(sign.path))

    async def _identify(self, signed: str | None) -> Identity | None:
        """`signed` is a stack that has given a sign already. It may be running inside another."""
        likeliest = None
        own = [one for one in stacks.STACKS if signed in (None, one.name)]
        for stack in own + [one for one in stacks.STACKS if signed and one.runs == signed]:
            for endpoint in stack.version_endpoints:
                page = await self._page(endpoint.path)
                if not (version := as_text(page.get(endpoint.key))):
                    continue
                if signed == stack.name or await self._agrees(stack.second_sign, endpoint.path, page):
                    return Identity(stack.name, version, is_sure=True)
                likeliest = likeliest or Identity(stack.name, version, is_sure=False)
                break
        return likeliest

    async def look_up(self, signed: str | None = None, wait_s: float = _LOOK_UP_S) -> None:
        """Asks which stack it is now."""
        try:
            async with asyncio.timeout(wait_s):
                found = await self._identify(signed)
        except (TimeoutError, ConnectionError) as error:
            self.state.note_silence(timed_out=isinstance(error, TimeoutError))
            return
        if self.state.stack and found is None and self.was_turned_away:
            self.state.note_silence(timed_out=False)
        else:
            self.state.note_identity(found)

    async def _version_answer(self, replica_header: str | None) -> Answer | None:
        for endpoint in self.stack.version_endpoints:
            # A balancer that works on connections sends a kept one to the same replica.
            answer = await self.open(endpoint.path, None, {"connection": "close"})
            named = (
                value for name, value in answer.headers if name.decode("latin-1").lower() == replica_header
            )
            replica, page = next(named, b"").decode("latin-1"), load_object(await whole_body(answer))
            if answer.status == 200 and (version := as_text((page or {}).get(endpoint.key))):
                return Answer(replica or None, version)
        return None

    async def version_answers(
        self, replica_header: str | None, wanted: str | None, wait_s: float
    ) -> list[Answer]:
        """Asks several times, since the address may lead to several replicas, and until `wanted` answers."""
        found: list[Answer] = []
        with suppress(Exception):  # what came until then is still evidence
            async with asyncio.timeout(wait_s):
                while len(found) < _MOST_ANSWERS and (answer := await self._version_answer(replica_header)):
                    found.append(answer)
                    is_waiting = wanted and answer.replica and all(one.replica != wanted for one in found)
                    if len(found) >= _LEAST_ANSWERS and not is_waiting:
                        break
        return found

    def refresh(self) -> None:
        """Starts a look-up if one is due."""
        state = self.state
        if state.is_due and (state.looking is None or state.looking.done()):
            state.probed.clear()
            state.looking = asyncio.create_task(self.look_up())
        state.limit_memory()

    async def identified(self, wait_s: float = _LOOK_UP_S + 1) -> Stack | None:
        """The stack. Only while there is none yet does this wait for a look-up."""
        self.refresh()
        if self.state.stack is None and self.state.looking and not self.state.looking.done():
            await asyncio.wait([self.state.looking], timeout=wait_s)
        return self.state.stack

    async def version_of(self, model: str) -> str | None:
        """A text that changes when the stack or a model does, as they are now."""
        if (stack := self.state.stack) is None:
            return ""
        with suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(_LOOK_UP_S):
                identity = await self._identify(stack.name)
                found = identity and identity.version
                if found != self.state.version and not self.was_turned_away:
                    await self.look_up()
                own = await self.ask(stack.model_version(model)) if stack.model_version else None
                return None if self.was_turned_away else sha256(dumps([found, own])).hexdigest()[:16]
        return None

    async def models(self) -> dict[str, int | None]:
        """The names that it lists, each with its context size if that is listed too."""
        return await self.ask(Question("/v1/models", None, _listed_models)) or {}

    async def context_size(self, model: str) -> int | None:
        return await self.ask(self.stack.context_size(model)) if self.stack.context_size else None

    async def recent_context_size(self, model: str) -> int | None:
        """The same, asked at most once for each look-up."""
        kept = self.state.probed
        if kept.get(key := (model, "context")) is None:
            kept[key] = await self.context_size(model)
        return as_count(kept.get(key))

    async def model_info(self, model: str) -> ModelInfo:
        record = self.state.models[model]
        if record.info is None and self.stack.model_info:
            found = await self.ask(self.stack.model_info(model))
            record.info = found or (None if self.was_turned_away else ModelInfo())
        return record.info or ModelInfo()

    async def model_files(self, model: str, wait_s: float) -> ModelFiles:
        if self.stack.model_files:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    return await self.ask(self.stack.model_files(model)) or ModelFiles()
        return ModelFiles()

    async def destination(self, model: str | None) -> Destination:
        return Destination(self.stack, await self.model_info(model or ""))

    async def count(self, sent: Incoming) -> int | None:
        """The tokens in a request's prompt. Without an endpoint for that, the stack has to read it."""
        body = {key: value for key, value in sent.parsed.items() if not key.startswith("stream")}
        if path := self.stack.count_paths.get(sent.protocol.name):
            asked = Question(path, body, lambda answer: as_count(answer.get("input_tokens")))
            if (found := await self.ask(asked)) is not None:
                return found
        status, reply = await self.send(
            sent.path, sent.protocol.with_token_limit(body, 1) | {"stream": False}
        )
        return sent.protocol.read_reply(reply).prompt_tokens if status == 200 else None

    async def render(self, path: str, body: JsonObject, *, raises: bool = False) -> Prompt | None:
        """A model that is hosted elsewhere is not asked, as that would send the whole request there again."""
        if self.stack.render is None or (await self.model_info(as_text(body.get("model")))).is_remote:
            return None
        return await self.ask(self.stack.render(path, body), raises=raises)

    async def generation(
        self, prompt: Prompt, path: str, body: JsonObject, request: Request
    ) -> Generation | None:
        for token in (await self.model_info(request.model or "")).start_tokens:
            prompt = prompt._replace(text=prompt.text.removeprefix(token))
        return self.stack.generate(prompt, path, body, request) if self.stack.generate else None

    async def may_be_asked(self, model: str) -> bool:
        """Whether a request that no harness has made would neither stop another model nor run up a bill."""
        is_away = self.stack.is_loaded and await self.ask(self.stack.is_loaded(model)) is False
        return not (is_away or (await self.model_info(model)).is_remote)

    async def complete(
        self, prompt: Prompt, path: str, body: JsonObject, request: Request
    ) -> Observation | None:
        """What the model writes after a prompt, with no parser."""
        generation = await self.generation(prompt, path, body, request)
        reply = await self.ask(generation.whole()) if generation else None
        if reply is None:
            return None
        is_cut = reply.finish != "stop"
        return Observation("raw", now_us(), text=reply.content, cut=is_cut, tokens=reply.completion_tokens)

    async def spell(self, model: str, ids: list[int]) -> str | None:
        return await self.ask(self.stack.detokenize(model, ids)) if self.stack.detokenize else None

    async def has_own_seed(self, model: str, wait_s: float) -> bool:
        """Whether the stack fixes this model's seed itself, which one of ours would override."""
        record = self.state.models[model]
        if record.has_own_seed is None and self.stack.has_own_seed:
            found = None
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    found = await self.ask(self.stack.has_own_seed(model))
            record.has_own_seed = bool(found)
        return bool(record.has_own_seed)

    async def may_cut(self, request: Request, size: int) -> bool:
        """Whether it could cut a prompt of `size` bytes in silence. Only a loaded model has a context."""
        if not (self.stack.cuts_prompts and self.stack.context_size):
            return False
        context = request.context_size or await self.recent_context_size(request.model or "")
        return not context or size > context * _LEAST_BYTES_PER_TOKEN

    async def check_fit(self, request: Request, size: int) -> None:
        """Raises the stack's own error if the messages do not fit. If they do, it has them in its cache."""
        if (read_uncut := self.stack.read_uncut) and await self.may_cut(request, size):
            try:
                await self.ask(read_uncut(request), raises=True)
            except StackError as error:
                known = stacks.known_error(
                    error_in(load_object(error.body) or {}) or "", error.status, request
                )
                if known and known.is_about_the_context:
                    raise
