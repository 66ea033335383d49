"""opencode."""

from toolglass_adapters.harnesses.base import Harness

OPENCODE = Harness(
    name="opencode",
    title="opencode",
    session_headers=("x-session-id", "x-session-affinity"),
    error_forms=(
        r"The \S{1,80} tool was called with invalid arguments",
        r"The arguments provided to the tool are invalid",
        r"Found multiple matches for oldString",
        r"You must read (?:the )?file",
        r"No changes to apply",
        r"Tool execution aborted",
    ),
)
