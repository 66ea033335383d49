"""llama.cpp's llama-server."""

import re
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import urlencode

from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.model.turn import Reply, Request
from toolglass_adapters.protocols import CHAT
from toolglass_adapters.stacks.base import Sign, Signature, Stack, VersionEndpoint, VersionRange
from toolglass_adapters.stacks.generating import Generation, settings_of
from toolglass_adapters.stacks.revealing import (
    SAMPLING_KEYS,
    ModelFiles,
    Prompt,
    Question,
    Tap,
    take_logprobs,
    token_ids,
    values_of,
)
from toolglass_adapters.wire.headers import Headers, header
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_ms, as_object, as_objects, as_text

T = TypeVar("T")
_SERVER = "llama.cpp"
_RANDOM_SEED = 2**32 - 1
_BUILD = re.compile(r"b\d{1,9}-(?:[0-9a-f]{6,40}|unknown)")
_TEMPLATE = "Start llama-server with `--jinja --chat-template-file FILE`, using a template with tool support."


def _recognise(headers: Headers, reply: Reply) -> str | None:
    fingerprint = as_text(reply.envelope.get("system_fingerprint"))
    if _BUILD.fullmatch(fingerprint):
        return fingerprint
    return "" if header(headers, "server") == _SERVER or "timings" in reply.envelope else None


def _props(model: str, read: Callable[[JsonObject], T | None]) -> Question[T]:
    """A router's own are a stand-in. Asking about one of its models must not load that."""
    own = Question(f"/props?{urlencode({'model': model, 'autoload': 'false'})}", None, read)
    return Question("/props", None, lambda props: own if props.get("role") == "router" else read(props))


def _context_size(model: str) -> Question[int]:
    return _props(
        model, lambda props: as_count(as_object(props.get("default_generation_settings")).get("n_ctx"))
    )


def _model_files(props: JsonObject) -> ModelFiles:
    given = as_object(as_object(props.get("default_generation_settings")).get("params"))
    # It keeps them in 32 bits, so 0.8 comes as 0.800000011920929.
    sampling = {key: round(given[key], 6) for key in SAMPLING_KEYS if isinstance(given.get(key), int | float)}
    return ModelFiles(
        template=as_text(props.get("chat_template")),
        quantisation=as_text(props.get("model_ftype")) or None,
        sampling=sampling or None,
    )


def _last_generation(model: str, seed: int | None, tokens: int) -> Question[tuple[Prompt, str]]:
    """Slots have their texts only under `LLAMA_SERVER_SLOTS_DEBUG=1`. The end token is in no slot's count."""

    def is_its_own(slot: JsonObject) -> bool:
        return (
            as_object(slot.get("params")).get("seed") == seed
            if seed
            else slot.get("n_prompt_tokens") == tokens - 1
        )

    def read(answer: JsonObject) -> tuple[Prompt, str] | None:
        if not (slots := [one for one in as_objects(answer.get("items")) if "generated" in one]):
            return None
        found = [one for one in slots if is_its_own(one) and not one.get("is_processing")]
        own = found[0] if len(found) == 1 else {}
        return Prompt(as_text(own.get("prompt"))), as_text(own.get("generated"))

    return Question(f"/slots?{urlencode({'model': model, 'autoload': 'false'})}", None, read)


def _is_one_token(model: str, text: str) -> Question[bool]:
    asked = {"model": model, "content": text, "add_special": False, "parse_special": True}
    return Question("/tokenize", asked, lambda answer: len(token_ids(answer.get("tokens"))) == 1)


def _counted(text: str, model: object) -> Question[Prompt]:
    asked = {"model": model, "content": text, "add_special": True}
    return Question(
        "/tokenize", asked, lambda answer: Prompt(text, len(token_ids(answer.get("tokens"))) or None)
    )


def _render(_path: str, body: JsonObject) -> Question[Prompt]:
    def read(answer: JsonObject) -> Question[Prompt] | None:
        return _counted(text, body.get("model")) if (text := as_text(answer.get("prompt"))) else None

    return Question("/apply-template", body, read)


def _detokenize(model: str, ids: list[int]) -> Question[str]:
    return Question(
        "/detokenize", {"model": model, "tokens": ids}, lambda answer: as_text(answer.get("content")) or None
    )


def _has_own_seed(model: str) -> Question[bool]:
    def read(props: JsonObject) -> bool:
        params = as_object(as_object(props.get("default_generation_settings")).get("params"))
        return params.get("seed", _RANDOM_SEED) not in (_RANDOM_SEED, -1)

    return _props(model, read)


def _read_generated(event: JsonObject, reply: Reply) -> str | int:
    text, ids = as_text(event.get("content")), token_ids(event.get("tokens"))
    if event.get("stop") is False:
        return ids[0] if len(ids) == 1 and not text else text  # a special token comes with no text
    reply.finish = "length" if event.get("stop_type") == "limit" else "stop"
    reply.stopped_at = as_text(event.get("stopping_word")) or None
    reply.prompt_tokens = as_count(event.get("tokens_evaluated"))
    reply.completion_tokens = as_count(event.get("tokens_predicted"))
    timings = as_object(event.get("timings"))
    reply.cached_tokens, reply.prefill_ms = as_count(timings.get("cache_n")), as_ms(timings.get("prompt_ms"))
    return text


def _generate(prompt: Prompt, _path: str, body: JsonObject, request: Request) -> Generation:
    limit = {"n_predict": request.max_tokens} if request.max_tokens else {}
    asked = {"prompt": prompt.text, **settings_of(body), **limit, "stream": True}
    if isinstance(asked.get("stop"), str):
        asked["stop"] = [asked["stop"]]
    return Generation("/completion", asked, _read_generated)


