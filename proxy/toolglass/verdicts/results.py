"""Whether a tool's result reports an error. Only its ends are read: its middle is the tool's data."""

import re
from functools import cache

from toolglass_adapters import harnesses
from toolglass_adapters.model.turn import Message
from toolglass_adapters.wire.jsonio import as_object, load_object

_AS_PARTS = '[{"type":"text","text":"'  # an MCP result, written out
_END = 400  # characters
_PARSED_UP_TO = 20_000
_GENERAL = (
    # `errors.py` is a file's name, and "Error handling" a heading.
    r"(?i:\W{0,4}(?:(?:an?|tool|tool call|execution|validation) )?(?:\w*error|\w*exception|fatal|failure)"
    r"(?:\W{0,2}:|[\]>]| (?:occurred|while|when|in|[a-z]+ing (?:tool|file|command|function))\b|\W*$)"
    r"""(?! ?(?:null|false|none|0|""|\[\]|\(none\))))""",
    r"(?i:\W{0,4}(?:traceback \(most|failed(?![\w-]|\.\w|\W{0,2}: ?0)"
    r"|could not |unable to |permission denied))",
    r"(?i:(?:file|path|directory|command|(?:unknown )?tool)(?: \S{1,200})? (?:not found|does not exist))",
    r"(?i:unknown (?:tool|function)|invalid (?:tool|argument|parameter|input))",
    r"E[A-Z]{4,12}: |\[Errno \d+\]|ERROR |Error - |MCP error -?\d|\d+ validation errors? for ",
    r"Error (?!handling)[a-z]+ing [^\n]{0,200}:",
    r"(?i:(?:tool |the )?(?:command|execution|call|edit|request|operation) (?:failed|timed out)\b)",
    r"(?i:(?:the )?(?:old_?)?(?:string|str|text)(?: to replace)? (?:was )?not found)",
    r"[\w./-]{1,40}: [^\n]{0,200}: (?:command not found|No such file or directory|Permission denied)\s*\Z",
)
_EXIT_KEYS = ("returncode", "return_code", "exit_code", "exitCode")
_EXIT_FIRST = re.compile(rf"""\{{\s*["'](?:{"|".join(_EXIT_KEYS)})["']: ?-?[1-9]""")


@cache
def _patterns(_harness_count: int) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """For a result's start and its end. The count is the cache's key: plug-ins only ever add harnesses."""
    known = harnesses.BY_NAME.values()
    starts = [*_GENERAL, *(f"(?:{form})" for one in known for form in one.error_forms)]
    endings = [form for one in known for form in one.error_endings]
    return re.compile("|".join(starts)), re.compile(rf"(?:{'|'.join(endings)})\s*\Z")


def _object_reports_error(text: str) -> bool:
    if (found := load_object(text) if len(text) <= _PARSED_UP_TO else None) is None:
        return bool(_EXIT_FIRST.match(text))
    fields = as_object(found.get("metadata")) | found
    return (
        any(map(fields.get, ("error", "isError", "is_error")))
        or any(fields.get(key) is False for key in ("success", "ok"))
        or fields.get("status") in ("error", "failed")
        or any(isinstance(code := fields.get(key), int) and code != 0 for key in _EXIT_KEYS)
    )


def reports_error(result: Message) -> bool:
    """By the protocol's own mark, or else by the words that harnesses use."""
    if result.is_error is not None:
        return result.is_error
    text = result.text.removeprefix(_AS_PARTS)
    if text.startswith("{") and _object_reports_error(text):
        return True
    starts, endings = _patterns(len(harnesses.BY_NAME))
    return bool(starts.match(text, 0, _END) or endings.search(text, max(0, len(text) - _END)))
