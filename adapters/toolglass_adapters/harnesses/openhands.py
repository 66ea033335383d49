"""OpenHands."""

from toolglass_adapters.harnesses.base import Harness

OPENHANDS = Harness(
    name="openhands",
    title="OpenHands",
    system_prompt=r"You are OpenHands agent",
    session_headers=("x-litellm-session-id",),
    error_forms=(r"\[An error occurred during execution", r"No replacement was performed"),
    error_endings=(r"\[Command finished with exit code [1-9]\d*\]",),
)