LLAMACPP = Stack(
    name="llama.cpp",
    title="llama.cpp",
    recognise=_recognise,
    version_endpoints=(VersionEndpoint("/props", "build_info"),),
    second_sign=Sign("/props", lambda props: "default_generation_settings" in props),
    context_size=_context_size,
    render=_render,
    generate=_generate,
    model_version=lambda model: _props(
        model, lambda props: values_of(props, "model_path", "chat_template", "chat_template_caps")
    ),
    model_files=lambda model: _props(model, _model_files),
    detokenize=_detokenize,
    has_own_seed=_has_own_seed,
    taps={
        "chat": Tap(
            # After sampling, there is no need to sort the whole vocabulary for each token.
            {"n_probs": 1, "post_sampling_probs": True},
            take_logprobs,
            lambda body, _headers: bool(body.get("logprobs") or body.get("n_probs")),
            in_streams=False,
            in_errors=False,
            may_skip_tokens=True,
        )
    },
    count_paths={"responses": "/v1/responses/input_tokens", "messages": "/v1/messages/count_tokens"},
    last_generation=_last_generation,
    seeds={"responses": CHAT.with_seed},
    versions=(VersionRange(since="b11434", changes={"is_marker_token": _is_one_token}),),
    closes_after_stream=_SERVER,
    only_functions_on=("responses",),
    token_keys=("completion_probabilities", "tokens"),
    seen_live=True,
    signatures=(
        Signature(
            "output_parser",
            Outcome.SERVER_PARSE_FAILURE,
            r"Failed to parse input at pos|does not match the expected [\w\-]{1,40} format|Invalid diff: ",
            "its parser could not read the model's output",
            fix="Upgrade llama.cpp, and check that the chat template belongs to this model.",
        ),
        Signature(
            "broken_history",
            Outcome.REJECTED,
            r"Failed to parse tool call arguments as JSON",
            "an earlier call in the request has arguments that are not JSON",
            Blame.HARNESS,
            "Drop or repair the broken call in the history: every retry that holds it fails again.",
            needs="earlier_calls",
        ),
        Signature(
            "arguments_parser",
            Outcome.SERVER_PARSE_FAILURE,
            r"Failed to parse tool call arguments as JSON",
            "the arguments of the model's call are not JSON",
        ),
        Signature(
            "no_jinja",
            Outcome.GATED,
            r"(?:tools|tool_choice) param requires --jinja flag",
            "it was started without Jinja templates, which tools need",
            Blame.STACK,
            "Start llama-server with `--jinja`.",
        ),
        Signature(
            "old_build",
            Outcome.GATED,
            r"Unsupported param: tool(?:s|_choice)|Cannot use tools with stream",
            "this build cannot use tools, or cannot stream them",
            Blame.STACK,
            "Upgrade llama.cpp, and start llama-server with `--jinja`.",
        ),
        Signature(
            "context",
            Outcome.REJECTED,
            r"exceeds the available context size",
            "the prompt does not fit the context",
            Blame.STACK,
            "Start llama-server with a larger `-c`, or fewer slots (`-np`).",
        ),
        Signature(
            "full_context",
            Outcome.SERVER_ERROR,
            r"Context size has been exceeded",
            "the context, which its slots share, filled up during the reply",
            Blame.STACK,
            "Start llama-server with a larger `-c`, or fewer slots (`-np`).",
        ),
        Signature(
            "logprobs",
            Outcome.REJECTED,
            r"logprobs is not supported with tools \+ stream",
            "it gives no `logprobs` for a stream with tools",
            Blame.STACK,
            "Send no `logprobs` with tools, or do not stream.",
        ),
        Signature(
            "unknown_item",
            Outcome.REJECTED,
            r"Cannot determine type of 'item'",
            "it does not know one of the input's items",
            Blame.STACK,
            "Turn off the harness's tools that are not of type `function`, or have it use Chat Completions.",
        ),
        Signature(
            "schema",
            Outcome.REJECTED,
            r"Unable to generate parser for this template|JSON schema conversion failed"
            r"|failed to parse grammar",
            "it could not build a grammar from the tools' schemas",
            Blame.STACK,
            "Simplify the schemas (anchor each `pattern`, drop large `maxLength`), or offer fewer tools.",
        ),
        Signature(
            "bad_json",
            Outcome.REJECTED,
            r"^\[json\.exception\.",
            "it could not read the request's JSON",
            Blame.HARNESS,
            "Correct the field that the message names.",
        ),
        Signature(
            "template",
            Outcome.REJECTED,
            r"Jinja Exception|at row \d+, column \d+",
            "the chat template raised an error on these messages",
            fix="Reorder the messages as the template asks, or give another with `--chat-template-file`.",
        ),
    ),
    fixes={
        FlagName.TOOLS_DROPPED: _TEMPLATE,
        FlagName.PROMPT_TRUNCATED: "Start llama-server with a larger `-c`, or fewer slots (`-np`).",
        FlagName.TOOL_CHOICE_IGNORED: "llama.cpp takes a named `tool_choice` for `auto`. "
        'Send "required", and offer only that tool.',
        FlagName.CALL_IN_REASONING: "Start llama-server with `--reasoning-format none`, or upgrade it.",
        Outcome.TEXT_CALL: (
            "llama.cpp derives its parser from the chat template. Start llama-server with `--jinja` and "
            "this model's own template, and without `--skip-chat-parsing`."
        ),
    },
)
