"""The flag for a request whose own settings defeat the call."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from toolglass.channels.definition import Trait
from toolglass.util.text import clip, one_line
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.outcomes import OUTSIDE_RATES
from toolglass.verdicts.records import UNCHECKED, Flag, Unchecked
from toolglass.verdicts.results import reports_error
from toolglass.verdicts.steps import steps_backwards
from toolglass_adapters.dialects import is_call_marker
from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.model.turn import Request

_NO_SUCH_PATH = re.compile(
    r"(?i)(?:404:? )?(?:file |page |route )?not found\.?$|Invalid URL|Unexpected endpoint"
)
_NAME = r"[A-Za-z][\w.-]{0,63}"
_ASKS_FOR_A_TOOL = re.compile(
    rf"\b(?i:use|using|call|calling|invoke|with) (?:the |your )?(?P<before>tool |function )?"
    rf"(?:[`'\"]?(?P<code>(?=[a-z]+[_A-Z]){_NAME}\b)[`'\"]?|[`'\"](?P<word>{_NAME})[`'\"](?= tool))"
    r"(?P<after> tool| function)?"
)
_LACKS_A_TOOL = re.compile(
    r"(?i)\b(?:no|not|n[’']t|cannot|unable)\b[^.\n]{0,80}\btools?\b|n[’']t [^.\n]{0,80}\btools?\b"
    r"|\btools?\b[^.\n]{0,80}(?:\bnot |n[’']t |un)(?:available|exist|provided|offered|listed)"
)
_BROKEN_BY_A_STOP = (
    Outcome.EMPTY,
    Outcome.MALFORMED_CALL,
    Outcome.INVALID_ARGUMENTS,
    Outcome.TEXT_CALL,
    Outcome.SERVER_PARSE_FAILURE,
)


class _Conflict(NamedTuple):
    evidence: str
    fix: str


def _takes_the_closer(stop: str, content: str) -> bool:
    return stop.startswith("</") and content.count(f"<{stop[2:]}") > content.count(stop)


def _guilty_stop(facts: Facts, outcome: Outcome) -> str | None:
    reply, stops = facts.reply, facts.request.stop
    named = reply.stopped_at if reply.stopped_at in stops else None
    if outcome == Outcome.TEXT_CALL:
        is_wanted = facts.request.tools and not facts.wants_text_calls
        return next((stop for stop in stops if is_wanted and _takes_the_closer(stop, reply.content)), None)
    if named and outcome in _BROKEN_BY_A_STOP:
        is_last = outcome == Outcome.EMPTY or not facts.calls or facts.calls[-1].fault == outcome
        return named if is_last else None
    wanted = outcome == Outcome.EMPTY or (outcome == Outcome.PROSE and (named or facts.wants_call))
    if not (wanted and facts.request.tools and facts.request.choice != "none"):
        return None
    return next((stop for stop in ([named] if named else stops) if is_call_marker(stop)), None)


def _of_stop_strings(facts: Facts, outcome: Outcome) -> Iterator[_Conflict]:
    if facts.request.stop and (stop := _guilty_stop(facts, outcome)):
        is_named = stop == facts.reply.stopped_at
        effect = "ended the reply" if is_named else "is one of the markers in which calls are written"
        yield _Conflict(
            f"its stop string {clip(stop, 60)!r} {effect}",
            "Take that string out of the request's `stop`, or choose one that the model never writes.",
        )


def _of_tool_choice(facts: Facts, outcome: Outcome) -> Iterator[_Conflict]:
    request = facts.request
    if request.chosen_tool and request.chosen_tool not in request.tools and outcome != Outcome.VALID_CALL:
        yield _Conflict(
            f"`tool_choice` names {clip(request.chosen_tool, 80)}, which is not among the tools",
            "Offer that tool, or name another in `tool_choice`.",
        )
    is_due = outcome == Outcome.TEXT_CALL or (facts.wants_call and outcome in (Outcome.PROSE, Outcome.EMPTY))
    if is_due and request.choice == "none" and request.tools and not facts.reply.calls:
        call = "the model wrote a call" if facts.calls else "a call is wanted"
        yield _Conflict(
            f"`tool_choice` is none, and {call}",
            "Set `tool_choice` to `auto` if a call may be made. If none may, send no `tools`.",
        )


def _format_may_forbid_calls(facts: Facts, outcome: Outcome) -> bool:
    request, stack = facts.request, facts.stack
    is_free = request.choice == "none" or (stack and stack.formats_allow_calls)
    is_json = facts.answer.startswith(("{", "["))
    return bool(
        request.format_field and facts.sent.tools and outcome == Outcome.PROSE and is_json and not is_free
    )


def _of_reply_format(facts: Facts, outcome: Outcome) -> Iterator[_Conflict]:
    has_called = any(message.calls for message in facts.request.messages)
    is_due = facts.wants_call or (facts.wants_call is None and facts.stack and not has_called)
    is_forced_out = outcome == Outcome.TEXT_CALL and facts.sent.tools and facts.answer.startswith(("{", "["))
    if (is_forced_out and facts.request.format_field) or (
        is_due and _format_may_forbid_calls(facts, outcome)
    ):
        field = facts.request.format_field
        yield _Conflict(
            f"`{field}` holds the whole reply to JSON, so the model could call none of the tools",
            f"Leave `{field}` out while tools are offered, and send it in a last request without them.",
        )


def _of_missing_tools(facts: Facts, outcome: Outcome) -> Iterator[_Conflict]:
    if (
        outcome == Outcome.TEXT_CALL
        and facts.calls_without_tools
        and any(one.calls for one in facts.request.messages)
    ):
        yield _Conflict(
            "it has earlier calls but no `tools`, so the server ran no parser on the model's next call",
            "Have the harness send `tools` with every turn of the episode.",
        )


def _is_taught(name: str, request: Request) -> bool:
    """Whether a system prompt presents a name as a tool's. A plain word in a sentence is not enough."""
    word = rf"(?<![\w.-]){re.escape(name)}(?![\w-])"
    is_no_word = re.search(r"_|[a-z][A-Z]", name)
    set_apart = rf"""[`"'*<]{word}[`"'*>]|^\W{{0,6}}{word}\s*[:(]|^#+ {word}$"""
    as_a_tool = rf"{set_apart}|{word} (?:tool|function)\b|\btool:? {word}"
    pattern = re.compile(word if is_no_word else as_a_tool, re.M)
    return any(message.role == "system" and pattern.search(message.text) for message in request.messages)


