"""opencode."""

from toolglass_adapters.harnesses.base import Harness

OPENCODE = Harness(name="opencode", title="opencode", session_headers=("x-session-id", "x-session-affinity"))
