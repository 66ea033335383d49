"""Files that people try to import and that cannot be, each with what to do in its place."""

import re

from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text

RECORD_IT = "To record the agent's traffic, run it again with `toolglass wrap`"
_LANGFUSE = (
    "a Langfuse export, which does not hold requests as they were sent. Send the same traces to an "
    "OpenTelemetry collector and import its JSON, or record the traffic with `toolglass serve`"
)
_CASSETTE = (
    "a VCR cassette. Record the test again with its base URL at `toolglass serve`, or save its traffic "
    "as a HAR file"
)
_SESSION = (
    "a session file of {}, which has neither the requests nor the replies as they were sent. " + RECORD_IT
)
_YAML_CASSETTE = re.compile(r"^(?:http_)?interactions:", re.MULTILINE)
_LANGFUSE_COLUMNS = re.compile(r'(?=.*\b(?:traceId|sessionId|projectId)\b)[\w" ]+(?:[,;][\w" .]+)+\s*$')


def _agent_of(record: JsonObject) -> str | None:
    kind = record.get("type")
    if "projectHash" in record and "sessionId" in record:
        return "Gemini CLI or Qwen Code"
    if ("parentUuid" in record and "sessionId" in record) or "leafUuid" in record:
        return "Claude Code or Qwen Code"
    if kind in ("session_meta", "response_item") and "payload" in record:
        return "Codex"
    if kind == "session" and "cwd" in record:
        return "pi"
    return "OpenCode" if as_text(as_object(record.get("info")).get("id")).startswith("ses_") else None


def _is_langfuse(record: JsonObject) -> bool:
    is_observation = "traceId" in record and record.get("type") in ("GENERATION", "SPAN", "EVENT", "AGENT")
    return is_observation or "htmlPath" in record or {"projectId", "input", "output"} <= record.keys()


def what_record_is(record: JsonObject) -> str | None:
    if agent := _agent_of(record):
        return _SESSION.format(agent)
    if "http_interactions" in record or any(
        "request" in one for one in as_objects(record.get("interactions"))
    ):
        return _CASSETTE
    inner = as_objects(record.get("data") or record.get("observations"))[:1]
    return _LANGFUSE if any(map(_is_langfuse, [record, *inner])) else None


def what_text_is(head: str) -> str | None:
    """For a file that is not JSON, from its first lines."""
    if _YAML_CASSETTE.search(head):
        return _CASSETTE
    return _LANGFUSE if _LANGFUSE_COLUMNS.match(head.partition("\n")[0].strip()) else None
