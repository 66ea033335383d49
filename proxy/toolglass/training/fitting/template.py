"""A model's tokenizer and chat template, which load without its weights."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from typing import TypeAlias

from jinja2 import TemplateError
from safetensors import SafetensorError
from transformers import AutoConfig, AutoTokenizer, GenerationConfig

from toolglass.errors import Option, ToolglassError
from toolglass.training.conversation import UnusableError, conversation, gold_turn
from toolglass.util.text import one_line
from toolglass_adapters.formats.gold import Gold
from toolglass_adapters.wire.jsonio import JsonObject

Tokens: TypeAlias = list[int]


@contextmanager
def loading(name: str, option: str) -> Iterator[None]:
    """Turns a model that cannot be loaded into an error that names it."""
    try:
        yield
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        problem = f" {name} is no Transformers model that can be loaded, as a folder or from the hub: "
        raise ToolglassError(Option(option), problem, one_line(str(error))) from error


def _shared_length(one: Tokens, other: Tokens) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


class Template:
    def __init__(self, name: str, option: str, thinking: bool) -> None:
        """`option` is the parameter that named the model."""
        self.name, self.option, self._thinking = name, option, thinking
        with loading(name, option):
            self.config = AutoConfig.from_pretrained(name, trust_remote_code=False)
            self.tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        if not self.tokenizer.chat_template:
            raise ToolglassError(Option(option), f" {name} has no chat template; take its instruct model")
        generation = GenerationConfig.from_model_config(self.config)
        with suppress(OSError):  # not every model has the file
            generation = GenerationConfig.from_pretrained(name)
        ends = (
            generation.eos_token_id
            if isinstance(generation.eos_token_id, list)
            else [generation.eos_token_id]
        )
        self.end_tokens: Tokens = sorted({self.tokenizer.eos_token_id, *ends} - {None})
        self.context: int | None = getattr(self.config.get_text_config(), "max_position_embeddings", None)
        self.logit_count: int = self.config.get_text_config().vocab_size
        """It may be padded beyond the tokenizer's vocabulary."""

    def _text(self, messages: list[JsonObject], tools: list[JsonObject], *, is_prompt: bool) -> str:
        try:
            text: str = self.tokenizer.apply_chat_template(
                messages,
                tools=tools or None,
                add_generation_prompt=is_prompt,
                tokenize=False,
                enable_thinking=self._thinking,
            )
        except (TemplateError, TypeError, ValueError, LookupError) as error:  # a template is a program
            raise UnusableError(f"the chat template of {self.name} fails: {one_line(str(error))}") from error
        return text

    def _tokens(self, text: str) -> Tokens:
        try:
            text.encode()
        except UnicodeError:
            raise UnusableError("of half a character (a lone surrogate)") from None
        return list(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _drops(self, what: str) -> ToolglassError:
        return ToolglassError(
            f"the chat template of {self.name} leaves {what}, so no training could teach it to call them; "
            "give a model, or a copy with a chat_template.jinja, that supports tools"
        )

    def prompt(self, messages: Sequence[JsonObject], gold: Gold) -> Tokens:
        turns = conversation(messages)
        text = self._text(turns, gold.tools, is_prompt=True)
        if gold.tools and text == self._text(turns, [], is_prompt=True):
            raise self._drops("the tools out of the prompt")
        return self._tokens(text)

    def prompt_and_gold(self, messages: Sequence[JsonObject], gold: Gold) -> tuple[Tokens, Tokens]:
        """The prompt, and a right reply as the template writes it.

        Some templates open a turn to be generated otherwise than a finished one, so the prompt ends where
        the two part. Others write the history otherwise once a reply follows it, and there the reply starts
        where it parts from another one.
        """

        def finished(*last: JsonObject) -> Tokens:
            return self._tokens(self._text([*conversation(messages), *last], gold.tools, is_prompt=False))

        prompt, whole = self.prompt(messages, gold), finished(gold_turn(gold))
        start = _shared_length(prompt, whole)
        if start < len(prompt) and start < _shared_length(prompt, finished()):
            start = _shared_length(whole, finished({"role": "assistant", "content": "~"}))
        else:
            prompt = prompt[:start]
        reply = self.up_to_the_end(whole[start:])
        if not all(name in self.text_of(reply) for name in gold.names):
            raise self._drops("calls of the tools out of a reply")
        return prompt, reply

    def up_to_the_end(self, reply: Tokens) -> Tokens:
        """With its end token, since stopping has to be learned too."""
        end = next((place for place, token in enumerate(reply) if token in self.end_tokens), len(reply))
        return reply[: end + 1]

    def text_of(self, reply: Tokens) -> str:
        """Special tokens stay, since some dialects mark calls with them."""
        return str(self.tokenizer.decode([token for token in reply if token not in self.end_tokens]))


def check_same_vocabulary(student: Template, teacher: Template) -> None:
    ours, theirs = student.tokenizer.get_vocab(), teacher.tokenizer.get_vocab()
    if ours != theirs:
        token = min(ours.items() ^ theirs.items(), key=lambda entry: (entry[1], entry[0]))[0]
        raise ToolglassError(
            Option("teacher"),
            f" {teacher.name} has another vocabulary than {student.name} ({len(theirs):,} and {len(ours):,} "
            f"tokens, which first differ at {token!r}), so it cannot score the student's tokens",
        )
