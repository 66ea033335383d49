"""Codex CLI."""

from toolglass_adapters.harnesses.base import Harness

CODEX = Harness(
    name="codex", title="Codex CLI", session_headers=("session-id", "thread-id", "session_id", "thread_id")
)
