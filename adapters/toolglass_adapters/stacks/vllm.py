"""vLLM."""

import re

from toolglass_adapters.model.codes import FlagName
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.protocols import CHAT
from toolglass_adapters.stacks.base import Parser, Stack, VersionEndpoint, choice_has, owns_its_models
from toolglass_adapters.stacks.generating import generate_by_openai
from toolglass_adapters.stacks.revealing import (
    ModelInfo,
    Piece,
    Prompt,
    Question,
    Tap,
    context_by_openai,
    listed_model,
    render_by_tokens,
    token_ids,
    values_of,
)
from toolglass_adapters.stacks.vllm_errors import SIGNATURES
from toolglass_adapters.wire.headers import Headers
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text

_FINGERPRINT = re.compile(r"vllm-([^-]{1,60})")


def _recognise(_headers: Headers, reply: Reply) -> str | None:
    if found := _FINGERPRINT.match(as_text(reply.envelope.get("system_fingerprint"))):
        return found[1]
    own_ids = any(call.id.startswith("chatcmpl-tool-") for call in reply.calls)
    return "" if own_ids or choice_has(reply, "stop_reason") else None


def _detokenize(model: str, ids: list[int]) -> Question[str]:
    return Question(
        "/detokenize", {"model": model, "tokens": ids}, lambda answer: as_text(answer.get("prompt")) or None
    )


def _emptied(holder: JsonObject, key: str) -> object:
    """Takes a value out. Without the addition, its key is there too, and is null."""
    if (value := holder.get(key)) is not None:
        holder[key] = None
    return value


def _take_ids(event: JsonObject) -> list[Piece]:
    _emptied(event, "prompt_token_ids")
    found = [_emptied(choice, "token_ids") for choice in as_objects(event.get("choices"))]
    return [*token_ids(found[0])] if found else []


def _prompt_in(event: JsonObject) -> Prompt | None:
    """For gpt-oss the reply has parsed messages instead, with no tokens."""
    given = as_objects((as_object(event.get("response")) or event).get("input_messages"))
    text = as_text(given[0].get("message")) if len(given) == 1 else ""
    return Prompt(text, len(token_ids(given[0].get("tokens"))) or None) if text else None


def _take_messages(event: JsonObject) -> list[Piece]:
    response = as_object(event.get("response")) or event
    _emptied(response, "input_messages")
    said = as_objects(_emptied(response, "output_messages"))
    return [one for message in said for one in token_ids(message.get("tokens"))]


_PARSERS = {
    "hermes": Parser("hermes"),
    "llama3_json": Parser("llama3_json"),
    "mistral": Parser("mistral"),
    "granite": Parser("granite"),
    "granite_31": Parser("granite"),
    "granite_20b": Parser("granite-20b-fc"),
    "phi4_mini": Parser("phi4_mini_json"),
    "command_r": Parser(
        "cohere_command3",
        "Run `pip install cohere-melody` first. Newer models need `cohere_command4`, "
        "and the original Command R has no parser.",
    ),
    "internlm": Parser("internlm"),
    "apertus": Parser("apertus"),
    "longcat": Parser("longcat"),
    "gigachat3": Parser("gigachat3"),
    "inkling": Parser("inkling"),
    "ergo": Parser("ergo"),
    "qwen3_xml": Parser("qwen3_coder"),
    "seed_oss": Parser("seed_oss"),
    "zyphra": Parser("zaya"),
    "deepseek_dsml": Parser("deepseek_v32"),
    "deepseek_v4": Parser("deepseek_v4"),
    "deepseek_v41": Parser("deepseek_v41"),
    "kimi_k3": Parser("kimi_k3"),
    "minimax": Parser("minimax_m2"),
    "minimax_m3": Parser("minimax_m3"),
    "dots": Parser("dots"),
    "muse": Parser("muse", "Muse Glimmer needs `muse_glimmer`."),
    "step3": Parser("step3"),
    "minicpm5": Parser("minicpm5"),
    "beam": Parser("beam"),
    "glm": Parser("glm47", "For GLM-4.5 and 4.6, use `glm45`."),
    "hunyuan_v3": Parser("hy_v3"),
    "hunyuan_v4": Parser("hy_v4"),
    "k2_horizon": Parser("k2_horizon"),
    "mistral_v11": Parser("mistral"),
    "deepseek_v3": Parser("deepseek_v3"),
    "deepseek_v31": Parser("deepseek_v31"),
    "kimi_k2": Parser("kimi_k2"),
    "harmony": Parser("openai"),
    "plamo3": Parser("plamo3"),
    "pythonic": Parser("pythonic"),
    "llama4_pythonic": Parser("llama4_pythonic"),
    "lfm2": Parser("lfm2"),
    "olmo3": Parser("olmo3"),
    "functiongemma": Parser("functiongemma"),
    "gemma4": Parser("gemma4"),
    "hunyuan_a13b": Parser("hunyuan_a13b"),
    "xlam": Parser("xlam"),
}

VLLM = Stack(
    name="vllm",
    title="vLLM",
    recognise=_recognise,
    parser_flags="--enable-auto-tool-choice --tool-call-parser {}",
    token_keys=("prompt_logprobs", "token_ids", "prompt_token_ids", "input_messages", "output_messages"),
    parsers=_PARSERS,
    render=lambda _path, body: render_by_tokens(body, _detokenize),
    generate=generate_by_openai,
    needs_token_limit=True,
    takes_any_parser=True,
    reasoning_key="reasoning",
    context_size=context_by_openai,
    model_version=lambda model: listed_model(model, lambda found: values_of(found, "root", "max_model_len")),
    detokenize=_detokenize,
    taps={
        "chat": Tap({"return_token_ids": True}, _take_ids),
        "responses": Tap({"enable_response_messages": True}, _take_messages, prompt_in=_prompt_in),
    },
    model_info=lambda model: listed_model(model, lambda _found: ModelInfo(stores_responses=None)),
    count_paths={"messages": "/v1/messages/count_tokens"},
    seeds={"responses": CHAT.with_seed},
    seen_live=True,
    version_endpoints=(VersionEndpoint("/version", "version"),),
    second_sign=owns_its_models("vllm"),
    signatures=SIGNATURES,
    fixes={
        FlagName.CALL_IN_REASONING: (
            "Check that `--reasoning-parser` fits this model, or start vLLM without it."
        ),
        FlagName.LENGTH_MASKED: "vLLM can report `tool_calls` for a reply that was cut. Raise `max_tokens`.",
        FlagName.TOOLS_DROPPED: "Start vLLM with `--chat-template FILE`, using a template with tool support.",
    },
)
