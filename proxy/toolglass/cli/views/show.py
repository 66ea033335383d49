"""Lays out one exchange."""

import sys
import textwrap
from collections.abc import Sequence

from toolglass.analysis.detail.channel_diff import reply_changes, request_changes
from toolglass.analysis.detail.exchange import ExchangeDetail, result_of
from toolglass.analysis.detail.explanation import cautions, statements
from toolglass.analysis.detail.highlight import against_gold, gold_beside_actual
from toolglass.analysis.detail.task import task_lines
from toolglass.analysis.detail.wrote_and_got import Pieces, quoted_and_shown, wrote_and_got
from toolglass.analysis.reports.findings import Setup
from toolglass.cli.options import Format
from toolglass.cli.output import LABEL, labelled, print_rows, print_side_by_side, say, width
from toolglass.util.jsonout import as_json, plain
from toolglass.util.text import clip, count
from toolglass.verdicts.facts import Facts
from toolglass_adapters.model.turn import Reply, Request
from toolglass_adapters.wire.jsonio import JsonObject

_MESSAGE_CHARS = 600
_LAST_MESSAGES = 8
_CHANGED_LINES = 60
_BODY_STATES = {"redacted": "redacted", "pruned": "pruned", "none": "not stored"}
_LINKS = {
    "session": ", which is a guess from the harness's session",
    "mid_conversation": ", of a conversation whose start was not recorded",
}
_BASES = {
    "wire": "the request and the reply alone",
    "witness": "the witness",
    "repeats": "repeats of the request",
    "experiments": "the experiments of `explain`",
}


def print_body(detail: ExchangeDetail, name: str) -> None:
    body = detail.body(name)
    if sys.stdout.isatty():
        say(body.decode(errors="backslashreplace"))
    else:
        sys.stdout.buffer.write(body)


def _block(label: str, text: str, full: bool, style: str = "") -> None:
    """Keeps the text's own lines, indented so that none can pass for a line of this display."""
    if text:
        indented = textwrap.indent(text if full else clip(text, _MESSAGE_CHARS), " " * LABEL, lambda _: True)
        say(f"{clip(label, LABEL - 1)} ".ljust(LABEL) + indented[LABEL:], style)


def print_summary(detail: ExchangeDetail, *, with_advice: bool = True) -> None:
    row = detail.row
    status = f"HTTP {row['status']}" if row["status"] else "no reply"
    streamed = ", streamed" if row["streamed"] else ""
    took = f", {row['duration_ms']:,.0f} ms" if row["duration_ms"] is not None else ""
    labelled("exchange", f"{row['id']} at {plain(row['started_at'])}", "bold")
    labelled("request", f"{row['method']} {row['path']}: {status}{streamed}{took}")
    if row["protocol"]:
        labelled("served", str(Setup(row["stack"], row["stack_version"], row["model"], row["channel"])))
    labelled("via", row["via"] and row["via"] + (f", which avoids {row['avoids']}" if row["avoids"] else ""))
    if row["episode_id"]:
        place = f"turn {row['turn']}, attempt {row['attempt']}{_LINKS.get(row['linked_by'], '')}"
        labelled("episode", f"{detail.exchange.episode or row['episode_id']}: {place}")
    labelled("run", row["run"])
    labelled("harness", row["harness"])
    labelled("purpose", row["purpose"] if row["purpose"] != "main" else None)
    labelled("session", row["session"])
    labelled("client", row["client"])
    labelled("replica", row["replica"])
    labelled("probe", row["probe"] and f"sent by {row['probe']}, and outside all rates")
    labelled("replay of", row["replay_of"])
    labelled("bodies", _BODY_STATES.get(row["body_state"]))
    if row["prompt_tokens"] is not None:
        cached = "" if row["cached_tokens"] is None else f" ({row['cached_tokens']} cached)"
        labelled("tokens", f"{row['prompt_tokens']} in{cached}, {row['completion_tokens']} out")
    say()
    labelled("outcome", row["outcome"] + (f" ({row['dialect']})" if row["dialect"] else ""), "bold")
    for flag in detail.flags:
        labelled("flag", f"{flag['flag']}: {flag['detail']}", "red")
    labelled("gold", against_gold(detail.score) if detail.score else None)
    for label, text in task_lines(detail.task) if detail.task else ():
        labelled(label, clip(text, _MESSAGE_CHARS))
    if row["unchecked"]:
        labelled(
            "unchecked", f"this exchange is not enough to rule out {row['unchecked'].replace(',', ', ')}"
        )
    labelled("blame", row["blame"] and f"{row['blame']}, from {_BASES[row['basis']]}")
    labelled("repaired", "the harness got a usable reply all the same" if row["repaired"] else None, "green")
    for name in ("reason", "fix", "error") if with_advice else ("error",):
        labelled(name, row[name])


