"""SGLang."""

from toolglass_adapters.model.codes import FlagName, Outcome
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.stacks.base import (
    Parser,
    Stack,
    VersionEndpoint,
    VersionRange,
    choice_has,
    owns_its_models,
)
from toolglass_adapters.stacks.generating import generate_by_openai
from toolglass_adapters.stacks.revealing import (
    ModelInfo,
    Piece,
    Question,
    Tap,
    context_by_openai,
    render_by_tokens,
    token_ids,
    values_of,
)
from toolglass_adapters.stacks.sglang_errors import SIGNATURES
from toolglass_adapters.wire.headers import Headers, header
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_text

_OUTPUT_IDS = "x-sglext-return-output-ids"
_UNKNOWN_TOOLS = (
    "SGLang drops calls that name an unknown tool or do not parse. Set `SGLANG_FORWARD_UNKNOWN_TOOLS=true`, "
    "and check that `--tool-call-parser` fits the model."
)


def _recognise(_headers: Headers, reply: Reply) -> str | None:
    return "" if choice_has(reply, "matched_stop") else None


def _detokenize(model: str, ids: list[int]) -> Question[str]:
    asked = {"model": model, "tokens": ids, "skip_special_tokens": False}
    return Question("/detokenize", asked, lambda answer: as_text(answer.get("text")) or None)


def _take_ids(event: JsonObject) -> list[Piece]:
    extension = as_object(event.get("sglext"))
    found = extension.pop("output_ids", None)
    if found is not None and not any(extension.values()):
        del event["sglext"]
    return [*token_ids(found[0])] if isinstance(found, list) and found else []


def _wants_ids(body: JsonObject, headers: Headers) -> bool:
    return bool(body.get("return_output_ids_in_sglext") or header(headers, _OUTPUT_IDS))


def _parser_named(info: JsonObject) -> str | None:
    """An empty name means that it was started with none."""
    return as_text(info["tool_call_parser"]) if "tool_call_parser" in info else None


_PARSERS = {
    "hermes": Parser("qwen", "Calls with no line break after the tag need `hermes`."),
    "llama3_json": Parser("llama3"),
    "mistral": Parser("mistral"),
    "granite_31": Parser("hermes"),
    "command_r": Parser("cohere_command4", "The original Command R has no parser."),
    "internlm": Parser("interns1"),
    "apertus": Parser("apertus2509"),
    "lfm2_json": Parser("lfm2"),
    "gigachat3": Parser("gigachat3"),
    "inkling": Parser("inkling"),
    "ergo": Parser("ergo"),
    "qwen3_xml": Parser("qwen3_coder"),
    "zyphra": Parser("zyphra_xml"),
    "deepseek_dsml": Parser("deepseekv32"),
    "deepseek_v4": Parser("deepseekv4"),
    "deepseek_v41": Parser("deepseekv41"),
    "gigachat_gcml": Parser("gigachat35", "For GigaChat 4, use `gigachat4`."),
    "kimi_k3": Parser("kimi_k3"),
    "minimax": Parser("minimax-m2"),
    "minimax_m3": Parser("minimax-m3"),
    "dots": Parser("dots"),
    "ernie55": Parser("ernie55"),
    "muse": Parser("muse"),
    "step3": Parser("step3"),
    "minicpm5": Parser("minicpm5"),
    "beam": Parser("beam"),
    "glm": Parser("glm47", "For GLM-4.5 and 4.6, use `glm`."),
    "iquest": Parser("iquest_q1"),
    "xing4": Parser("xing4_0"),
    "hunyuan_v3": Parser("hunyuan"),
    "hunyuan_v4": Parser("hunyuan"),
    "k2_horizon": Parser("k2_horizon"),
    "mistral_v11": Parser("mistral"),
    "deepseek_v3": Parser("deepseekv3"),
    "deepseek_v31": Parser("deepseekv31"),
    "kimi_k2": Parser("kimi_k2"),
    "harmony": Parser("gpt-oss"),
    "pythonic": Parser("pythonic"),
    "llama4_pythonic": Parser("pythonic"),
    "lfm2": Parser("lfm2"),
    "gemma4": Parser("gemma4"),
}

SGLANG = Stack(
    name="sglang",
    title="SGLang",
    recognise=_recognise,
    parser_flags="--tool-call-parser {}",
    parsers=_PARSERS,
    # These names stop a later release from starting.
    versions=(
        VersionRange(
            before="1.0",
            parsers={"hermes": Parser("qwen25"), "glm": Parser("glm45", "GLM-4.7 needs `glm47`.")},
        ),
    ),
    render=lambda _path, body: render_by_tokens(body, _detokenize),
    generate=generate_by_openai,
    needs_token_limit=True,
    takes_any_parser=True,
    context_size=context_by_openai,
    model_version=lambda _model: Question(
        "/model_info", None, lambda info: values_of(info, "model_path", "weight_version", "tool_call_parser")
    ),
    detokenize=_detokenize,
    parser_in_use=Question("/model_info", None, _parser_named),
    taps={"chat": Tap({}, _take_ids, _wants_ids, headers={_OUTPUT_IDS: "1"})},
    model_info=lambda _model: Question(
        "/server_info", None, lambda info: ModelInfo(stores_responses=info.get("enable_response_store", True))
    ),
    count_paths={"messages": "/v1/messages/count_tokens"},
    token_keys=("input_ids", "output_ids", "response_token_ids"),
    seen_live=True,
    version_endpoints=(
        VersionEndpoint("/server_info", "version"),
        VersionEndpoint("/get_server_info", "version"),
    ),
    second_sign=owns_its_models("sglang"),
    signatures=SIGNATURES,
    fixes={
        FlagName.CALL_IN_REASONING: (
            "Check that `--reasoning-parser` fits this model, or start SGLang without it."
        ),
        FlagName.PROMPT_TRUNCATED: "Start SGLang without `--allow-auto-truncate`, and with "
        "a larger `--context-length`.",
        FlagName.TOOLS_DROPPED: (
            "Start SGLang with `--chat-template FILE`, using a template with tool support."
        ),
        Outcome.SERVER_PARSE_FAILURE: _UNKNOWN_TOOLS,
        FlagName.OUTPUT_SWALLOWED: _UNKNOWN_TOOLS,
    },
)
