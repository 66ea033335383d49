"""Cline."""

from toolglass_adapters.harnesses.base import Harness, SideRequest

CLINE = Harness(
    name="cline",
    title="Cline",
    user_agent=r"Cline/",
    system_prompt=r"You are Cline\b|Summarize the provided coding session",
    side_requests=(
        SideRequest(
            "compaction", "last_message", r'<explicit_instructions type="(?:summarize_task|condense)"'
        ),
        SideRequest("compaction", "system", r"^Summarize the provided coding session"),
    ),
    summary=r"This session is being continued from a previous conversation|Context summary:",
    error_forms=(r"(?:\[[^\n]{1,300}\] Result:\s*)?The tool execution failed",),
    settings={
        "base_url": "the provider's Base URL",
        "max_tokens": "Max Output Tokens under Model Configuration",
        "context": "Context Window Size under Model Configuration",
    },
    commands=("cline",),
)
