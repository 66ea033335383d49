"""Writes the bug report. It quotes a reply only if that is to the very request that it prints."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from toolglass.analysis.detail.curl import curl_command
from toolglass.analysis.reports.findings import stack_title
from toolglass.channels.incoming import Incoming
from toolglass.experiments.repro.search import Found
from toolglass.experiments.variants.fault import OF_THE_PROMPT, Fault, kind_of_change
from toolglass.relay.access import is_loopback
from toolglass.upstream.state import UpstreamState
from toolglass.util.text import clip, count, one_line, printable
from toolglass.util.version import __version__
from toolglass.verdicts.causes import meaning_of, record_of
from toolglass_adapters import stacks
from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.stacks.revealing import ModelFiles
from toolglass_adapters.stacks.trackers import KNOWN_REPORTS, TRACKERS
from toolglass_adapters.wire.jsonio import JsonObject, dumps

_QUOTED, _LONGEST_PROMPT = 1500, 6000
_IS_A_FILE = re.compile(r"[/~.\\]|[A-Za-z]:[/\\]")
_EXPECTED: dict[str, str] = {
    FlagName.CALL_ALTERED: "The call arrives with the values that the model wrote.",
    FlagName.CALL_DROPPED: "Every call that the model wrote arrives.",
    FlagName.PROMPT_TRUNCATED: "The model sees the whole request, or the server says that it does not fit.",
    FlagName.LENGTH_MASKED: "The finish reason says that the token limit ended the reply.",
    Outcome.REJECTED: "The server accepts the request.",
    Outcome.GATED: "The server accepts the request.",
    **dict.fromkeys(set(OF_THE_PROMPT) - {FlagName.PROMPT_TRUNCATED}, "The prompt has all of the request."),
}
_USUALLY_EXPECTED = "The model's call arrives as a valid tool call."
_NOT_THE_STACKS = {
    Blame.MODEL: "The model itself wrote this, so the report is for the model's makers.",
    Blame.HARNESS: "The request itself causes this, so the report is for the harness's makers.",
}


@dataclass(frozen=True, slots=True)
class Setting:
    """Where the fault was reproduced."""

    recorded: Exchange
    address: str
    state: UpstreamState
    files: ModelFiles
    with_prompts: bool


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def _code(text: str) -> str:
    return f"`{printable(one_line(text, 200)).replace('`', chr(39))}`"


def _curl(setting: Setting, request: Incoming, path: str, body: JsonObject, more: dict[str, str]) -> str:
    """An address that is not this machine's may name the user's company."""
    is_shown = setting.with_prompts or is_loopback(urlsplit(setting.address).hostname or "")
    keys = [
        (name, "set")
        for name, _ in setting.recorded.request_headers
        if name in ("authorization", "x-api-key")
    ]
    exchange = Exchange(
        "",
        0,
        path=path,
        request_headers=[*request.headers, *more.items(), *(keys if not is_shown else ())],
        request_body=dumps(body),
        upstream_url=setting.address if is_shown else None,
        held_credential=setting.recorded.held_credential,
    )
    return curl_command(exchange, more, longest=len(exchange.request_body))


def main_curl(found: Found, setting: Setting) -> tuple[str, bool]:
    """With the addition that shows the model's own text, where the stack has one. It says if it has."""
    request, fault, stack = found.request, found.fault, setting.state.stack or stacks.GENERIC
    tap = stack.taps.get(request.protocol.name)
    is_seen = (
        fault and found.shows_it and fault.example.said_from == "generation" and not fault.precedes_the_model
    )
    fields, headers = (dict(tap.fields), dict(tap.headers)) if tap and is_seen else ({}, {})
    return _curl(setting, request, request.path, request.parsed | fields, headers), bool(fields or headers)


def _second_curl(found: Found, fault: Fault, setting: Setting) -> Iterator[str]:
    """For what the first cannot show: the prompt, or the model's text."""
    stack, chat = setting.state.stack or stacks.GENERIC, found.chat
    if chat and stack.render and fault.cause in OF_THE_PROMPT:
        question = stack.render(chat.path, chat.parsed)
        yield "This prints the prompt that the server builds for it:"
        yield _fenced(_curl(setting, chat, question.path, question.body or {}, {}), "sh")
    elif chat and stack.generate and found.prompt and len(found.prompt.text) <= _LONGEST_PROMPT:
        prompt = found.prompt._replace(ids=())
        completion = stack.generate(prompt, chat.path, chat.parsed, found.request.request).whole()
        yield "This has the model continue the same prompt with no parser, and prints its own text:"
        yield _fenced(_curl(setting, chat, completion.path, completion.body or {}, {}), "sh")


def title_of(found: Found, setting: Setting) -> str:
    record = record_of(found.fault.cause if found.fault else "a fault")
    what = re.sub(r"(?:,? (?:in|on|for|to))? \{share\}", "", record.finding or record.name)
    known = stacks.KNOWN_ERRORS.get(found.fault.cause) if found.fault else None
    what = f"{what}, because {known.signature.because}" if known else what
    what = "the server refuses a request" if what == "the server refused" else what
    change = (
        kind_of_change(found.fault.example)
        if found.fault and found.fault.cause == FlagName.CALL_ALTERED
        else None
    )
    about = filter(None, [change, found.request.protocol.path, found.request.request.stream and "streamed"])
    return f"{stack_title(setting.state.name) or 'Server'}: {what} ({', '.join(map(str, about))})"