def _has_worked(name: str, request: Request) -> bool:
    answered = (pair for step in steps_backwards(request.messages) for pair in step.answered_calls())
    return any(call.name == name and result and not reports_error(result) for call, result in answered)


def _of_tool_names(facts: Facts, outcome: Outcome) -> Iterator[_Conflict]:
    if outcome != Outcome.UNKNOWN_TOOL or not facts.request.tools:
        return
    name = next(one.name for one in facts.calls if one.fault == outcome)
    if name in facts.request.tools or len(name) > 200:
        return
    if _has_worked(name, facts.request):
        yield _Conflict(
            f"the history has a call to {name} that worked, and `tools` no longer has it",
            "Have the harness keep offering each tool that the history uses.",
        )
    elif _is_taught(name, facts.request):
        yield _Conflict(
            f"the system prompt teaches a tool {name}, and `tools` has none of that name",
            "Make the prompt and `tools` use the same names, letter for letter.",
        )


def _of_tools_asked_for(facts: Facts, outcome: Outcome) -> Iterator[_Conflict]:
    """Prompts often speak of tools that are turned off, so the reply has to show that this one mattered."""
    request = facts.request
    called = {one.name for one in facts.calls if one.fault == Outcome.UNKNOWN_TOOL}
    sentences = re.split(r"\.\s|\n", facts.answer[:2000]) if outcome == Outcome.PROSE else []
    regret = " ".join(filter(_LACKS_A_TOOL.search, sentences))
    if not (called or regret) or request.is_partial or request.choice == "none":
        return
    offered = {tool.name.lower() for tool in request.tools.values()}
    last = next((one for one in reversed(request.messages) if one.role == "user"), None)
    for message in (one for one in request.messages if one is last or one.role == "system"):
        for found in _ASKS_FOR_A_TOOL.finditer(message.text):
            name, is_a_tool = found["code"] or found["word"], found["before"] or found["after"]
            is_regretted = name in regret and (is_a_tool or not found[0].lower().startswith("with"))
            is_at_issue = name in called or is_regretted or (regret and is_a_tool and message is last)
            if is_at_issue and name.lower() not in offered:
                yield _Conflict(
                    f"the prompt asks for the tool {name}, and `tools` has none of that name",
                    "Have the harness offer that tool, under the name that the prompt uses.",
                )


