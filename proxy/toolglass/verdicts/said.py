"""Reads the model's raw output, and sets it beside the reply that the stack made of it."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from toolglass.channels.hint import taught_by
from toolglass.channels.text_calls import deliverable, forbids, trust_the_parser, weigh
from toolglass.verdicts.calls import CheckedCall, check_call
from toolglass.verdicts.differences import LOST, CallDifferences, compare_calls
from toolglass.verdicts.repeats import recurrence_in
from toolglass_adapters import dialects
from toolglass_adapters.dialects import Reading, Span, read_text
from toolglass_adapters.dialects.base import NAME, parsed
from toolglass_adapters.dialects.reading import quoted_calls
from toolglass_adapters.dialects.reasoning import without_wrappers
from toolglass_adapters.dialects.scan import without_spans
from toolglass_adapters.model.observation import WITNESSED, Observation
from toolglass_adapters.model.turn import Call, Reply, Request, Tool
from toolglass_adapters.wire.jsonio import as_text, load_object

_MOST_CALLS = 200  # pairing them is quadratic
_BARE_CALL_KEYS = ({"name", "parameters"}, {"name", "arguments"})
SaidFrom: TypeAlias = Literal["generation", "replay", "sample", "repeats"]
"""The last two are fresh ones of `explain` or of the witness that ended alike, and not the reply's own."""


@dataclass(slots=True)
class RawOutput:
    """What the model wrote, before any parser."""

    text: str
    source: SaidFrom
    cut: bool
    """A token limit ended it."""
    answer: str
    """The text without its reasoning, trimmed."""
    prose: str
    """The answer without the calls that may be delivered."""
    calls: list[CheckedCall]
    deliverable: list[Call]
    """Those of the calls that the harness may be given."""
    block: str
    """The text of its first calls, with their markers."""
    differences: CallDifferences | None
    """None if it cannot be compared with the reply: its calls are in a form that Toolglass does not read."""
    account: str = ""
    """For repeats, how often the reply recurred."""
    misspelled: str = ""
    """A marker that the model wrote in ordinary tokens, though it has one token for it."""


def _letters(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "", text)


def accounts_for(text: str, reply: Reply) -> bool:
    """Whether a raw output holds all that the reply has. If not, it is incomplete, or another reply's."""
    for part in (reply.content, reply.reasoning, *(call.name for call in reply.calls if not call.built_in)):
        if part.strip() not in text:
            letters = iter(_letters(text))
            if not all(letter in letters for letter in _letters(part)):
                return False
    return True


def _bare_call(answer: str) -> list[Call]:
    """An answer that is nothing but a name and arguments is a call, even if no tool has that name."""
    found = load_object(answer) or {}
    arguments = found.get("parameters", found.get("arguments"))
    if (
        set(found) in _BARE_CALL_KEYS
        and isinstance(arguments, dict)
        and re.fullmatch(NAME, as_text(found["name"]))
    ):
        return [replace(parsed(found["name"], arguments), source="content", dialect="bare_json")]
    return []


def _is_marked(checked: CheckedCall) -> bool:
    """Whether it is sure to be meant as a call."""
    dialect = dialects.BY_NAME.get(checked.call.dialect or "")
    return dialect is None or dialect.marked


def _for_reading(text: str, reply: Reply) -> str:
    """A raw output as a dialect's reader needs it: with its header, and without what the stack knew for
    musing.
    """
    if reply.reasoning.strip() and (reply.calls or reply.content.strip()):
        text = text.replace(reply.reasoning.strip(), "", 1)
    return f"assistant{text}" if text.startswith(" to=") else text  # Harmony's prompt ends inside the header


def _is_comparable(written: Sequence[CheckedCall], reply: Reply, tools: Mapping[str, Tool]) -> bool:
    """False where the stack read more than Toolglass can, or a tool's input has no fixed form."""
    if (
        len(written) > _MOST_CALLS
        or len(reply.calls) > _MOST_CALLS
        or any(call.built_in for call in reply.calls)
    ):
        return False
    names = [*(one.name for one in written), *(call.name for call in reply.calls)]
    if any(tools[name].freeform for name in names if name in tools):
        return False
    unread = {call.name for call in reply.calls if call.name in tools} - {one.name for one in written}
    if unread and not any(map(_is_marked, written)):  # what was read may be an argument of the real call
        return False
    return not reply.calls or any(one.name for one in written)


