"""How a stack streams the completion of a rendered prompt, with no parser or grammar."""

from collections.abc import Callable
from typing import NamedTuple

from toolglass_adapters.model.turn import Reply, Request
from toolglass_adapters.protocols.chat.decoding import FAILED_FINISHES, FINISHES
from toolglass_adapters.stacks.revealing import Prompt, Question
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_object, as_objects, as_text

_OF_THE_CHAT = (
    *("messages", "tools", "tool_choice", "parallel_tool_calls", "response_format", "n", "echo"),
    *("stream", "stream_options", "max_tokens", "max_completion_tokens", "logprobs", "top_logprobs"),
    *("chat_template", "chat_template_kwargs", "reasoning_effort", "add_generation_prompt"),
    *("continue_final_message", "add_special_tokens", "documents", "store", "metadata"),
)


class Generation(NamedTuple):
    """A request for a streamed completion."""

    path: str
    body: JsonObject
    read: Callable[[JsonObject, Reply], str | int]
    """Gives an event's text, or the id of a token that has none. Any finish and counts go in the reply."""

    def whole(self) -> Question[Reply]:
        """The same with no stream, for a replay. Too long a prompt is cut, as it was the first time."""

        def read(answer: JsonObject) -> Reply | None:
            reply = Reply()
            reply.content = as_text(self.read(answer, reply)) if answer else ""
            return reply if (reply.finish or reply.content) and not reply.error else None

        body = {key: value for key, value in self.body.items() if key not in ("stream_options", "truncate")}
        return Question(self.path, body | {"stream": False}, read)


def settings_of(body: JsonObject) -> JsonObject:
    """All of a chat request that a completion takes too, the stack's own samplers included."""
    return {key: value for key, value in body.items() if key not in _OF_THE_CHAT and value is not None}


def _read_openai(event: JsonObject, reply: Reply) -> str:
    choice = next(iter(as_objects(event.get("choices"))), {})
    if reason := as_text(choice.get("finish_reason")):
        reply.finish = "length" if FINISHES.get(reason) == "length" else "stop"
        reply.stopped_at = as_text(choice.get("stop_reason") or choice.get("matched_stop")) or None
        reply.error = f"the finish reason is {reason!r}" if reason in FAILED_FINISHES else None
    if usage := as_object(event.get("usage")):
        reply.prompt_tokens = as_count(usage.get("prompt_tokens"))
        reply.completion_tokens = as_count(usage.get("completion_tokens"))
        reply.cached_tokens = as_count(as_object(usage.get("prompt_tokens_details")).get("cached_tokens"))
    return as_text(choice.get("text"))


def generate_by_openai(prompt: Prompt, _path: str, body: JsonObject, request: Request) -> Generation:
    """It sends the prompt's own ids, since tokenizing its text again can add a second start token."""
    asked = {
        "prompt": list(prompt.ids) or prompt.text,
        "max_tokens": request.max_tokens,
        "stream": True,
        "stream_options": {"include_usage": True},
        "skip_special_tokens": False,
        "spaces_between_special_tokens": False,
    }
    return Generation("/v1/completions", settings_of(body) | asked, _read_openai)