def _conflict(facts: Facts, outcome: Outcome) -> _Conflict | None:
    rules = (
        _of_stop_strings,
        _of_tool_choice,
        _of_reply_format,
        _of_missing_tools,
        _of_tool_names,
        _of_tools_asked_for,
    )
    return next((found for rule in rules for found in rule(facts, outcome)), None)


def request_conflict(facts: Facts, outcome: Outcome) -> str | Unchecked | None:
    if outcome == Outcome.VALID_CALL or outcome in OUTSIDE_RATES:
        return None
    if found := _conflict(facts, outcome):
        return found.evidence
    request = facts.request
    forbids = request.choice == "none" or any(map(is_call_marker, request.stop))
    is_open = facts.gold is None and request.tools and outcome == Outcome.PROSE
    # Whether these defeated a call depends on whether one was due, which only gold says.
    return UNCHECKED if is_open and (forbids or _format_may_forbid_calls(facts, outcome)) else None


def _fix_for_conflict(facts: Facts, outcome: Outcome) -> tuple[Blame, str | None]:
    found = _conflict(facts, outcome)
    return Blame.HARNESS, found.fix if found else None


def wrong_path(facts: Facts, outcome: Outcome) -> str | None:
    """A 404 that says no more than that. One about a model says which."""
    if facts.status != 404 or outcome != Outcome.REJECTED or facts.known_error or facts.has(Trait.RAW):
        return None
    is_bare = not facts.reply.error or _NO_SUCH_PATH.match(facts.reply.error)
    return f"it answers 404 at {one_line(facts.exchange.path, 200)}" if is_bare else None


def _fix_for_path(facts: Facts, _outcome: Outcome) -> tuple[Blame, str | None]:
    base_path = facts.protocol.base_path if facts.protocol else ""
    ending = "ends in `/v1`" if base_path else "has no `/v1` at its end"
    is_usual = facts.protocol and facts.exchange.path == facts.protocol.path
    lacks = " If it is right, this server may not have this API." if is_usual else ""
    if facts.protocol and is_usual and not facts.protocol.chat_shaped:
        lacks += " The channel `chat` converts it: put `/channel/chat` after Toolglass's address."
    blame = Blame.UNDETERMINED if is_usual else Blame.HARNESS
    return blame, f"Check the path: a `base_url` for this API usually {ending}.{lacks}"


RECORDS = (
    Flag(
        name=FlagName.REQUEST_CONFLICT,
        meaning="The request's own stop strings, `tool_choice`, reply format or tools defeat the call.",
        check=request_conflict,
        blame=Blame.HARNESS,
        severity=92,
        explains="always",
        reason="the request defeats the call",
        finding="the request's own settings defeated the call in {share}",
        fix="Change the setting that the reason names.",
        advice="review",
        attribute=_fix_for_conflict,
    ),
    Flag(
        name=FlagName.WRONG_PATH,
        meaning="The server has nothing at the request's path, so no model was asked. Outside all rates.",
        check=wrong_path,
        blame=Blame.HARNESS,
        severity=95,
        explains="always",
        reason="the server has no such path",
        finding="the server had no such path for {share}",
        fix="Check whether the `base_url` should end in `/v1`.",
        advice="stop",
        attribute=_fix_for_path,
    ),
)
