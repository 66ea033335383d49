"""Ollama."""

import re
from collections.abc import Callable

from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.model.turn import Reply, Request
from toolglass_adapters.protocols import CHAT, protocol_for
from toolglass_adapters.stacks.base import Parser, Sign, Signature, Stack, VersionEndpoint, VersionRange
from toolglass_adapters.stacks.ollama_chat import OWN_CHAT
from toolglass_adapters.stacks.ollama_completions import DROPPED_MARKERS, WITH_ALL_TOKENS, generate
from toolglass_adapters.stacks.revealing import (
    ModelInfo,
    Piece,
    Prompt,
    Question,
    Tap,
    logprob_pieces,
    take_logprobs,
    values_of,
)
from toolglass_adapters.wire.headers import Headers
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_object, as_objects, as_text

_LATEST = ":latest"
_RUNS_LLAMA_SERVER = "0.30.0"
_PASSED_ON = re.compile(r'\{"error":\{"code":\d+,"message":|llama-server (?:chat|completion) error')
_RENDER_TOOLS = "Make the Modelfile's `TEMPLATE` render `.Tools` on every turn."
_DERIVED_PARSER = (
    "Use a Modelfile `TEMPLATE` that writes calls the way this model does: Ollama derives its parser from "
    "the template."
)
_LARGER_CONTEXT = "Raise the context with `OLLAMA_CONTEXT_LENGTH`, or `PARAMETER num_ctx` in a Modelfile."
_CHECK_PARSER = "Check that the Modelfile's `PARSER` and `TEMPLATE` belong to this model, and upgrade Ollama."


def _recognise(_headers: Headers, reply: Reply) -> str | None:
    error = as_object(reply.envelope.get("error"))
    own_error = (
        error.get("type") == "api_error" and [error.get(key, 0) for key in ("param", "code")] == [None] * 2
    )
    own_error |= bool(_PASSED_ON.match(reply.error or "")) and error.get("code") is None
    own_api = "done" in reply.envelope and "created_at" in reply.envelope
    return "" if own_error or own_api or reply.envelope.get("system_fingerprint") == "fp_ollama" else None


def _listed(answer: JsonObject, model: str) -> JsonObject:
    return next(
        (one for one in as_objects(answer.get("models")) if one.get("name") in (model, model + _LATEST)), {}
    )


def _lists_its_models(answer: JsonObject) -> bool:
    listed = answer.get("models")
    return isinstance(listed, list) and all(as_text(one.get("digest")) for one in as_objects(listed))


def _context_size(model: str) -> Question[int]:
    """Asks for a model's context size.

    Only a loaded model has one: it depends on the server's settings and its memory.
    """
    return Question("/api/ps", None, lambda answer: as_count(_listed(answer, model).get("context_length")))


def _render(path: str, body: JsonObject) -> Question[Prompt]:
    def read(answer: JsonObject) -> Prompt | None:
        text = as_text(as_object(answer.get("_debug_info")).get("rendered_template"))
        return Prompt(text) if text else None

    # A release that does not know the field would generate, so it is allowed one token.
    limited = (protocol_for("POST", path) or CHAT).with_token_limit(body, 1)
    return Question(path, limited | {"_debug_render_only": True, "stream": False}, read)


def _idle_mark(model: str) -> Question[str]:
    """A model's time of unloading is set anew when its last request ends, and not before."""
    return Question("/api/ps", None, lambda answer: as_text(_listed(answer, model).get("expires_at")) or None)


def _read_uncut(request: Request) -> Question[bool]:
    options = {"num_predict": 1} | ({"num_ctx": request.context_size} if request.context_size else {})
    messages = [{"role": message.role, "content": message.text} for message in request.messages]
    asked = {"model": request.model, "messages": messages, "options": options}
    return Question("/api/chat", asked | {"stream": False, "truncate": False}, bool)


def _model_version(model: str) -> Question[str]:
    """The digest is of the manifest, so it covers the Modelfile."""

    def read(answer: JsonObject) -> str | Question[str]:
        return as_text(_listed(answer, model).get("digest")) or Question(
            "/api/show",
            {"model": model},
            lambda shown: values_of(shown, "modelfile", "template", "modified_at"),
        )

    return Question("/api/tags", None, read)


def _has_own_seed(model: str) -> Question[bool]:
    return Question(
        "/api/show",
        {"model": model},
        lambda shown: bool(re.search(r"(?m)^seed\s", as_text(shown.get("parameters")))),
    )


