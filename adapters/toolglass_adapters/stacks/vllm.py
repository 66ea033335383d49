"""vLLM, from its source and bug reports."""

import re

from toolglass_adapters.model.exchange import Headers
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.stacks.base import Signature, Stack, VersionEndpoint, choice_has
from toolglass_adapters.wire.jsonio import as_text

_FINGERPRINT = re.compile(r"vllm-([^-]{1,60})")


def _recognise(_headers: Headers, reply: Reply) -> str | None:
    if found := _FINGERPRINT.match(as_text(reply.envelope.get("system_fingerprint"))):
        return found[1]
    own_ids = any(call.id.startswith("chatcmpl-tool-") for call in reply.calls)
    return "" if own_ids or choice_has(reply, "stop_reason") else None


VLLM = Stack(
    name="vllm",
    title="vLLM",
    recognise=_recognise,
    parser_flags="--enable-auto-tool-choice --tool-call-parser {}",
    version_endpoints=(VersionEndpoint("/version", "version"),),
    signatures=(
        Signature(
            "harmony_parser",
            "server_parse_failure",
            r"unexpected tokens remaining in message header|while expecting start token|^Unknown role: ",
            "its Harmony parser could not read the model's output",
            fix="Upgrade vLLM: its gpt-oss parser is strict, and has been made more tolerant over time.",
            identifies=False,
        ),
        Signature(
            "no_parser",
            "gated",
            r"requires --enable-auto-tool-choice|requires --tool-call-parser",
            "it was started without a tool-call parser",
            "stack",
            "Start vLLM with `--enable-auto-tool-choice --tool-call-parser NAME`, naming the parser for "
            "this model's family.",
        ),
        Signature(
            "context",
            "rejected",
            r"maximum context length is \d+ tokens",
            "the prompt and `max_tokens` together do not fit the context",
            fix="Lower `max_tokens`, or start vLLM with a larger `--max-model-len`.",
            identifies=False,
        ),
        Signature(
            "engine_died",
            "server_error",
            r"EngineCore encountered an issue|EngineDeadError",
            "its engine stopped",
            "stack",
            "Read vLLM's log for the engine's stack trace.",
        ),
    ),
    fixes={
        "call_in_reasoning": "Check that `--reasoning-parser` fits this model, or start vLLM without it.",
        "length_masked": "vLLM can report `tool_calls` for a reply that was cut. Raise `max_tokens`.",
        "tools_dropped": "Start vLLM with `--chat-template FILE`, using a template with tool support.",
    },
)
