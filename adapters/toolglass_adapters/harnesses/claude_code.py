"""Claude Code."""

from toolglass_adapters.harnesses.base import Harness

CLAUDE_CODE = Harness(
    name="claude-code",
    title="Claude Code",
    session_headers=("x-claude-code-session-id", "x-claude-code-agent-id"),
    error_forms=(r"<tool_use_error>", r"Exit code [1-9]", r"InputValidationError"),
)
