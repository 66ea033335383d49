"""What a request gains so that its raw output can be had. The prompt and the sampling stay as they are."""

import secrets
from dataclasses import dataclass, replace
from functools import cached_property

from toolglass.channels.incoming import Incoming
from toolglass_adapters.model.turn import Request
from toolglass_adapters.protocols import CHAT, Protocol
from toolglass_adapters.stacks import Stack
from toolglass_adapters.stacks.revealing import NO_TAP, Tap
from toolglass_adapters.wire.jsonio import JsonObject, as_object


@dataclass(frozen=True)
class TappedRequest:
    """One request, as the witness sends it."""

    path: str
    protocol: Protocol
    tap: Tap
    request: Request
    body: JsonObject
    """Without the addition, but with any seed."""
    is_clients: bool
    """The client asked for the addition itself, and so keeps it."""
    is_seeded: bool = False

    @property
    def is_blind(self) -> bool:
        """Whether no reply to it can show the raw output."""
        return self.tap is NO_TAP

    @property
    def kind(self) -> tuple[object, ...]:
        """A stack takes or refuses an addition for all requests of one kind."""
        return self.request.model, self.protocol.name, self.request.stream, self.is_blind

    @cached_property
    def reads_generation(self) -> bool:
        """Whether the reply itself will hold the raw output."""
        return not self.is_blind and (self.tap.in_streams or not self.request.stream)

    @cached_property
    def adds(self) -> bool:
        return self.reads_generation and not self.is_clients

    @cached_property
    def may_need_replay(self) -> bool:
        return not (self.reads_generation and self.tap.in_errors)

    def seeded(self, stack: Stack) -> "TappedRequest":
        """The same with a fresh seed, if its API takes one, so that a replay can draw the same sample."""
        protocol, seed = self.protocol, secrets.randbelow(2**31 - 1) + 1
        if (
            with_seed := protocol.with_seed if protocol.chat_shaped else stack.seeds.get(protocol.name)
        ) is None:
            return self
        body = with_seed(self.body, seed)
        return replace(self, body=body, request=replace(self.request, seed=seed), is_seeded=True)

    def again(self, *, stream: bool) -> "TappedRequest":
        """The request of a replay."""
        body = {key: value for key, value in self.body.items() if key != "stream_options"} | {
            "stream": stream
        }
        return replace(self, body=body, request=replace(self.request, stream=stream))

    def smallest(self) -> "TappedRequest":
        """A request of the same kind that costs next to nothing: one word, one tool and one token."""
        body = {key: value for key, value in self.body.items() if key not in ("tool_choice", "instructions")}
        body |= {key: [{"role": "user", "content": "Hi"}] for key in ("messages", "input") if key in body}
        body |= {"tools": body["tools"][:1]} if isinstance(body.get("tools"), list) else {}
        return replace(self, body=self.protocol.with_token_limit(body, 1))

    @cached_property
    def adds_a_count(self) -> bool:
        """A stream of Chat Completions counts its tokens only if it is asked to."""
        is_counted = as_object(self.body.get("stream_options")).get("include_usage")
        wants_one = self.adds and self.tap.may_skip_tokens and self.protocol is CHAT and self.request.stream
        return wants_one and not is_counted

    @cached_property
    def added_fields(self) -> JsonObject:
        options = as_object(self.body.get("stream_options")) | {"include_usage": True}
        return (
            {**self.tap.fields, **({"stream_options": options} if self.adds_a_count else {})}
            if self.adds
            else {}
        )

    def with_addition(self) -> JsonObject:
        return self.body | self.added_fields


def has_seed(body: JsonObject) -> bool:
    """Whether a request fixes its sample itself. A negative seed asks for a random one."""
    seed = body.get("seed", as_object(body.get("options")).get("seed"))
    return seed is not None and not (isinstance(seed, int) and seed < 0)


def tapped_for(stack: Stack, sent: Incoming) -> TappedRequest:
    tap = stack.taps.get(sent.protocol.name, NO_TAP)
    is_clients = tap.is_wanted_by(sent.parsed, sent.headers)
    return TappedRequest(sent.path, sent.protocol, tap, sent.request, sent.parsed, is_clients)
