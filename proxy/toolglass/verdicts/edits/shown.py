"""What a history showed the model of one file, and what the model has done to that file since."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from toolglass.util.text import words_of
from toolglass.verdicts.edits.quotes import Edit, edits_in, path_in, says_not_found
from toolglass.verdicts.results import reports_error
from toolglass.verdicts.steps import is_from_a_person, steps_backwards
from toolglass_adapters.model.turn import Call, Message
from toolglass_adapters.wire.jsonio import load_object

_LINE_NUMBER = re.compile(r"^ *L?\d+(?:#\w{2}[:|]|\t|→|: ?| ?[|│] ?)", re.M)
_LEFT_OUT = r"(?:[\w,:-]+ ){0,6}(?:truncated|omitted|elided|clipped|cleared|more lines)\b"
_DOTS = r"(?:\.\.\.|…)"
OMISSION = re.compile(
    rf"(?im)(?:^|^--- ?|{_DOTS} ?)[\[(<](?:{_DOTS} ?)?{_LEFT_OUT}[^\n\])>]{{0,200}}."
    rf"(?: ?{_DOTS}| ?---)?$"
    rf"|^{_DOTS} ?{_LEFT_OUT}|{_DOTS} ?(?=\d){_LEFT_OUT}"
    r"|^(?:warning: )?(?:output (?:was |is )?truncated|truncated output)"
    r"|^[\[(]?showing (?:lines |the first |first )\d|use offset=\d"
)
"""The notes in which harnesses say that they have left something out. A file may have the words too."""
_ALL_LINES = re.compile(r"(?i)showing lines 1-(\d+) of \1\b")
_RANGE_WORDS = {"offset", "limit", "range", "start", "end", "head", "tail"}
_COMMAND_WORDS = {"command", "cmd", "script", "code", "input"}
_READS_ALL = re.compile(r"(?:^|[ ;&])(?:cat|nl)\b[^|>]*$")
_READS_PART = re.compile(r"\b(?:head|tail|grep|rg|sed -n)\b")
_REWRITES = re.compile(r"\b(?:sed|perl) (?:-\w+ )*-\w*i")


@dataclass(slots=True)
class View:
    """One text in which the model saw the file."""

    position: int
    """Of its message, from 1."""
    shown: str
    source: Literal["whole", "part", "written", "other"]
    """The model asked for all of the file or a part, wrote it, or came across it."""
    is_from_a_command: bool = False
    is_a_result: bool = False
    plain: str = ""
    """Without line numbers."""
    edited: str = ""
    """The same, with the model's own later edits."""
    changed_since: Literal["no", "perhaps", "by_the_model"] = "no"
    """By anything but those edits."""

    def __post_init__(self) -> None:
        self.plain = self.edited = (
            self.shown if self.source == "written" else without_line_numbers(self.shown)
        )

    def has_line_numbers_of(self, quote: str) -> bool:
        """Whether the quotation is of this text with its numbers, in the form that they have here."""
        number = _LINE_NUMBER.search(quote)
        is_alike = number and number[0].lstrip() in self.shown and without_line_numbers(quote) in self.plain
        return self.plain != self.shown and bool(quote in self.shown or is_alike)

    @property
    def is_shortened(self) -> bool:
        return self.source != "written" and bool(OMISSION.search(_ALL_LINES.sub("", self.shown)))


@dataclass(slots=True)
class FileHistory:
    views: list[View] = field(default_factory=list)
    """Oldest first."""
    others: list[View] = field(default_factory=list)
    """The texts that nothing ties to this file."""
    own_edits: list[Edit] = field(default_factory=list)


