"""OpenHands."""

from toolglass_adapters.harnesses.base import Harness

OPENHANDS = Harness(name="openhands", title="OpenHands", session_headers=("x-litellm-session-id",))
