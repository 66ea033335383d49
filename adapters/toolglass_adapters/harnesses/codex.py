"""Codex CLI."""

from toolglass_adapters.harnesses.base import Harness

CODEX = Harness(
    name="codex",
    title="Codex CLI",
    session_headers=("session-id", "thread-id", "session_id", "thread_id"),
    error_forms=(
        r"(?:Chunk ID: \w+\n)?Wall time: [^\n]{1,40}\nProcess exited with code -?[1-9]",
        r"Exit code: -?[1-9]",
        r"unsupported (?:custom tool )?call:",
        r"(?:apply_patch verification|exec_command|write_stdin) failed",
        r"execution error:",
    ),
)
