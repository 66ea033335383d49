"""mini-swe-agent."""

from toolglass_adapters.harnesses.base import Harness

MINI_SWE_AGENT = Harness(
    name="mini-swe-agent", title="mini-swe-agent", error_forms=(r"<returncode>-?[1-9]", r"Tool call error:")
)