def links_of(found: Found, setting: Setting) -> tuple[str | None, str | None]:
    """The tracker, and a known report."""
    name, fault = setting.state.name or "", found.fault
    if fault is None or fault.example.blame in _NOT_THE_STACKS:
        return None, None
    known = fault.example.facts.known_error
    kinds = [kind_of_change(fault.example), known and known.name, fault.cause, *fault.example.flags]
    return TRACKERS.get(name), next(
        filter(None, (KNOWN_REPORTS.get((name, kind or "")) for kind in kinds)), None
    )


def _versions(found: Found, setting: Setting) -> str:
    state, files = setting.state, setting.files
    listed = {
        "Server": " ".join(filter(None, [stack_title(state.name) or "not recognised", state.version])),
        "Model": found.request.model,
        "Model digest": files.digest,
        "Chat template (SHA-256)": files.template_hash,
        "Toolglass": __version__,
    }
    return "\n".join(f"- {name}: {_code(value)}" for name, value in listed.items() if value)


def _what_came(found: Found, fault: Fault, setting: Setting) -> Iterator[str]:
    facts, flags = fault.example.facts, fault.example.flags
    yield meaning_of(fault.cause)
    if not found.shows_it:
        return
    if (setting.files.has_own_prompt or found.may_repeat_the_user) and not setting.with_prompts:
        yield "The reply is withheld, since it may hold text of the user's. `--with-prompts` shows it."
        return
    if fault.cause in flags:
        yield _fenced(flags[fault.cause])
    if fault.cause in OF_THE_PROMPT:
        return
    if written := facts.said.text if facts.said else found.written.text if found.written else None:
        yield from ("The model wrote:", _fenced(clip(written, _QUOTED)))
    calls = [f"{call.name} {call.raw}" for call in facts.reply.calls]
    got = "\n".join(filter(None, [facts.error, facts.reply.content, *calls])) or "(no text and no call)"
    yield from (f"The server answered with HTTP {facts.status}, and:", _fenced(clip(got, _QUOTED)))


def standing_of(found: Found) -> str:
    """How often the printed request shows the fault."""
    if found.withheld:
        return (
            f"The fault needs text of the user's, which is withheld: {count(found.withheld, 'word')}. "
            "Neutral words stand in its place, so this request may not show the fault. `--with-prompts` "
            "keeps that text."
        )
    if not found.came_again:
        return "The fault did not come again when the recorded request was sent, so there is none to show."
    early = " The search stopped early, so a larger `--budget` may do better." if found.is_cut_short else ""
    if not found.tries:
        return f"The recorded request showed the fault again, but this one was not tested.{early}"
    own = " It has some of the user's own words." if found.has_own_words else ""
    return f"This request showed the fault in {found.faults} of {found.tries} tries.{own}{early}"


def _without_names(request: Incoming) -> Incoming:
    model = {"model": re.split(r"[/\\]", name)[-1]} if _IS_A_FILE.match(name := request.model or "") else {}
    return replace(request, path=request.protocol.path).with_body(request.parsed | model)


def as_printed(found: Found, setting: Setting) -> Found:
    """A gateway's path, or that of a model's file, may name the user or their company."""
    if setting.with_prompts:
        return found
    return replace(
        found, request=_without_names(found.request), chat=found.chat and _without_names(found.chat)
    )


def markdown_of(found: Found, setting: Setting) -> str:
    fault, (curl, is_tapped), (tracker, known) = (
        found.fault,
        main_curl(found, setting),
        links_of(found, setting),
    )
    parts = [
        f"# {title_of(found, setting)}",
        "## Versions",
        _versions(found, setting),
    ]
    parts += ["## To reproduce", _fenced(curl, "sh")] if found.came_again else []
    parts += [
        "The reply also lists each token that the model wrote, which is its text before any parser."
    ] * is_tapped
    if (
        fault
        and found.shows_it
        and not is_tapped
        and (setting.with_prompts or not setting.files.has_own_prompt)
    ):
        parts += _second_curl(found, fault, setting)
    if fault:
        expected = _EXPECTED.get(fault.cause) or _EXPECTED.get(fault.example.outcome, _USUALLY_EXPECTED)
        parts += ["## Expected", expected, "## What came", *_what_came(found, fault, setting)]
    parts += ["## How often", standing_of(found)]
    if setting.with_prompts and setting.files.template:
        parts += ["## Chat template", _fenced(setting.files.template)]
    elsewhere = _NOT_THE_STACKS.get(fault.example.blame) if fault and fault.example.blame else None
    where = elsewhere or (f"Report it at {tracker}." if tracker else "Report it to the server's makers.")
    parts += [
        "## Where to report it",
        where + (f" Read {known} first: it is about the same kind of fault." if known else ""),
    ]
    return "\n\n".join(parts) + "\n"
