"""Whether a server refused a part of the history that it had sent itself, one turn before."""

import re

from toolglass.channels import Trait
from toolglass.util.text import clip
from toolglass.verdicts import Verdict
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.history_faults import refusable_parts
from toolglass.verdicts.refusals import fields_named, path_in
from toolglass.verdicts.steps import steps_backwards
from toolglass_adapters.model.codes import FlagName
from toolglass_adapters.wire.codings import decode_body
from toolglass_adapters.wire.json_paths import Path, spelled, value_at
from toolglass_adapters.wire.json_schema import objects_in
from toolglass_adapters.wire.jsonio import JsonObject, as_objects

_IN_EVERY_TURN = {
    "role",
    "type",
    "id",
    "name",
    "content",
    "text",
    "function",
    "tool_calls",
    "arguments",
    "input",
}
_IS_BLANK = re.compile(
    r"(?i)\b(?:text|content)\b(?:[^;]{0,80}\b(?:blank|empty|whitespace)|\W{1,3}(?:\w+ ){0,4}(?:null|None))\b"
    r"|\bempty (?:text|content)"
)
_IS_OF_AN_ID = re.compile(r"(?i)(?<![a-z])(?:ids?|identifier)\b")
_IS_OF_A_RESULT = re.compile(r"(?i)\b(?:content|output|image|result|response|missing|large)\b")
_SHORTEST_ID = 4


def _sent_by_the_server(before: Facts) -> list[JsonObject]:
    """Each object in its reply. Only the envelope of a chat stream does not have the pieces joined."""
    if not (before.protocol and before.protocol.chat_shaped):
        return list(objects_in(before.reply.envelope))
    body = decode_body(before.exchange.response_body, before.exchange.response_headers)
    return list(objects_in([event.data for event in before.protocol.decoder().parse_body(body)]))


def _echo(before: Facts, turn: Facts) -> tuple[str, dict[int, JsonObject]]:
    """The history's key, and by their places the items that repeat the reply."""
    earlier, body = before.request_object(), turn.request_object()
    key = "input" if "input" in body else "messages"
    start = len(as_objects(earlier.get(key)))
    return key, {
        place: item
        for place, item in enumerate(as_objects(body.get(key)))
        if place >= start and item.get("role", "assistant") == "assistant" and "output" not in item
    }


def _has_field(objects: list[JsonObject], key: str, value: object, before: Facts) -> bool:
    own = [one[key] for one in objects if key in one]
    joined = "".join(piece for piece in own if isinstance(piece, str))
    if before.reply.streamed and isinstance(value, str):
        return bool(own) and value == joined
    return value in own


def _at_the_path(path: Path, before: Facts, turn: Facts, own: list[JsonObject]) -> str | None:
    key, echo = _echo(before, turn)
    if len(path) < 2 or path[0] != key or path[1] not in echo:
        return None
    found, value = value_at(turn.request_object(), path)
    is_own = _has_field(own, found[-1], value, before) if isinstance(found[-1], str) else value in own
    return f"`{clip(spelled(found), 120)}` is as its reply had it" if is_own and len(found) > 2 else None


def _by_its_words(error: str, before: Facts, turn: Facts, own: list[JsonObject]) -> str | None:
    echoed = list(objects_in(list(_echo(before, turn)[1].values())))
    for one in echoed:
        for key in fields_named(error, one.keys() - _IN_EVERY_TURN):
            if _has_field(own, key, one[key], before):
                return f"the field `{clip(key, 60)}` is as its reply had it"
    blank = (
        (key, one[key]) for one in echoed for key in ("text", "content") if one.get(key, 1) in ("", None)
    )
    is_only_blank = all(one.text.strip() or one.role == "assistant" for one in turn.request.messages)
    if (
        _IS_BLANK.search(error)
        and is_only_blank
        and any(_has_field(own, key, value, before) for key, value in blank)
    ):
        return "the empty text is as its reply had it"
    return None


def _of_the_calls(error: str, before: Facts, turn: Verdict) -> str | None:
    step = next(steps_backwards(turn.facts.request.messages))
    for call in before.reply.calls:
        echo = next((one for one in step.calls if (one.id, one.name) == (call.id, call.name)), None)
        is_broken = call.arguments is None or call.irregular
        if echo and is_broken and echo.raw == call.raw and FlagName.BROKEN_HISTORY in turn.flags:
            return "the arguments of the call are as its reply had them"
        is_quoted = len(call.id) >= _SHORTEST_ID and call.id in error
        if echo and is_quoted and _IS_OF_AN_ID.search(error) and not _IS_OF_A_RESULT.search(error):
            return f"the id {clip(call.id, 60)!r} is the one that it gave the call"
    return None


def refused_part(before: Facts, turn: Verdict) -> str | None:
    facts, error = turn.facts, (turn.facts.error or "")[:2000]
    senders = {(one.exchange.upstream, one.request.model, one.exchange.path) for one in (before, facts)}
    is_rewritten = before.delivered is not before.reply or before.is_converted or before.has(Trait.RAW)
    faults = refusable_parts(facts.sent, steps_backwards(facts.sent.messages))
    if len(senders) > 1 or is_rewritten or "results" in faults or FlagName.REASONING_DROPPED in turn.flags:
        return None
    own, path = _sent_by_the_server(before), path_in(facts)
    is_of_one_item = path is not None and len(path) > 2
    return (
        _of_the_calls(error, before, turn)
        or (path and _at_the_path(path, before, facts, own))
        or (None if is_of_one_item else _by_its_words(error, before, facts, own))
    )
