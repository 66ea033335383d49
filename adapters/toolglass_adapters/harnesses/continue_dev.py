"""Continue."""

from toolglass_adapters.harnesses.base import Harness, SideRequest

CONTINUE = Harness(
    name="continue",
    title="Continue",
    user_agent=r"Continue(?:-CLI)?/",
    system_prompt=r"<important_rules>\s+You are in (?:agent|chat|plan) mode"
    r"|You are an agent in the Continue CLI",
    side_requests=(
        SideRequest(
            "title", "last_message", r"^Given the following\.\.\. please reply with a title for the chat"
        ),
        SideRequest(
            "compaction",
            "last_message",
            r"^(?:Please provide|Create) a \w+ summary of (?:our|this) conversation",
        ),
    ),
    error_forms=(r"\S{1,80} failed with the message:", r"Error executing tool \S{1,80}: "),
    settings={
        "base_url": "the model's `apiBase` in `config.yaml`",
        "max_tokens": "the model's `defaultCompletionOptions.maxTokens` in `config.yaml`",
        "context": "the model's `defaultCompletionOptions.contextLength` in `config.yaml`",
        "timeout": "the model's `requestOptions.timeout` in `config.yaml`",
    },
    commands=("cn",),
)
