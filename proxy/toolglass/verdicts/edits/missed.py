"""Whose fault it is that an edit missed its text."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from toolglass.util.text import clip
from toolglass.verdicts.differences import shown_beside
from toolglass.verdicts.edits.nearest import Nearest, as_any_parser_reads, nearest_in
from toolglass.verdicts.edits.quotes import Edit, edits_in, says_not_found
from toolglass.verdicts.edits.shown import OMISSION, FileHistory, View, history_of, without_line_numbers
from toolglass.verdicts.steps import steps_backwards
from toolglass_adapters.model.codes import Blame
from toolglass_adapters.model.turn import Call, Message

_NEAR, _VIEWS_SEARCHED = 0.7, 6


class TurnBefore(NamedTuple):
    """What is known of the turn that made the call."""

    written: Sequence[Call] | None = None
    """Its calls as the model wrote them, if the witness saw that."""
    unseen: Collection[int] | None = ()
    """The positions of the messages that its prompt lacked. None if it was cut, and nobody knows where."""
    is_history_whole: bool = True


class MissedEdit(NamedTuple):
    tool: str
    quote: str
    nearest: str | None
    """The text most like it that the model was shown, if any is near."""
    blame: Blame
    because: str

    def __str__(self) -> str:
        quoted = f"The call to {clip(self.tool, 80)} quotes {shown_beside(self.quote, self.nearest)}"
        if self.nearest not in (None, self.quote):
            quoted += f", and the nearest text is {shown_beside(self.nearest, self.quote)}"
        return f"{self.because}. {quoted}"


class _Cause(NamedTuple):
    blame: Blame
    because: str
    nearest: str | None = None


def _is_copied(quote: str, history: FileHistory) -> bool:
    return any(quote in view.edited for view in history.views)


def _nearest_view(quote: str, history: FileHistory) -> tuple[Nearest, View | None]:
    """Of equally near ones, the latest."""
    found = [(nearest_in(view.edited, quote), view) for view in history.views[: -_VIEWS_SEARCHED - 1 : -1]]
    best = max(found, key=lambda pair: pair[0].likeness, default=None)
    return best if best and best[0].likeness >= _NEAR else (Nearest("", 0), None)


def _of_a_copy(quote: str, view: View, history: FileHistory) -> _Cause:
    """For a quotation that a view had, letter for letter."""
    if OMISSION.search(quote) and view.source != "written":
        return _Cause(
            Blame.HARNESS, "the harness shortened the file, and the model copied its note of that", quote
        )
    if quote not in view.edited:
        now = nearest_in(view.edited, quote).text or None
        return _Cause(Blame.MODEL, "the model had replaced that text itself", now)
    if view.changed_since == "by_the_model":
        return _Cause(Blame.MODEL, "the model had rewritten the file itself since it saw that text")
    later = (one for one in history.views if one.position > view.position and one.source == "whole")
    if newer := next((one for one in later if not one.is_shortened), None):
        now = nearest_in(newer.edited, quote).text or None
        return _Cause(Blame.MODEL, "the model copied an old text, though it had read the file again", now)
    if view.changed_since == "perhaps" or view.source == "other":
        return _Cause(
            Blame.UNDETERMINED, "the model copied what it saw, but the file may have changed since", quote
        )
    why = "the model copied what it saw, so the harness showed the file otherwise than it is, or it changed"
    return _Cause(Blame.UNDETERMINED, why, quote)


def _of_a_near_miss(quote: str, nearest: Nearest, view: View, before: TurnBefore) -> _Cause:
    if OMISSION.search(nearest.text) and view.source != "written":
        return _Cause(Blame.HARNESS, "the harness shortened that part of the file", nearest.text)
    has_other_characters = not all(one.isascii() for one in set(quote) ^ set(nearest.text))
    if before.written is None and (
        has_other_characters or as_any_parser_reads(quote) in as_any_parser_reads(view.edited)
    ):
        why = "a server's parser can make such a difference too, and the witness did not see the call"
        return _Cause(Blame.UNDETERMINED, why, nearest.text)
    if nearest.likeness < 1 and view.is_shortened and view.source != "part":
        why = "the model miscopied a text, or guessed at a part of the file that the harness left out"
        return _Cause(Blame.UNDETERMINED, why, nearest.text)
    what = "white space" if quote.split() == nearest.text.split() or nearest.likeness == 1 else "text"
    return _Cause(Blame.MODEL, f"the model miscopied the {what}", nearest.text)


def _of_unknown_text(quote: str, history: FileHistory, before: TurnBefore) -> _Cause:
    read = [view for view in history.views if view.source != "other"]
    if any(view.is_shortened and view.source == "whole" for view in read) and not any(
        view.source == "whole" and not view.is_shortened for view in read
    ):
        return _Cause(Blame.HARNESS, "the harness shortened the file, and the model guessed at the rest")
    if any(quote in edit.replacement for edit in history.own_edits):
        return _Cause(
            Blame.UNDETERMINED, "the model quoted what it had written, so the file changed since", quote
        )
    if any(quote in view.plain for view in history.others):
        if any(view.source == "whole" for view in read):
            return _Cause(Blame.MODEL, "the model copied a text that it saw elsewhere than in this file")
        return _Cause(Blame.UNDETERMINED, "the model copied a text that may not be from this file", quote)
    if not before.is_history_whole:
        return _Cause(Blame.UNDETERMINED, "the part of the history that may have shown the file is gone")
    if not read:
        return _Cause(Blame.MODEL, "the model never read the file")
    is_part = all(view.source == "part" for view in read)
    return _Cause(
        Blame.MODEL,
        "the model never read that part"
        if is_part
        else "the model quoted a text that is like none in the file",
    )


def _of_the_text(quote: str, history: FileHistory, before: TurnBefore) -> _Cause:
    views = history.views[::-1]
    if view := next((one for one in views if quote in one.plain or quote in one.edited), None):
        return _of_a_copy(quote, view, history)
    bare = without_line_numbers(quote)
    if view := next((one for one in views if one.has_line_numbers_of(quote)), None):
        party = Blame.MODEL if view.is_from_a_command else Blame.HARNESS
        who = "its own command" if view.is_from_a_command else "the harness"
        why = f"{who} showed the file with line numbers, and the model copied them"
        return _Cause(party, why, _nearest_view(bare, history)[0].text or None)
    nearest, view = _nearest_view(quote, history)
    return _of_a_near_miss(quote, nearest, view, before) if view else _of_unknown_text(quote, history, before)


def _cause(edit: Edit, written: Edit | None, history: FileHistory, before: TurnBefore) -> _Cause:
    """It goes to the party whose act came first."""
    if written and written.quote != edit.quote and _is_copied(written.quote, history):
        return _Cause(
            Blame.STACK, "the model copied the text rightly, and the server changed it", written.quote
        )
    found = _of_the_text((written or edit).quote, history, before)
    read = [view.position for view in history.views if view.source != "other"]
    if found.nearest == edit.quote or not read:
        return found
    if before.unseen is None:
        why = "the server had cut the prompt, so the model may not have seen the file"
        return _Cause(Blame.UNDETERMINED, why, found.nearest)
    if read[-1] in before.unseen:
        return _Cause(Blame.STACK, "the server had cut the file from the prompt", found.nearest)
    return found


def _in_order(edit: Edit, history: FileHistory) -> Edit:
    if edit.is_ordered:
        return edit
    swapped = Edit(edit.path, edit.replacement, edit.quote)
    return max(edit, swapped, key=lambda one: _nearest_view(one.quote, history)[0].likeness)


def _is_of_a_file(edit: Edit, history: FileHistory) -> bool:
    """Other tools have such pairs too, as `from` and `to`, or an old password and a new one."""
    if edit.path or edit.is_patch:
        return True
    files = FileHistory([view for view in history.views if view.is_a_result and "\n" in view.shown])
    return _nearest_view(edit.quote, files)[1] is not None


def _missed_in(
    call: Call, result: Message, messages: Sequence[Message], before: TurnBefore
) -> MissedEdit | None:
    if not (edits := edits_in(call)):
        return None
    histories = {path: history_of(path, messages, result) for path in {edit.path for edit in edits}}

    def is_sound(number: int) -> bool:
        edit, earlier = edits[number], edits[:number]
        return any(
            _is_copied(quote, histories[edit.path]) or any(quote in one.replacement for one in earlier)
            for quote in ([edit.quote] if edit.is_ordered else [edit.quote, edit.replacement])
        )

    number = min(range(len(edits)), key=is_sound)
    history = histories[edits[number].path]
    if not _is_of_a_file(edit := _in_order(edits[number], history), history):
        return None
    as_written = edits_in(before.written[0]) if before.written else []
    written = _in_order(as_written[number], history) if len(as_written) == len(edits) else None
    cause = _cause(edit, written, history, before if written else before._replace(written=None))
    return MissedEdit(call.name, edit.quote, cause.nearest, cause.blame, cause.because)


def missed_edit(messages: Sequence[Message], before: TurnBefore) -> MissedEdit | None:
    """The first edit of the history's last step that did not find its text."""
    answered = step.answered_calls() if (step := next(steps_backwards(messages), None)) else []
    is_paired = before.written is not None and len(before.written) == len(answered)
    for number, (call, result) in enumerate(answered):
        own = before._replace(
            written=before.written[number : number + 1] if is_paired and before.written else None
        )
        if result and says_not_found(result) and (found := _missed_in(call, result, messages, own)):
            return found
    return None


def may_be_altered(calls: Sequence[Call], messages: Sequence[Message]) -> bool:
    """Whether an edit is about to miss a text narrowly. Only the model's own text can say who changed it."""
    for edit in (edit for call in calls for edit in edits_in(call)):
        history = history_of(edit.path, messages)
        if not _is_copied(edit.quote, history) and _nearest_view(edit.quote, history)[1]:
            return True
    return False