def _model_info(model: str) -> Question[ModelInfo]:
    def read(shown: JsonObject) -> ModelInfo | None:
        sizes, able = as_object(shown.get("model_info")), shown.get("capabilities")
        found = ModelInfo(
            as_count(sizes.get(f"{sizes.get('general.architecture')}.context_length")),
            can_think=isinstance(able, list) and "thinking" in able,
            is_remote=bool(shown.get("remote_host")),
        )
        return found if shown else None

    return Question("/api/show", {"model": model}, read)


def _tap(take: Callable[[JsonObject], list[Piece]]) -> Tap:
    return Tap(
        {"logprobs": True},
        take,
        has_end_token=False,
        in_errors=False,
        may_skip_tokens=True,
        starts_streams_early=True,
    )


OLLAMA = Stack(
    name="ollama",
    title="Ollama",
    recognise=_recognise,
    version_endpoints=(VersionEndpoint("/api/version", "version"),),
    second_sign=Sign("/api/tags", _lists_its_models),
    context_size=_context_size,
    render=_render,
    generate=generate,
    may_drop_markers=True,
    idle_mark=_idle_mark,
    read_uncut=_read_uncut,
    model_version=_model_version,
    unload=lambda model: Question("/api/generate", {"model": model, "keep_alive": 0}, bool),
    reasoning_key="reasoning",
    has_own_seed=_has_own_seed,
    model_info=_model_info,
    own_chat=OWN_CHAT,
    taps={
        "chat": _tap(take_logprobs),
        "ollama": _tap(lambda event: logprob_pieces(event.pop("logprobs", None))),
    },
    parser_flags="PARSER {}",
    parser_step="give the model a Modelfile with `{}`",
    parsers={"qwen3_xml": Parser("qwen3-coder", "Qwen3.5 needs `qwen3.5`."), "glm": Parser("glm-4.7")},
    runs="llama.cpp",
    versions=(
        VersionRange(before="0.32.7", changes={"skips_namespaces_on": ("responses",)}),
        VersionRange(since=_RUNS_LLAMA_SERVER, changes={"cuts_to_half": True}),
        VersionRange(
            before=_RUNS_LLAMA_SERVER,
            changes=WITH_ALL_TOKENS,
            fixes={
                FlagName.TOOLS_DROPPED: f"{_RENDER_TOOLS} A `RENDERER` overrides it: "
                "see `ollama show --modelfile`.",
                Outcome.TEXT_CALL: f"{_DERIVED_PARSER} A `PARSER` line overrides that.",
            },
        ),
    ),
    loses_slots=True,
    implied_tag=_LATEST,
    token_keys=("context",),
    cuts_prompts=True,
    seen_live=True,
    signatures=(
        Signature(
            "call_parser",
            Outcome.SERVER_PARSE_FAILURE,
            r"error parsing tool call|llama-server returned invalid tool call arguments",
            "its parser could not read the model's call",
            fix=_CHECK_PARSER,
        ),
        Signature(
            "built_in_parser",
            Outcome.SERVER_PARSE_FAILURE,
            r"incomplete GLM tool call|mismatched arg_key and arg_value counts|empty function name"
            r"|failed to parse [\w. ]{1,30} tool call(?! arguments)",
            "its parser could not read the model's call",
            fix=_CHECK_PARSER,
            needs="server_fault",
        ),
        Signature(
            "model_parser",
            Outcome.SERVER_PARSE_FAILURE,
            r"XML syntax error on line|failed to parse (?:XML|JSON): |expected element type <"
            r"|\btool ['\"][^'\"]{1,200}['\"] not found(?! in)|^(?:unexpected )?EOF$"
            r"|^invalid character '.{1,8}' (?:looking for|after|in) |^unexpected end of JSON input$",
            "its parser could not read the model's output",
            fix=_CHECK_PARSER,
            identifies=False,
            needs="server_fault",
        ),
        Signature(
            "no_tool_template",
            Outcome.GATED,
            r"(?:[\w.\-]/[\w.\-]{1,99}/\S{1,200}|:[\w.\-]{1,80}\"?) does not support tools",
            "the model's template has no tool support",
            Blame.STACK,
            "No flag lifts this gate. Use a tag that has the `tools` capability (see `ollama show`), or "
            "give the model a Modelfile `TEMPLATE` that uses `.Tools`.",
        ),
        Signature(
            "no_capability",
            Outcome.REJECTED,
            r"does not support (?:thinking|chat)",
            "the model lacks a capability that the request asks for, other than tools",
            Blame.HARNESS,
            "Remove that option from the request, or use a model that has the capability.",
        ),
        Signature(
            "unknown_model",
            Outcome.REJECTED,
            r"model ['\"][^'\"]{1,200}['\"] not found",
            "it has no model of that name",
            Blame.HARNESS,
            "Check the name against `ollama list`, or fetch the model with `ollama pull`.",
        ),
        Signature(
            "context",
            Outcome.REJECTED,
            r"prompt is longer than the context length|input length exceeds the context length",
            "the prompt does not fit the context",
            fix=_LARGER_CONTEXT,
        ),
        Signature(
            "emptied_context",
            Outcome.REJECTED,
            r"new sequence: no input provided",
            "nothing was left of the prompt, as happens when the messages do not fit the context",
            fix=_LARGER_CONTEXT,
        ),
        Signature(
            "dropped_markers",
            Outcome.SERVER_ERROR,
            DROPPED_MARKERS,
            "the model's markers are control tokens, which the endpoint that `raw` needs leaves out",
            Blame.STACK,
            "Use the channel `auto` or `text` with this model, and not `raw`.",
        ),
        Signature(
            "model_context",
            Outcome.REJECTED,
            r"input length \(\d+ tokens\) exceeds the model's maximum context length",
            "the prompt is longer than the model can take",
            fix="That is the model's own limit, so shorten the history, or use another model.",
        ),
        Signature(
            "full_context",
            Outcome.SERVER_ERROR,
            r"llama-server \w+ error.{0,80}Context size has been exceeded",
            "the context filled up during the reply",
            Blame.STACK,
            f"{_LARGER_CONTEXT} Or lower `OLLAMA_NUM_PARALLEL`.",
        ),
        Signature(
            "logprobs",
            Outcome.REJECTED,
            r"llama-server \w+ error.{0,80}logprobs is not supported with tools",
            "it gives no `logprobs` with tools for this model, streamed or not",
            Blame.STACK,
            "Send no `logprobs` with tools. `toolglass explain` shows the raw output without them.",
        ),
        Signature(
            "no_user_query",
            Outcome.REJECTED,
            r"no user query found in messages",
            "the template found no user message, which a full context can push out",
            fix=_LARGER_CONTEXT,
            identifies=False,
        ),
        Signature(
            "broken_history",
            Outcome.REJECTED,
            r"invalid tool call arguments",
            "an earlier call in the request has arguments that are not JSON",
            Blame.HARNESS,
            "Drop or repair the broken call in the history: every retry that holds it fails again.",
            identifies=False,
            needs="earlier_calls",
        ),
        Signature(
            "runner_stopped",
            Outcome.SERVER_ERROR,
            r"model runner has unexpectedly stopped|llama runner process has terminated"
            r"|model requires more system memory|an error was encountered while running the model"
            r"|llama-server (?:process has terminated|process no longer running|reported out-of-memory)"
            r"|mlx runner (?:failed|exited unexpectedly)",
            "its model runner stopped",
            Blame.STACK,
            "Read Ollama's server log. Too little memory is the usual cause.",
        ),
    ),
    fixes={
        FlagName.TOOLS_DROPPED: (
            "See in `ollama show --modelfile` what makes the prompt. A `RENDERER` comes first, and must be "
            "this model's. Otherwise write a `TEMPLATE` that renders `.Tools` on every turn, and start "
            "Ollama with `OLLAMA_GO_TEMPLATE=1`, or it may use the GGUF's own template instead."
        ),
        FlagName.OUTPUT_SWALLOWED: "Ollama discards a call that is broken, cut off or names an unknown tool.",
        FlagName.TOOL_CHOICE_IGNORED: (
            "Ollama ignores `tool_choice`. Offer only the tools that may be called."
        ),
        FlagName.PARALLEL_IGNORED: (
            "Ollama ignores `parallel_tool_calls`. Let the harness run only the first call."
        ),
        FlagName.N_IGNORED: "Ollama ignores `n`. Send separate requests.",
        FlagName.IRREGULAR_CALL: (
            "Upgrade Ollama: older releases left out the index, or gave every call index 0."
        ),
        FlagName.PROMPT_TRUNCATED: _LARGER_CONTEXT,
        Outcome.TEXT_CALL: (
            "Give the model a Modelfile with the `PARSER` of its family. Without one, calls are read as "
            "the template in use writes them, so check that it belongs to this model."
        ),
        "llama.cpp:output_parser": _CHECK_PARSER,
        "llama.cpp:template": "Reorder the messages as the template asks, "
        "or give the model another `TEMPLATE`.",
        "llama.cpp:schema": "Simplify the schemas (anchor each `pattern`, drop large `maxLength`), "
        "or offer fewer tools.",
        Outcome.SERVER_ERROR: (
            "Ollama drops errors that happen part-way through a reply. Its server log has them."
        ),
    },
)