def without_line_numbers(text: str) -> str:
    plain, numbered = _LINE_NUMBER.subn("", text)
    return plain if numbered >= max(1, (text.count("\n") - 6) // 2) else text


def _file_name(path: str | None) -> str:
    return re.split(r"[/\\]", path or "")[-1]


def _is_same_file(one: str | None, other: str | None) -> bool:
    shorter, longer = sorted(
        ("/" + (path or "").removeprefix("./").lstrip("/") for path in (one, other)), key=len
    )
    return one is None or other is None or longer.endswith(shorter)


def _text_of(result: Message) -> str:
    """Some harnesses wrap a tool's output in JSON."""
    wrapped = load_object(result.text) if result.text.startswith("{") else None
    texts = [value for value in (wrapped or {}).values() if isinstance(value, str) and "\n" in value]
    return "\n".join(texts) or result.text


def _command_of(call: Call) -> str | None:
    if call.arguments is None:
        return call.raw
    given = (value for key, value in call.arguments.items() if _COMMAND_WORDS.intersection(words_of(key)))
    command = next(given, None)
    is_a_mode = isinstance(command, str) and command.isidentifier() and path_in(call.arguments)
    if command is None or is_a_mode:
        return None
    return " ".join(map(str, command)) if isinstance(command, list) else str(command)


def _written_by(call: Call) -> str | None:
    given = ((words_of(key)[-1:], value) for key, value in (call.arguments or {}).items())
    return next(
        (v for key, v in given if key in (["content"], ["contents"], ["text"]) and isinstance(v, str)), None
    )


def _note_change(found: FileHistory, change: Literal["perhaps", "by_the_model"]) -> None:
    for view in found.views:
        view.changed_since = change if view.changed_since != "by_the_model" else view.changed_since


def _note_command(found: FileHistory, command: str, view: View, path: str | None, has_failed: bool) -> None:
    is_named = _file_name(path) in command and not has_failed
    is_read = _READS_ALL.search(command) or _READS_PART.search(command)
    if is_named and _REWRITES.search(command):
        _note_change(found, "by_the_model")
    elif not is_read or re.search(r"[>;&]", command):
        _note_change(found, "perhaps")
    if is_named and ">" in command and "\n" in command:  # a here-document
        found.views.append(View(view.position, command, "other"))
    view.is_from_a_command = True
    if is_named and is_read:
        view.source = "part" if _READS_PART.search(command) else "whole"
    (found.views if is_named or _file_name(path) in view.shown else found.others).append(view)


def _note_edits(found: FileHistory, edits: Sequence[Edit]) -> None:
    found.own_edits += edits
    for edit in edits:
        for view in found.views:
            if edit.quote in view.edited:
                view.edited = view.edited.replace(edit.quote, edit.replacement)
            elif view.changed_since == "no":  # the tool may have matched it loosely
                view.changed_since = "perhaps"


def _note_call(found: FileHistory, call: Call, result: Message, position: int, path: str | None) -> None:
    view, own_path = (
        View(position, _text_of(result), "other", is_a_result=True),
        path_in(call.arguments or {}),
    )
    has_failed = reports_error(result)
    if edits := edits_in(call):
        if not (has_failed or says_not_found(result)):
            _note_edits(found, [edit for edit in edits if _is_same_file(edit.path, path)])
        if "\n" in view.shown and _is_same_file(edits[0].path, path):  # it may show the lines around the edit
            found.views.append(view)
    elif (command := _command_of(call)) is not None:
        _note_command(found, command, view, path, has_failed)
    elif has_failed or not (own_path and _is_same_file(own_path, path)):
        is_named = not has_failed and _file_name(path) in call.raw + (view.shown if own_path is None else "")
        (found.views if is_named else found.others).append(view)
    elif (written := _written_by(call)) is not None:
        _note_change(found, "by_the_model")
        found.views.append(View(position, written, "written"))
    else:
        words = {word for key, value in (call.arguments or {}).items() if value for word in words_of(key)}
        view.source = "part" if words & (_RANGE_WORDS | {"pattern", "query"}) else "whole"
        found.views.append(view)


def _calls_by_result(messages: Sequence[Message]) -> Iterator[tuple[int, Call]]:
    for step in steps_backwards(messages):
        yield from ((id(result), call) for call, result in step.answered_calls() if result)


def history_of(path: str | None, messages: Sequence[Message], until: Message | None = None) -> FileHistory:
    """From the messages before the result `until`."""
    found, calls = FileHistory(), dict(_calls_by_result(messages))
    for position, message in enumerate(messages, 1):
        if message is until:
            break
        if call := calls.get(id(message)):
            _note_call(found, call, message, position, path)
        elif message.role != "assistant":
            if is_from_a_person(message):
                _note_change(found, "perhaps")
            is_named = message.role != "system" and _file_name(path) in message.text
            (found.views if is_named else found.others).append(View(position, message.text, "other"))
    return found