def _print_sides(titles: list[str], sides: Sequence[Pieces], whole: bool) -> None:
    marked = ["".join(f"«{text}»" if is_marked else text for text, is_marked in side) for side in sides]
    say()
    print_side_by_side(titles, marked, whole=whole)


def _print_differences(facts: Facts, full: bool) -> None:
    if missed := quoted_and_shown(facts):
        _print_sides(["the edit quotes", "the nearest text that the model was shown"], missed, whole=True)
    both = wrote_and_got(facts)
    if both.wrote is not None:
        _print_sides(["the model wrote", "the harness got"], [both.wrote, both.got], full or both.differs)


def _print_request(request: Request, full: bool) -> None:
    labelled("tools", ", ".join(request.tools))
    messages = request.messages if full else request.messages[-_LAST_MESSAGES:]
    if hidden := len(request.messages) - len(messages):
        labelled("", f"({count(hidden, 'earlier message')}; --full shows all)", "dim")
    for message in messages:
        calls = (f"{call.name} {call.raw}" for call in message.calls)
        _block(message.role, "\n".join(filter(None, [message.text, *calls])) or "(no text)", full)


def _print_reply(reply: Reply, detail: ExchangeDetail, full: bool) -> None:
    _block("reasoning", reply.reasoning, full)
    _block("reply", detail.row["content"] or "", full)
    rests = [one.call.rest for one in detail.facts.calls] + [""] * len(detail.calls)
    for call, rest in zip(detail.calls, rests, strict=False):
        arguments = call["arguments"] or (call["unparsed"] and call["unparsed"] + rest)
        _block(
            "call",
            f"{call['name']} {'(its arguments are not kept)' if arguments is None else arguments}",
            full,
        )
        labelled("", call["problem"] and f"^ {call['problem']}", "red")
        labelled("result", result_of(call))
    labelled("finish", detail.row["finish_reason"])


def _print_score(score: JsonObject, calls: list[JsonObject]) -> None:
    verdict, gold, actual = gold_beside_actual(score, calls)
    say()
    labelled("case", verdict, "bold")
    print_side_by_side(["gold", "actual"], [gold, actual], whole=True)


def print_evidence(facts: Facts, full: bool) -> None:
    found, shown = list(statements(facts)), set()
    if found:
        say()
    for one in found:
        labelled(one.topic, one.summary)
        if (full or one.topic == "said") and one.text not in shown:
            _block("", one.text, full, "cyan")
            shown.add(one.text)
    for caution in cautions(found):
        labelled("note", caution, "dim")


def _print_difference(title: str, lines: list[str], full: bool) -> None:
    if lines:
        say()
        say(title, "bold")
    for line in lines if full else lines[:_CHANGED_LINES]:
        say("  " + (line if full else clip(line, 2 * width())), "green" if line[0] == "+" else "red")
    if len(lines) > _CHANGED_LINES and not full:
        say(f"  ({count(len(lines) - _CHANGED_LINES, 'more line')}; --full shows all)", "dim")


def _print_changes(detail: ExchangeDetail, full: bool) -> None:
    if detail.changes == []:
        say()
        say("Since the turn before, the harness has only added messages.", "dim")
    _print_difference("What changed since the turn before", detail.changes or [], full)
    channel = f"What channel {detail.exchange.channel} changed in the"
    _print_difference(f"{channel} request", request_changes(detail.facts), full)
    _print_difference(f"{channel} reply", reply_changes(detail.facts), full)


def print_detail(detail: ExchangeDetail, output: Format, full: bool) -> None:
    if output is Format.JSON:
        print(as_json(detail.as_json()))
    elif output is not Format.TABLE:
        print_rows(["field", "value"], detail.as_json().items(), output)
    else:
        facts = detail.facts
        print_summary(detail)
        _print_differences(facts, full)
        if facts.request.messages:
            say()
            _print_request(facts.request, full)
        say()
        _print_reply(facts.reply, detail, full)
        if detail.score:
            _print_score(detail.score, detail.calls)
        print_evidence(facts, full)
        _print_changes(detail, full)
