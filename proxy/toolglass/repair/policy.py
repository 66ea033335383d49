"""What `auto` does next. The relay carries each step out, and `doctor` advises by them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from toolglass.channels import BUILT_IN
from toolglass.repair.remedies import AskAgain, kept_the_tools_out, parser_may_have_failed
from toolglass.repair.steps import Attempt, Deliver, Fail, Known, NextStep, Probe, Send, Unanswered
from toolglass.verdicts.outcomes import USABLE
from toolglass_adapters.model.as_functions import function_tools
from toolglass_adapters.model.codes import FlagName, Outcome
from toolglass_adapters.model.turn import Reply, Request
from toolglass_adapters.protocols import CHAT
from toolglass_adapters.protocols.editing import Place

_LONG_WAIT_S = 600  # for a model that may have to be loaded, or to finish with another client
_SLOWER = 4
_ORDER = ("raw", "text", "native")
"""Where a request goes if `raw` or `text` cannot carry it. After `chat` comes `native`."""
_CHAT = replace(BUILT_IN["chat"], restore=True)
_AS_IT_CAME = Send("native", BUILT_IN["native"], is_checked=False)


def can_be_checked(request: Request) -> bool:
    return bool(request.tools) and request.n == 1


def _has_own_context(known: Known) -> bool:
    """Whether the model is loaded with a size of `auto`'s, which a request without it would undo."""
    return known.destination is not None and known.destination.context is not None


def _needs_own_api(known: Known) -> bool:
    """Only that runs the server's tools, so they are given up only for a fault that is likely."""
    tools = known.request.tools.values()
    return any(tool.kind == "server" for tool in tools) and not any(tool.namespace for tool in tools)


def _unchecked(known: Known) -> Send:
    """There is nothing to check, but a history must reach the prompt as it did on the turns before."""
    usual = "chat" if _has_own_context(known) else "native"
    via = "text" if known.lesson and known.lesson.channel == "text" else usual
    channel = BUILT_IN["rescue" if via == "native" else via]
    return _AS_IT_CAME if known.unfit & {via, "native"} else Send(via, channel, is_checked=False)


def _shows_tokens(known: Known, api: str) -> bool:
    """Whether a reply on that API has the raw output. If not, a parser could change a value unseen."""
    tap = known.stack.taps.get(api) if known.stack else None
    return tap is not None and (tap.in_streams or not known.request.stream)


def _only_chat_shows_tokens(known: Known) -> bool:
    return known.converts and _shows_tokens(known, CHAT.name) and not _shows_tokens(known, known.protocol)


def _start(known: Known) -> tuple[str, str | None] | Probe:
    """The channel to start with, and the fault of `native` that it avoids."""
    if known.lesson and known.lesson.channel != "native":
        return known.lesson
    if not (known.stack and known.stack.generate):
        return "native", None
    if known.renders_tools is None:
        return Probe("renders_tools")
    if known.prompt_without_tools:
        return "native", None
    is_skipping = known.stack.skipped_tools(known.protocol, known.request)
    is_cut = known.prompt_fault == FlagName.PROMPT_TRUNCATED
    fault = FlagName.TOOLS_SKIPPED.value if is_skipping and not is_cut else known.prompt_fault
    if not function_tools(known.request.tools):  # converted, it would have none
        return "native", None
    usual = ("chat" if fault or (_has_own_context(known) and not _needs_own_api(known)) else "native"), fault
    if known.request.choice != "auto" or _shows_tokens(known, known.protocol):
        return usual
    is_seen_on_chat = _only_chat_shows_tokens(known)
    has_namespaces = any(tool.namespace for tool in known.request.tools.values())
    is_at_risk = has_namespaces or (known.stack.takes_any_parser and not _needs_own_api(known))
    if is_seen_on_chat and (fault or is_at_risk):
        return "chat", fault
    if not known.renders_tools or (known.raw_drops_markers and not is_seen_on_chat):
        return usual
    if known.writes_bare_values is None:
        return Probe("writes_bare_values")
    return (("chat" if is_seen_on_chat else "raw"), fault) if known.writes_bare_values else usual


