"""What Toolglass knows about a serving stack."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from toolglass_adapters.model.codes import Blame, Outcome
from toolglass_adapters.model.turn import Reply, Request
from toolglass_adapters.protocols import Protocol
from toolglass_adapters.stacks.generating import Generation
from toolglass_adapters.stacks.revealing import ModelFiles, ModelInfo, Prompt, Question, Tap
from toolglass_adapters.wire.headers import Headers
from toolglass_adapters.wire.jsonio import JsonObject, as_objects


@dataclass(frozen=True, slots=True)
class Signature:
    """An error message with a known meaning."""

    name: str
    outcome: Outcome
    """`server_parse_failure`, `gated`, `rejected` or `server_error`."""
    pattern: str
    because: str
    """Completes "The server refused the request because …", or "… failed because …"."""
    blame: Blame = Blame.UNDETERMINED
    fix: str | None = None
    identifies: bool = True
    """Whether only this stack says it."""
    needs: Literal["server_fault", "request_fault", "earlier_calls", "broken_call"] | None = None
    """For messages with two meanings: not a 4xx, a 4xx, or a history that holds calls, or a broken one."""


@dataclass(frozen=True, slots=True)
class VersionEndpoint:
    """A GET that answers with the stack's version."""

    path: str
    key: str
    """The one field that is kept: such answers can hold launch arguments, keys among them."""


class Sign(NamedTuple):
    """A GET whose answer has something that only one stack's has."""

    path: str
    holds: Callable[[JsonObject], bool]


def owns_its_models(owner: str) -> Sign:
    return Sign(
        "/v1/models",
        lambda answer: any(one.get("owned_by") == owner for one in as_objects(answer.get("data"))),
    )


class Parser(NamedTuple):
    """A stack's tool-call parser for one dialect."""

    name: str | None
    note: str | None = None
    """Where relatives of the dialect need other parsers."""


class OwnChat(NamedTuple):
    """A stack's own chat API, to which it converts the others."""

    protocol: Protocol
    convert: Callable[[JsonObject, str, ModelInfo, int | None], JsonObject]
    """From a body of Chat Completions, the name of the harness's API, the model, and a context size."""
    uncut: JsonObject
    """The fields that turn a prompt which would be cut into an error."""


def _release(version: str | None) -> tuple[int, ...]:
    """The numbers of a version such as `0.24.0`, `v0.33.0-rc2` or `b9222-3c585b3`, without trailing zeros."""
    found = re.match(r"[A-Za-z]?([0-9]{1,9}(?:\.[0-9]{1,9}){0,5})", version or "")
    return tuple(map(int, re.sub(r"(?:\.0+)+$", "", found[1]).split("."))) if found else ()


@dataclass(frozen=True, slots=True)
class VersionRange:
    """What is different about a stack from version `since`, up to but not including `before`."""

    since: str | None = None
    before: str | None = None
    fixes: Mapping[str, str] = field(default_factory=dict)
    parsers: Mapping[str, Parser] = field(default_factory=dict)
    cuts_prompts: bool | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)
    """Any other fields of the `Stack`, by their names."""

    def holds(self, version: str | None) -> bool:
        """Whether a version is known to be in the range."""
        if not (release := _release(version)):
            return False
        return _release(self.since) <= release and (self.before is None or release < _release(self.before))


