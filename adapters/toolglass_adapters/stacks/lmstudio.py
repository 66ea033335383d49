"""LM Studio, which is known from its docs and from bug reports."""

from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.stacks.base import Signature, Stack
from toolglass_adapters.wire.headers import Headers, header

_LARGER_CONTEXT = "Load the model with a larger context length, as in `lms load MODEL --context-length N`."
_TEMPLATE = "Use the model's build from `lmstudio-community`, or change its Prompt Template under My Models."


def _recognise(headers: Headers, reply: Reply) -> str | None:
    """Its fingerprint is the model's name. Only whole replies have `stats`."""
    name = reply.envelope.get("system_fingerprint")
    is_own = "stats" in reply.envelope or header(headers, "x-powered-by") == "Express"
    return "" if name and name == reply.envelope.get("model") and is_own else None


LM_STUDIO = Stack(
    name="lmstudio",
    title="LM Studio",
    recognise=_recognise,
    way_to_see="run `lms log stream --source model --filter input,output`, which prints the prompt and the "
    "model's own text, and send the request again",
    fixes={
        FlagName.PROMPT_TRUNCATED: _LARGER_CONTEXT,
        FlagName.TOOLS_DROPPED: _TEMPLATE,
        Outcome.TEXT_CALL: f"LM Studio leaves a call that it cannot read as text. Upgrade it. {_TEMPLATE}",
        "llama.cpp:schema": "Simplify the schemas (anchor each `pattern`, drop large `maxLength`), "
        "or offer fewer tools.",
    },
    signatures=(
        Signature(
            "template",
            Outcome.REJECTED,
            r"Error rendering prompt with jinja template|Failed to parse Jinja template",
            "it could not render the model's chat template for these messages",
            fix=_TEMPLATE,
        ),
        Signature(
            "unknown_model",
            Outcome.REJECTED,
            r"Invalid model identifier \"|No models loaded\. Please load"
            r"|Model \"[^\"]{1,200}\" not found\. Please specify",
            "it has no such model, or has none loaded",
            Blame.HARNESS,
            "Check the name against `lms ls`, and load the model with `lms load`.",
        ),
        Signature(
            "named_choice",
            Outcome.REJECTED,
            r"Invalid tool_choice type: 'object'",
            "it takes no named `tool_choice`",
            Blame.STACK,
            'Send `tool_choice: "required"`, and offer only that tool.',
        ),
        Signature(
            "context",
            Outcome.REJECTED,
            r"Trying to keep the first \d+ tokens when context|tokens to keep from the initial prompt",
            "the prompt does not fit the context",
            Blame.STACK,
            _LARGER_CONTEXT,
        ),
        Signature(
            "wrong_path",
            Outcome.SERVER_ERROR,
            r"Unexpected endpoint or method",
            "it does not serve that path",
            Blame.HARNESS,
            "Check that the `base_url` ends in `/v1`.",
        ),
    ),
)