def _first_fit(
    names: Iterable[str], tried: set[str], avoids: str | None, known: Known
) -> Send | Probe | None:
    """The first channel that is left to try, in the form that suits the model's template."""
    taken = tried | known.unfit
    raw_is_learned = known.lesson is not None and known.lesson.channel == "raw"
    for name in (name for name in names if name not in tried):
        if name == "native" and name not in taken:
            return Send(name, BUILT_IN["rescue"], holds_all=known.prompt_without_tools is not None)
        if name == "chat" and name not in taken:
            return Send(name, _CHAT, avoids=avoids)
        if name == "raw" and name not in taken:
            if (known.renders_tools or raw_is_learned) and not known.raw_drops_markers:
                may_drop_markers = known.stack is not None and known.stack.may_drop_markers
                return Send(name, BUILT_IN[name], True, may_drop_markers and not known.raw_is_proven, avoids)
        elif BUILT_IN[name].drops_tools:
            if known.roles is None:
                return Probe("roles")
            # A model that sees no turn of its own to take needs a grammar.
            forms = [name] if known.roles.has_turns else ["constrained", name]
            if via := next((form for form in forms if form not in taken), None):
                place: Place = "system" if known.roles.has_system_message else "user"
                return Send(via, replace(BUILT_IN[via], hint_place=place), avoids=avoids)
    return None


def _with_deadline(step: Send, before: Attempt, known: Known) -> Send:
    if step.via in ("native", "chat"):
        return step
    if before.verdict.outcome in (Outcome.GATED, Outcome.REJECTED):
        return step._replace(wait_s=_LONG_WAIT_S)
    wait_s = known.patience_s + _SLOWER * before.took_s
    if known.stack and known.stack.loses_slots and parser_may_have_failed(before.verdict):
        return step._replace(wait_s=_LONG_WAIT_S, slot_wait_s=wait_s)
    return step._replace(wait_s=wait_s)


def _wanted_after(
    attempts: Sequence[Attempt | Unanswered], avoids: str | None, known: Known
) -> Sequence[str]:
    if isinstance(last := attempts[-1], Unanswered):
        return _ORDER if last.was_refused and last.via == "raw" else ()
    wanted = last.repair.channels if isinstance(last.repair, AskAgain) else ()
    if last.via == "native" and last.is_answer and "raw" in wanted and _only_chat_shows_tokens(known):
        wanted = ("chat", *wanted)
    has_parsed = any(isinstance(one, Attempt) and one.via == "chat" and one.is_answer for one in attempts)
    native_is_no_better = has_parsed or (avoids is not None and last.is_answer)
    return [name for name in wanted if not (name == "native" and native_is_no_better)]


def _ending(answered: Sequence[Attempt], last: Attempt | Unanswered) -> Deliver | Fail:
    """The latest usable reply. One that was only doubted beats a later one with no call."""
    usable = [one for one in answered if one.is_answer and not kept_the_tools_out(one.verdict)]
    if best := [one for one in usable if one.verdict.outcome in USABLE] or usable:
        return Deliver(best[-1])
    if isinstance(last, Unanswered):
        return Fail()
    # Of errors, the refusal of tools says the least: it is why the others were tried.
    return Deliver(next((one for one in reversed(answered) if one.verdict.outcome != Outcome.GATED), last))


def next_step(attempts: Sequence[Attempt | Unanswered], known: Known) -> NextStep:
    """A request is sent at most once by each channel, so every turn ends."""
    is_prepared_for = known.stack and known.stack.render and (known.request.tools or known.stack.own_chat)
    if is_prepared_for and known.destination is None and known.request.n == 1:
        return Probe("destination")
    if not can_be_checked(known.request) or "native" in known.unfit:
        return _unchecked(known)
    if isinstance(start := _start(known), Probe):
        return start
    (first, avoids), answered = start, [one for one in attempts if isinstance(one, Attempt)]
    wanted = (
        _wanted_after(attempts, avoids, known)
        if attempts
        else (first, *["native"] * (first == "chat"), *_ORDER)
    )
    step = _first_fit(wanted, {one.via for one in attempts}, avoids, known)
    if step is None:
        return _ending(answered, attempts[-1])
    return _with_deadline(step, answered[-1], known) if isinstance(step, Send) and answered else step


def channel_that_does(step: NextStep) -> str:
    """The least channel that does by itself what `auto` would do after an attempt on `native`."""
    if isinstance(step, Send):
        return step.via
    if isinstance(step, Deliver) and isinstance(step.attempt.repair, Reply):
        return "auto"  # only it has the raw output to repair from
    return (
        "rescue"
        if isinstance(step, Deliver) and step.attempt.verdict.outcome == Outcome.TEXT_CALL
        else "native"
    )
