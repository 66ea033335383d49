"""Messages that many servers share. They are tried last, and identify no stack."""

from toolglass_adapters.model.codes import Blame, Outcome
from toolglass_adapters.stacks.base import Signature, Stack

_TOOL_USE = r"(?:tools?|tool[ _\-](?:use|calls?|calling)|function[ _\-]calling|functions)"

GENERIC = Stack(
    name="generic",
    title="the server",
    token_keys=("logprobs",),
    signatures=(
        Signature(
            "no_tools",
            Outcome.GATED,
            # The refusal must be of tools as such, not of strict ones, or of tools with some other option.
            rf"(?i)(?:(?:does not|doesn't|do not|found that) support {_TOOL_USE}"
            rf"|(?:^|[:.\"'`] ?){_TOOL_USE}['\"`]? (?:is|are) (?:currently )?not (?:supported|enabled))"
            r"(?=\s*(?:[.,;:\"'\[]|$)"
            r"| (?:in|for|by|on|with) (?:this|the|that) (?:\w+ )?(?:model|server|endpoint))",
            "it does not support tools with this model",
            Blame.STACK,
            "Use a model or provider that supports tools.",
            identifies=False,
        ),
        Signature(
            "broken_history",
            Outcome.REJECTED,
            r"Expecting (?:value|',' delimiter|':' delimiter|property name)"
            r"|Unterminated string|Extra data: line",
            "an earlier call in the request has arguments that are not JSON",
            Blame.HARNESS,
            "Drop or repair the broken call in the history: every retry that holds it fails again.",
            identifies=False,
            needs="broken_call",
        ),
        Signature(
            "unread_call",
            Outcome.SERVER_PARSE_FAILURE,
            r"^the finish reason is MALFORMED_FUNCTION_CALL",
            "it could not read the model's call",
            fix="Send the request again. If it keeps happening, simplify the tool's schema.",
            identifies=False,
        ),
        Signature(
            "only_functions",
            Outcome.REJECTED,
            r"(?i)'type' of tool must be 'function'|(?:unsupported|unknown) tool type"
            r"|only function tools are supported",
            "it takes only tools of type `function`, and the API allows others",
            Blame.STACK,
            "Turn off the harness's other tools, such as web search and namespaces, or upgrade the server.",
            identifies=False,
        ),
        Signature(
            "unknown_model",
            Outcome.REJECTED,
            r"\[model_not_found\]|[Tt]he model `[^`]{1,200}` does not exist",
            "it has no model of that name",
            Blame.HARNESS,
            "Check the name against the server's `/v1/models`.",
            identifies=False,
        ),
        Signature(
            "template",
            Outcome.REJECTED,
            r"(?i)roles must alternate|system role not supported|system message must be at the beginning",
            "the chat template does not accept this order of messages",
            fix="Reorder the messages as the template asks, or serve the model with another template.",
            identifies=False,
        ),
        Signature(
            "role",
            Outcome.REJECTED,
            r"(?i)unexpected (?:message )?role|cannot have 2 or more assistant messages",
            "the chat template does not accept one of the roles, or their order",
            fix="Have the harness send `system` for `developer`, and a turn of the model between a tool's "
            "result and a user's message. Or serve the model with another template.",
            identifies=False,
        ),
        Signature(
            "call_id",
            Outcome.REJECTED,
            r"Tool call id was .{1,200} but must be",
            "the chat template takes only call ids of nine letters and digits",
            Blame.HARNESS,
            "Have the harness send back the ids that the server gave, or make ones of that form.",
            identifies=False,
        ),
        Signature(
            "bad_message",
            Outcome.REJECTED,
            r"\b(?:messages|input|tools)(?:\.\d+[.:]|\[\d+\])(?![^:]{0,40}(?:type|cache_control)\b)"
            r"|ChatRequest\.(?:messages|tools)|invalid message content type|No tool output found",
            "a message or a tool is not in the form that the API wants",
            Blame.HARNESS,
            "Have the harness correct the field that the server's message names.",
            identifies=False,
            needs="request_fault",
        ),
        Signature(
            "context",
            Outcome.REJECTED,
            r"(?i)exceeds? the (?:\w+ )?context (?:length|size|window)|context[ _]length[ _]exceeded"
            r"|prompt is too long: \d|ContextWindowExceededError",
            "the prompt does not fit the context",
            fix="Shorten the history, or raise the server's context size.",
            identifies=False,
        ),
    ),
)
