"""Cline."""

from toolglass_adapters.harnesses.base import Harness

CLINE = Harness(
    name="cline", title="Cline", error_forms=(r"(?:\[[^\n]{1,300}\] Result:\s*)?The tool execution failed",)
)
