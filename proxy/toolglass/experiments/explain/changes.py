"""The changes that `explain` tries, one at a time, and how to make each last."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from toolglass.channels.converting import Destination, as_own_chat
from toolglass.channels.incoming import Incoming
from toolglass.experiments.variants import parts
from toolglass.experiments.variants.fault import Fault
from toolglass.repair.prompts import context_for
from toolglass.util.text import first_few, one_line
from toolglass.verdicts import prompt_size
from toolglass.verdicts.advice import OPEN_OUTCOMES
from toolglass.verdicts.experiments import ChangeName
from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.protocols.editing import RewriteError
from toolglass_adapters.wire.json_paths import replaced, walk, without

_SHORT_TEXT = 200
_MORE_TOKENS = 4
_NEARLY_FULL = 0.7
_USUAL_STREAM_OPTIONS = (None, {"include_usage": True}, {"include_usage": False})


class Change(NamedTuple):
    name: ChangeName
    words: str
    """They start a sentence, as "Without streaming" does."""
    fix: str
    request: Incoming
    channel: str = "native"


def by_channel(name: ChangeName, channel: str, request: Incoming) -> Change:
    what = {
        "chat": ", which converts it to the server's chat API",
        "raw": ", which uses no parser of the server's",
    }
    words = f"On the channel `{channel}`{what.get(channel, '')}"
    return Change(name, words, f"Give `wrap` or `serve` the option `--channel {channel}`.", request, channel)


def leaving_out(name: ChangeName, request: Incoming, chosen: list[parts.Part]) -> Change:
    listed = first_few([one_line(part.name, 140) for part in chosen], 4)
    body = without(request.parsed, [path for part in chosen for path in part.paths])
    return Change(name, f"Without {listed}", f"Have the harness leave out {listed}.", request.with_body(body))


def is_about_size(fault: Fault) -> bool:
    known = fault.example.facts.known_error
    return fault.cause == FlagName.PROMPT_TRUNCATED or bool(known and known.is_about_the_context)


def _larger_context(
    request: Incoming, fault: Fault, to: Destination, now: int | None, most: int
) -> Iterator[Change]:
    needed, most = prompt_size.request_about(request.request), min(most, to.model.largest_context or most)
    now = request.request.context_size or now or 0
    size = min(most, context_for(round(needed * 1.2), now))
    if to.stack.own_chat and size > now and (is_about_size(fault) or needed > _NEARLY_FULL * now > 0):
        try:
            larger = as_own_chat(request, replace(to, context=size))
        except RewriteError:
            return
        yield Change(
            "context",
            f"With a context of {size:,} tokens",
            f"Give the model a context of {size} tokens.",
            larger,
        )


def _shorter(request: Incoming) -> Change:
    body = request.parsed
    for path, value in walk(request.parsed):
        if (
            isinstance(value, str)
            and len(value) > _SHORT_TEXT
            and path[-1] in ("content", "text", "output", "description", "system", "instructions")
        ):
            body = replaced(body, path, f"{value[: _SHORT_TEXT // 2]} … {value[-_SHORT_TEXT // 2 :]}")
    return Change(
        "shorter",
        "With every long text cut short",
        "Shorten the prompt, or raise the server's context size.",
        request.with_body(body),
    )


def of_the_route(
    request: Incoming, fault: Fault, to: Destination, context: int | None, most: int
) -> Iterator[Change]:
    """Those that leave the question as it is. `context` is the model's, and `most` the largest to ask for."""
    verdict, asked = fault.example, request.request
    yield from _larger_context(request, fault, to, context, most)
    if asked.stream and not is_about_size(fault):
        if fault.is_an_error and request.parsed.get("stream_options") not in _USUAL_STREAM_OPTIONS:
            field = parts.Part("the field `stream_options`", [("stream_options",)])
            yield leaving_out("field", request, [field])  # or the next change would be two
        whole = without(request.parsed, [("stream_options",)]) | {"stream": False}
        yield Change(
            "streaming", "Without streaming", "Turn off streaming in the harness.", request.with_body(whole)
        )
    if verdict.facts.hit_own_limit and asked.max_tokens:
        limit = asked.max_tokens * _MORE_TOKENS
        longer = request.with_body(request.protocol.with_token_limit(request.parsed, limit))
        yield Change("limit", f"With a limit of {limit:,} tokens", f"Allow {limit} output tokens.", longer)
    if not request.protocol.chat_shaped and not is_about_size(fault):
        yield by_channel("api", "chat", request)
    is_open = verdict.blame == Blame.UNDETERMINED and verdict.outcome in (
        *OPEN_OUTCOMES,
        Outcome.TEXT_CALL,
        Outcome.SERVER_ERROR,
    )
    if to.stack.generate and is_open:
        yield by_channel("parser", "raw", request)
    is_counted_short = (verdict.facts.reply.prompt_tokens or 2**31) < 0.8 * prompt_size.request_at_least(
        asked
    )
    if (is_about_size(fault) or is_counted_short) and (
        shorter := _shorter(request)
    ).request.body != request.body:
        yield shorter._replace(name="context") if is_counted_short else shorter


def parts_to_leave_out(
    request: Incoming, fault: Fault, called: set[str]
) -> Iterator[tuple[ChangeName, list[parts.Part]]]:
    """A model cannot make its call without its tool, so only a fault that needs no call can lose them all."""
    yield "field", parts.fields(request)
    yield "keyword", parts.keywords(request)
    if called or fault.precedes_the_model or fault.example.outcome == Outcome.SERVER_ERROR:
        yield (
            "tools",
            [part for part in parts.tools(request) if part.name.removeprefix("the tool ") not in called],
        )
    yield "history", parts.earlier_messages(request)
