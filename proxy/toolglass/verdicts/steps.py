"""Reads a history as steps: a turn of the model, and all that answered it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from toolglass_adapters.model.turn import Message


class Step(NamedTuple):
    turn: Message
    answers: list[Message]
    """The messages between it and the model's next turn, newest first."""

    @property
    def results(self) -> list[str]:
        return [message.text for message in self.answers]

    @property
    def has_only_results(self) -> bool:
        """Whether tools answered it, and nothing else did."""
        return bool(self.answers) and all(message.role == "tool" for message in self.answers)


def steps_backwards(messages: Sequence[Message]) -> Iterator[Step]:
    """The steps of a history, newest first."""
    answers: list[Message] = []
    for message in reversed(messages):
        if message.role == "assistant":
            yield Step(message, answers)
            answers = []
        else:
            answers.append(message)
