"""The server of Apple's mlx-lm. It answers every failure to generate with 404."""

import re

from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.stacks.base import Parser, Signature, Stack
from toolglass_adapters.wire.headers import Headers
from toolglass_adapters.wire.jsonio import as_text

_FINGERPRINT = re.compile(r"(\d+\.\d+\.\d+)-\d+\.\d+\.[\w.+]+-(?:macOS|Linux)-")
_PARSERS = {
    "hermes": "json_tools",
    "qwen3_xml": "qwen3_coder",
    "glm": "glm47",
    "mistral_v11": "mistral",
    "kimi_k2": "kimi_k2",
    "kimi_k3": "kimi_k3",
    "longcat": "longcat",
    "minimax": "minimax_m2",
    "minicpm5": "minicpm5",
    "gemma4": "gemma4",
    "functiongemma": "function_gemma",
    "lfm2": "pythonic",
}


def _recognise(_headers: Headers, reply: Reply) -> str | None:
    found = _FINGERPRINT.match(as_text(reply.envelope.get("system_fingerprint")))
    return found[1] if found else None


MLX_LM = Stack(
    name="mlx-lm",
    title="mlx-lm",
    recognise=_recognise,
    parser_flags='"tool_parser_type": "{}"',
    parser_step="add `{}` to the model's `tokenizer_config.json`",
    parsers={dialect: Parser(name) for dialect, name in _PARSERS.items()},
    way_to_see="start mlx-lm with `--log-level DEBUG`, which logs the model's own text, and send the "
    "request again",
    seen_live=True,
    signatures=(
        Signature(
            "only_text",
            Outcome.REJECTED,
            r"^Only 'text' content type is supported",
            "it takes only text with this model",
            Blame.HARNESS,
            "Send no images to this model.",
        ),
        Signature(
            "unknown_model",
            Outcome.REJECTED,
            r"^Cannot find an appropriate cached snapshot folder|Repository Not Found for url",
            "it takes the model's name for a folder or a Hugging Face repository, and found neither",
            Blame.HARNESS,
            "Use the name that it was started with, or `default_model`.",
            identifies=False,
        ),
    ),
    fixes={
        FlagName.TOOLS_DROPPED: "Start mlx-lm with a `--chat-template` that has tool support.",
        FlagName.OUTPUT_SWALLOWED: "mlx-lm discards a call that it cannot read, and says why in its log.",
        FlagName.TOOL_CHOICE_IGNORED: "mlx-lm ignores `tool_choice`. Offer only the tools that are allowed.",
        Outcome.TRUNCATED: "Send `max_tokens`, or start mlx-lm with a larger `--max-tokens`.",
    },
)
