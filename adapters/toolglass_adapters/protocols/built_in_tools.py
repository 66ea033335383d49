"""The APIs' own tools that a harness runs. A request only names them, so a local model needs their forms."""

from toolglass_adapters.wire.jsonio import JsonObject

_TEXT, _NUMBER = {"type": "string"}, {"type": "integer"}
_TEXTS, _NUMBERS = {"type": "array", "items": _TEXT}, {"type": "array", "items": _NUMBER}


def _one_of(names: str) -> JsonObject:
    return {"type": "string", "enum": names.split()}


def _form(description: str, required: str, /, **properties: JsonObject) -> tuple[str, JsonObject]:
    return description, {"type": "object", "properties": properties, "required": required.split()}


_COMPUTER = _form(
    "Use the computer's mouse, keyboard and screen.",
    "type",
    type=_one_of("screenshot click double_click move scroll type keypress wait"),
    button=_one_of("left right wheel"),
    x=_NUMBER,
    y=_NUMBER,
    scroll_x=_NUMBER,
    scroll_y=_NUMBER,
    text=_TEXT,
    keys=_TEXTS,
)
_EDITS: JsonObject = {"old_str": _TEXT, "new_str": _TEXT, "insert_line": _NUMBER, "insert_text": _TEXT}
_FILE: JsonObject = {"path": _TEXT, "file_text": _TEXT, "view_range": _NUMBERS, **_EDITS}

OF_RESPONSES = {
    "local_shell": _form(
        "Run a program. `command` is its name and its arguments.",
        "type command",
        type=_one_of("exec"),
        command=_TEXTS,
        working_directory=_TEXT,
        timeout_ms=_NUMBER,
    ),
    "shell": _form("Run shell commands.", "commands", commands=_TEXTS, timeout_ms=_NUMBER),
    "apply_patch": _form(
        "Change one file. In `diff`, `@@` starts a hunk, and lines start with `+`, `-` or a space.",
        "type path",
        type=_one_of("create_file update_file delete_file"),
        path=_TEXT,
        diff=_TEXT,
    ),
    "computer": _COMPUTER,
    "computer_use_preview": _COMPUTER,
}
"""By type: a description, and the schema of the call's `action` or `operation`."""

OF_MESSAGES = {
    "bash_": _form("Run a command in a bash session.", "", command=_TEXT, restart={"type": "boolean"}),
    "text_editor_": _form(
        "View, create or edit a file.",
        "command path",
        command=_one_of("view create str_replace insert"),
        **_FILE,
    ),
    "memory_": _form(
        "Keep notes as files under /memories.",
        "command",
        command=_one_of("view create str_replace insert delete rename"),
        old_path=_TEXT,
        new_path=_TEXT,
        **_FILE,
    ),
    "computer_": _form(
        "Use the computer's mouse, keyboard and screen.",
        "action",
        action=_one_of("screenshot left_click right_click double_click mouse_move scroll type key wait"),
        coordinate=_NUMBERS,
        text=_TEXT,
        scroll_direction=_one_of("up down left right"),
        scroll_amount=_NUMBER,
    ),
}
"""By the start of the type, which ends in a date."""
