"""Reads a history as steps: a turn of the model, and all that answered it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from toolglass.verdicts.results import reports_error
from toolglass_adapters.dialects import read_text
from toolglass_adapters.model.turn import Call, Message, as_one_turn


class Step(NamedTuple):
    turn: Message
    answers: Sequence[Message]
    """The messages between it and the model's next turn."""
    start: int
    """Where its turn stands in the history."""

    @property
    def calls(self) -> list[Call]:
        """Those that the harness has to answer."""
        return [call for call in self.turn.calls if call.kind != "server"]

    @property
    def results(self) -> list[Message]:
        return [message for message in self.answers if message.role == "tool"]

    @property
    def calls_in_text(self) -> bool:
        """Whether its turn has calls written as text, which some harnesses run and send back as they are."""
        return bool(read_text(self.turn.text, "", {}).calls)

    @property
    def failed(self) -> bool:
        """Whether it made calls, and every answer reports an error."""
        return bool(self.turn.calls) and all(map(reports_error, self.results or self.answers))

    def answered_calls(self) -> list[tuple[Call, Message | None]]:
        """Each call with its result: by id, or in order where ids are missing or shared."""
        calls, waiting = self.calls, self.results
        by_id = {result.call_id: result for result in waiting if result.call_id}
        if len(by_id) == len(waiting) and all(call.id for call in calls):
            return [(call, by_id.get(call.id)) for call in calls]
        return [(call, waiting[n] if n < len(waiting) else None) for n, call in enumerate(calls)]


def steps_backwards(messages: Sequence[Message]) -> Iterator[Step]:
    """The answered steps of a history, newest first. A turn at its very end is a prefill, and no step."""
    position = len(messages)
    while position:
        end = position
        while position and messages[position - 1].role != "assistant":
            position -= 1
        middle = position
        while position and messages[position - 1].role == "assistant":
            position -= 1
        if position < middle < end:
            yield Step(as_one_turn(messages[position:middle]), messages[middle:end], position)


def is_from_a_person(message: Message) -> bool:
    """Harnesses put their own reminders in tags, such as `<system-reminder>`."""
    text = message.text.strip()
    return message.role == "user" and bool(text) and not (text.startswith("<") and text.endswith(">"))


def _ran_unattended(step: Step) -> bool:
    return not (step.turn.calls and any(map(is_from_a_person, step.answers)))


def unattended_steps(messages: Sequence[Message]) -> Iterator[Step]:
    """The latest steps, newest first, back to where a person last stepped in between calls."""
    return takewhile(_ran_unattended, steps_backwards(messages))


def failures_in_a_row(steps: Iterable[Step]) -> int:
    return sum(1 for _ in takewhile(lambda step: step.failed, steps))