def _prose(text: str, reading: Reading, taken: Sequence[Span]) -> str:
    left = without_spans(text, len(text) - len(reading.answer), len(text), taken)
    return without_wrappers(left).strip()


def _observed(observations: Sequence[Observation], sent: Request) -> tuple[Observation, SaidFrom] | None:
    found = {one.kind: one for one in observations if one.applies}
    if own := found.get("generation") or found.get("recorded"):
        return own, "generation"
    if (replay := found.get("replay")) and replay.reproduces:
        return replay, "replay"
    for sample in filter(None, (found.get("sample"), found.get("stream"))):
        if sample.reproduces and sample.text:
            return sample, "replay" if sent.temperature == 0 or sent.seed is not None else "sample"
    return None


def _read(
    observation: Observation,
    source: SaidFrom,
    request: Request,
    taught: Collection[str],
    tools: Mapping[str, Tool],
    reply: Reply,
    arrived: Sequence[CheckedCall],
) -> RawOutput | None:
    text = observation.text
    if source in ("generation", "replay") and not accounts_for(text, reply):
        return None
    readable = _for_reading(text, reply)
    reading = read_text(readable, "", tools, cut=observation.cut, taught=taught)
    read = trust_the_parser(weigh(reading, request, (), cut=observation.cut), reply.calls)
    allowed = {span.start for span in (*read, *deliverable(reading, request)) if span.parses}
    taken = [span for span in reading.finds if span.start in allowed]
    answer = reading.answer.strip()
    unknown = [] if reading.finds else _bare_call(answer)
    calls = [check_call(call, tools) for call in reading.calls or unknown]
    if any(one.call.too_deep for one in calls):
        return None
    may_go = [call for span in taken for call in span.calls]
    may_go += [call for call in unknown if reply.calls or not forbids(request, call)]
    if not all(one.call.doubt for one in calls):  # beside a sure call, a doubtful one is only talk
        calls, arrived = ([one for one in some if not one.call.doubt] for some in (calls, arrived))
    is_delivered = [any(one.call is call for call in may_go) for one in calls]
    differences = None
    quoted = (
        [check_call(call, tools) for call in quoted_calls(readable, tools)]
        if reply.calls and not calls
        else []
    )
    if _is_comparable(calls or quoted, reply, tools):
        differences = compare_calls(
            calls, arrived or [check_call(one, tools) for one in _bare_call(reply.content)]
        )
        # A lost character breaks an `enum` that the real one keeps.
        for position, same in differences.counterparts.items():
            if LOST in calls[position].name + calls[position].call.raw:
                calls[position] = replace(same, call=replace(same.call, dialect=calls[position].call.dialect))
    block = readable[reading.spans[0].start : reading.spans[0].end] if reading.spans else ""
    prose = "" if may_go and not reading.spans else _prose(readable, reading, taken if reading.spans else [])
    given = [one.call for one, goes in zip(calls, is_delivered, strict=True) if goes]
    marker = observation.reply if observation.kind in WITNESSED else ""
    return RawOutput(
        text, source, observation.cut, answer, prose, calls, given, block, differences, "", marker
    )


def _finding(said: RawOutput | None) -> object:
    """What repeats must agree on."""
    found = said and said.differences
    return said and found and ([one.fault for one in said.calls], bool(found.changes), bool(found.dropped))


def read_said(
    observations: Sequence[Observation],
    request: Request,
    sent: Request,
    tools: Mapping[str, Tool],
    reply: Reply,
    arrived: Sequence[CheckedCall],
) -> RawOutput | None:
    """The raw output among an exchange's observations, if there is one that fits its reply."""
    rest = request, taught_by(sent), tools, reply, arrived
    if found := _observed(observations, sent):
        return _read(found[0], found[1], *rest)
    if (recurrence := recurrence_in(observations, reply)) is None:
        return None
    first, *others = (_read(one, "repeats", *rest) for one in recurrence.repeats)
    is_agreed = all(_finding(one) == _finding(first) for one in others)
    return replace(first, account=recurrence.account) if first and is_agreed else None


def is_mishandled(said: Observation, reply: Reply, request: Request) -> bool:
    """Whether a reply lacks or has changed a call of this raw output."""
    arrived = [check_call(call, request.tools) for call in reply.calls]
    found = _read(said, "repeats", request, taught_by(request), request.tools, reply, arrived)
    return bool(found and found.differences and (found.differences.changes or found.differences.dropped))
