"""The pi coding agent."""

from toolglass_adapters.harnesses.base import Harness

PI = Harness(
    name="pi",
    title="pi",
    error_forms=(r"Validation failed for tool", r"Found \d+ occurrences of the text", r"No changes made to "),
    error_endings=(r"Command (?:exited with code [1-9]\d*|timed out after \d+ seconds|aborted)",),
)
