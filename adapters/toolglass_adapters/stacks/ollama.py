"""Ollama."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from toolglass_adapters.model.codes import FlagName, Outcome
from toolglass_adapters.model.turn import Reply, Request
from toolglass_adapters.protocols import CHAT, protocol_for
from toolglass_adapters.stacks.base import Parser, Sign, Stack, VersionEndpoint, VersionRange
from toolglass_adapters.stacks.ollama_chat import CHAT_DEFAULTS, OWN_CHAT
from toolglass_adapters.stacks.ollama_completions import (
    START_TOKENS,
    WITH_ALL_TOKENS,
    generate,
)
from toolglass_adapters.stacks.ollama_errors import CHECK_PARSER, LARGER_CONTEXT, SIGNATURES
from toolglass_adapters.stacks.revealing import (
    SAMPLING_KEYS,
    ModelFiles,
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


def _recognise(_headers: Headers, reply: Reply) -> str | None:
    error = as_object(reply.envelope.get("error"))
    own_error = (
        error.get("type") == "api_error" and [error.get(key, 0) for key in ("param", "code")] == [None] * 2
    )
    own_error |= bool(_PASSED_ON.match(reply.error or "")) and error.get("code") in (None, "api_error")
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


def _sampling(shown: JsonObject) -> dict[str, float]:
    """Those of the Modelfile, over which Chat Completions puts its own."""
    given = re.findall(r"(?m)^(\w+) +(-?\d{1,9}(?:\.\d+)?)$", as_text(shown.get("parameters")))
    return {name: float(value) for name, value in given if name in SAMPLING_KEYS} | CHAT_DEFAULTS


def _model_files(model: str) -> Question[ModelFiles]:
    def files(digest: str | None, shown: JsonObject) -> ModelFiles:
        return ModelFiles(
            digest,
            as_text(shown.get("template")),
            bool(shown.get("system") or shown.get("messages")),
            as_text(as_object(shown.get("details")).get("quantization_level")) or None,
            _sampling(shown) if shown else None,
        )

    def read(answer: JsonObject) -> Question[ModelFiles]:
        digest = as_text(_listed(answer, model).get("digest")) or None
        return Question("/api/show", {"model": model}, lambda shown: files(digest, shown))

    return Question("/api/tags", None, read)


def _has_own_seed(model: str) -> Question[bool]:
    return Question(
        "/api/show",
        {"model": model},
        lambda shown: bool(re.search(r"(?m)^seed\s", as_text(shown.get("parameters")))),
    )


def _model_info(model: str, start_tokens: Sequence[str] = ()) -> Question[ModelInfo]:
    def read(shown: JsonObject) -> ModelInfo | None:
        sizes, able = as_object(shown.get("model_info")), shown.get("capabilities")
        adds_one = sizes.get("tokenizer.ggml.add_bos_token") or sizes.get("tokenizer.ggml.pre") == "lfm2"
        found = ModelInfo(
            as_count(sizes.get(f"{sizes.get('general.architecture')}.context_length")),
            can_think=isinstance(able, list) and "thinking" in able,
            is_remote=bool(shown.get("remote_host")),
            start_tokens=start_tokens if adds_one else (),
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
    model_files=_model_files,
    counts_cached_tokens=False,
    own_chat=OWN_CHAT,
    taps={
        "chat": _tap(take_logprobs),
        "ollama": _tap(lambda event: logprob_pieces(event.pop("logprobs", None))),
    },
    # A `PARSER` alone turns the GGUF's own template off, and leaves the prompt with no tools.
    parser_flags="`RENDERER {0}` and `PARSER {0}`",
    parser_step=(
        "write a Modelfile with `FROM` and the model's name, {}, each on a line of its own. Then run "
        "`ollama create NEW_NAME` in that folder, and use the new name"
    ),
    parsers={
        "qwen3_xml": Parser("qwen3-coder", "For Qwen3.5, write `qwen3.5` in both."),
        "glm": Parser("glm-4.7"),
    },
    runs="llama.cpp",
    versions=(
        VersionRange(before="0.32.7", changes={"skips_namespaces_on": ("responses",)}),
        VersionRange(
            since=_RUNS_LLAMA_SERVER,
            changes={"cuts_to_half": True, "model_info": partial(_model_info, start_tokens=START_TOKENS)},
        ),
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
    signatures=SIGNATURES,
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
        FlagName.PROMPT_TRUNCATED: LARGER_CONTEXT,
        Outcome.TEXT_CALL: (
            "Give the model a Modelfile with the `RENDERER` and the `PARSER` of its family. Without them, "
            "calls are read as the template in use writes them, so check that it belongs to this model."
        ),
        "llama.cpp:output_parser": CHECK_PARSER,
        "llama.cpp:template": "Reorder the messages as the template asks, "
        "or give the model another `TEMPLATE`.",
        "llama.cpp:schema": "Simplify the schemas (anchor each `pattern`, drop large `maxLength`), "
        "or offer fewer tools.",
        "llama.cpp:arguments_parser": CHECK_PARSER,
        "llama.cpp:old_build": "Upgrade Ollama.",
        "llama.cpp:bad_json": "Correct the field that the message names.",
        FlagName.TOOLS_SKIPPED: "Upgrade Ollama to 0.32.7 or later, or offer the tools in no namespace.",
        Outcome.SERVER_ERROR: (
            "Ollama drops errors that happen part-way through a reply. Its server log has them."
        ),
    },
)