@dataclass(frozen=True, slots=True)
class Stack:
    """All that is known of one server."""

    name: str
    """Its code in verdicts."""
    title: str
    recognise: Callable[[Headers, Reply], str | None] = lambda _headers, _reply: None
    """The version if the reply is this stack's ("" when the reply does not say), or else None."""
    signatures: Sequence[Signature] = ()
    fixes: Mapping[str, str] = field(default_factory=dict)
    """By outcome, by flag, or by a signature's full name, as in `ollama:context`."""
    parser_flags: str | None = None
    """How to start it with the tool-call parser `{}`, or `{0}` if that is needed twice."""
    parser_step: str = "start it with `{}`"
    """What to do with those flags."""
    parsers: Mapping[str, Parser] = field(default_factory=dict)
    """By the dialect that each reads."""
    version_endpoints: Sequence[VersionEndpoint] = ()
    versions: Sequence[VersionRange] = ()
    second_sign: Sign | None = field(default=None, kw_only=True)
    """What must agree with a version endpoint, unless a reply does."""

    # What it reveals, if it does. Bodies are of Chat Completions or /api/chat.
    context_size: Callable[[str], Question[int]] | None = None
    """From the model's name."""
    render: Callable[[str, JsonObject], Question[Prompt]] | None = None
    """The prompt, from the request's path and body."""
    generate: Callable[[Prompt, str, JsonObject, Request], Generation] | None = None
    """Completes a rendered prompt with no parser or grammar, sampling as a request to that path does."""
    model_version: Callable[[str], Question[str]] | None = None
    """A text that changes when the model of that name, its template or its parser does."""
    unload: Callable[[str], Question[bool]] | None = None
    """Ends the process that runs a model, which the next request starts again."""
    idle_mark: Callable[[str], Question[str]] | None = field(default=None, kw_only=True)
    """A text that changes each time that the last of a model's requests ends."""
    read_uncut: Callable[[Request], Question[bool]] | None = field(default=None, kw_only=True)
    """Has it read the text of a request's messages, and fail if it would have to cut them."""
    detokenize: Callable[[str, list[int]], Question[str]] | None = None
    """The text of token ids, special ones included, from the model's name and the ids."""
    has_own_seed: Callable[[str], Question[bool]] | None = None
    """Whether it samples a model with a fixed seed where a request has none."""
    parser_in_use: Question[str] | None = None
    taps: Mapping[str, Tap] = field(default_factory=dict)
    """By the name of each API on which it can show the raw output."""
    model_info: Callable[[str], Question[ModelInfo]] | None = field(default=None, kw_only=True)
    model_files: Callable[[str], Question[ModelFiles]] | None = field(default=None, kw_only=True)
    own_chat: OwnChat | None = field(default=None, kw_only=True)
    count_paths: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    """By the name of an API, the endpoint that answers one of its requests with `input_tokens`."""
    seeds: Mapping[str, Callable[[JsonObject, int], JsonObject]] = field(default_factory=dict, kw_only=True)
    """How a request is given a seed, by the name of each API that has no such field of its own."""
    last_generation: Callable[[str, int | None, int], Question[tuple[Prompt, str]]] | None = field(
        default=None, kw_only=True
    )
    """The prompt and the raw output of a request that has just ended, from its model, a seed that no other
    request has, and its tokens in and out."""
    is_marker_token: Callable[[str, str], Question[bool]] | None = field(default=None, kw_only=True)
    """Whether a model has one token for a marker, if its parsers then take no other spelling of that."""
    is_loaded: Callable[[str], Question[bool]] | None = field(default=None, kw_only=True)
    """If a question about a model that is not loaded would make it stop the one that is."""
    way_to_see: str | None = field(default=None, kw_only=True)
    """Where the witness cannot work: completes "To learn whose fault it is, …"."""

    # Its quirks
    cuts_prompts: bool = False
    """Whether it shortens a prompt that does not fit, and says nothing."""
    cuts_to_half: bool = field(default=False, kw_only=True)
    """Whether a cut inside a message leaves half the context, and not all of it."""
    counts_whole_prompt: bool = True
    """Whether its count of prompt tokens is that of a rendered prompt. A host's may leave tools out."""
    counts_cached_tokens: bool = field(default=True, kw_only=True)
    """False if it gives 0 for them where it has not counted."""
    formats_allow_calls: bool = False
    """Whether a model can still call tools when the reply is held to a JSON format."""
    only_functions_on: Sequence[str] = ()
    """The APIs on which it leaves out, and says nothing of, every tool that is not a plain function."""
    skips_namespaces_on: Sequence[str] = field(default=(), kw_only=True)
    """Those on which it does so only to the members of namespaces."""
    needs_token_limit: bool = False
    """Whether it cuts a completion that has no limit after a few tokens."""
    reasoning_key: str = "reasoning_content"
    """Where its Chat Completions replies have the reasoning."""
    runs: str | None = None
    """The stack that it runs inside itself, and whose errors it passes on."""
    takes_any_parser: bool = field(default=False, kw_only=True)
    """Whether its parser is chosen apart from the model. One that does not fit can drop a call unseen."""
    loses_slots: bool = False
    """Whether a parser's error part-way through a reply can leave a slot taken for good."""
    may_drop_markers: bool = field(default=False, kw_only=True)
    """Whether its completions lack those of a model's markers that are control tokens."""
    closes_after_stream: str | None = None
    """Its `Server` header, if it promises keep-alive and then closes the connection after a stream."""
    implied_tag: str = ""
    """What it adds to a model's name that has no tag."""
    token_keys: Sequence[str] = ()
    """The keys under which its bodies spell text out again, as bytes, token ids or likely alternatives."""
    seen_live: bool = False

    def skipped_tools(self, protocol: str, request: Request) -> list[str]:
        """The tools that the harness would run, and that it is known to leave out on this API."""
        skips_all = protocol in self.only_functions_on
        tools = request.tools.values() if skips_all or protocol in self.skips_namespaces_on else ()
        run_by_harness = (tool for tool in tools if tool.kind != "server" and not tool.deferred)
        return [tool.name for tool in run_by_harness if tool.namespace or (skips_all and tool.freeform)]

    def at(self, version: str | None) -> "Stack":
        """The stack as it is in one version. Of the ranges that hold it, later ones win."""
        stack = self
        for changed in self.versions:
            if changed.holds(version):
                stack = replace(
                    stack,
                    fixes={**stack.fixes, **changed.fixes},
                    parsers={**stack.parsers, **changed.parsers},
                    cuts_prompts=stack.cuts_prompts if changed.cuts_prompts is None else changed.cuts_prompts,
                    **changed.changes,
                )
        return stack


def choice_has(reply: Reply, key: str) -> bool:
    """Whether a reply's choice has a key.

    Streams carry a stack's own keys on every choice, or only on the last.
    """
    if reply.closing:
        return key in reply.closing
    return any(key in choice for choice in as_objects(reply.envelope.get("choices")))
