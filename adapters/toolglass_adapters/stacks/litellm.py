"""LiteLLM's proxy, a gateway in front of another server."""

from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.stacks.base import Signature, Stack
from toolglass_adapters.wire.headers import Headers, header

_DECLARE_TOOLS = (
    "In LiteLLM's config, give the model `allowed_openai_params: [tools, tool_choice]` under "
    "`litellm_params`, and for Ollama the prefix `ollama_chat/`."
)


def _recognise(headers: Headers, _reply: Reply) -> str | None:
    is_litellm = any(name.startswith("x-litellm-") for name, _ in headers)
    return (header(headers, "x-litellm-version") or "") if is_litellm else None


LITELLM = Stack(
    name="litellm",
    title="LiteLLM",
    recognise=_recognise,
    counts_whole_prompt=False,
    formats_allow_calls=True,
    way_to_see="put Toolglass behind LiteLLM, as the model's `api_base`, and start it with `--witness`",
    seen_live=True,
    signatures=(
        Signature(
            "unreachable",
            Outcome.SERVER_ERROR,
            r"litellm\.\w+Error: .{0,80}(?:Connection error|Cannot connect to host|Connection refused)",
            "the gateway could not reach the model's server",
            Blame.STACK,
            "Check that the server is running at the model's `api_base` in LiteLLM's config.",
        ),
        Signature(
            "cooling_down",
            Outcome.REJECTED,
            r"No deployments available for selected model",
            "the gateway has paused all of the model's servers after their failures",
            Blame.STACK,
            "Fix the failures that came before this one, and wait for LiteLLM's `cooldown_time`.",
        ),
        Signature(
            "unknown_key",
            Outcome.REJECTED,
            r"^No connected db\.|Invalid proxy server token passed",
            "the key is not one of the gateway's",
            Blame.HARNESS,
            "Give the harness LiteLLM's `master_key`, or a key that LiteLLM made.",
        ),
        Signature(
            "tools_unsupported",
            Outcome.GATED,
            r"does not support parameters: \[[^\]]{0,200}'(?:tools|tool_choice)'",
            "the gateway does not know that this model takes tools",
            Blame.STACK,
            f"{_DECLARE_TOOLS} Do not set `drop_params`, which would leave the tools out.",
        ),
        Signature(
            "unknown_model",
            Outcome.REJECTED,
            r"Invalid model name passed in model=",
            "the gateway has no model of that name",
            Blame.HARNESS,
            "Use one of the `model_name`s in LiteLLM's config.",
        ),
    ),
    fixes={
        FlagName.TOOLS_DROPPED: (
            f"With `drop_params`, LiteLLM leaves out the tools of a model that it does not know. "
            f"{_DECLARE_TOOLS} If that is not it, point Toolglass at the server behind LiteLLM."
        ),
        Outcome.TEXT_CALL: (
            "Serve the model behind LiteLLM with the tool-call parser for this format. Point Toolglass "
            "at that server to get the exact setting."
        ),
    },
)
