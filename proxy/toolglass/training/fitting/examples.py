"""Triples as tokens."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from toolglass.training.conversation import UnusableError
from toolglass.training.fitting.template import Template, Tokens, check_same_vocabulary
from toolglass.training.recipe import Method
from toolglass.util.monitor import Advance
from toolglass_adapters.formats.triples import Triple


@dataclass(frozen=True, slots=True)
class Example:
    triple: Triple
    prompt: Tokens
    """The student's: the polluted view."""
    oracle_prompt: Tokens
    """The teacher's. Empty for `sft`."""
    gold_reply: Tokens
    """Only for `sft`."""


@dataclass(frozen=True, slots=True)
class ExampleEncoder:
    student: Template
    teacher: Template | None
    """None for `sft`."""
    max_tokens: int
    max_length: int | None

    def _check_room(self, template: Template, prompt: Tokens, reply: Tokens) -> None:
        limit = min(filter(None, (template.context, self.max_length)), default=None)
        if limit and len(prompt) + max(len(reply), self.max_tokens) > limit:
            raise UnusableError(f"the prompt and its reply are too long for a context of {limit:,} tokens")

    def example(self, triple: Triple) -> Example:
        if self.teacher:
            prompt, reply = self.student.prompt(triple.polluted, triple.gold), Tokens()
            oracle_prompt = self.teacher.prompt(triple.oracle, triple.gold)
            self._check_room(self.teacher, oracle_prompt, reply)
        else:
            prompt, reply = self.student.prompt_and_gold(triple.polluted, triple.gold)
            oracle_prompt = []
        self._check_room(self.student, prompt, reply)
        return Example(triple, prompt, oracle_prompt, reply)

    def examples(self, triples: Sequence[Triple], advance: Advance) -> tuple[list[Example], Counter[str]]:
        """Those that can be used, and a count of the others by cause."""
        usable, skipped = [], Counter[str]()
        for done, triple in enumerate(triples, 1):
            try:
                usable.append(self.example(triple))
            except UnusableError as error:
                skipped[str(error)] += 1
            advance(done)
        return usable, skipped


def encoder_for(
    model: str,
    teacher: str | None,
    method: Method,
    max_tokens: int,
    max_length: int | None,
    *,
    thinking: bool,
) -> ExampleEncoder:
    """With no `teacher`, the model teaches itself."""
    student = teaching = Template(model, "model", thinking)
    if teacher:
        check_same_vocabulary(student, teaching := Template(teacher, "teacher", thinking))
    return ExampleEncoder(student, None if method == "sft" else teaching, max_tokens, max_length)
