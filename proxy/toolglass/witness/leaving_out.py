"""Tests whether parts of a request reach the prompt, by changing them and counting its tokens again."""

from collections.abc import Iterable, Sequence
from typing import Any

from toolglass.verdicts.prompt_parts import MessagePart, Part
from toolglass_adapters.wire.jsonio import JsonObject, as_object

_PADDING = " and so on, and so on"
_NO_TEXTS = ("type", "role", "model", "id", "call_id", "tool_use_id", "name")


def _text_of(part: Part) -> str:
    if isinstance(part, MessagePart):
        return part.text if part.kind in ("text", "beside_calls", "value") and part.number is None else ""
    return part.value if part.keyword in ("tool", "description") else ""


def can_be_tested(part: Part) -> bool:
    return bool(_text_of(part).strip()) or (not isinstance(part, MessagePart) and part.holder is not None)


def by_kind(parts: Iterable[Part]) -> list[list[Part]]:
    """A converter or a template loses all the parts of a kind, or none."""
    groups: dict[object, list[Part]] = {}
    for part in filter(can_be_tested, parts):
        if isinstance(part, MessagePart):
            kind: object = (
                part.kind,
                part.role,
                part.kind == "text" and part.place not in ("the text", "part 1"),
            )
        else:
            kind = part.keyword, part.is_in_namespace, min(part.path.count("properties"), 2)
        groups.setdefault(kind, []).append(part)
    return list(groups.values())


def changed(body: JsonObject, parts: Sequence[Part]) -> JsonObject:
    """The request without these keywords, and with these texts made longer.

    A text is not left out, since a message that was dropped for its size might then fit.
    """
    texts = {text for part in parts if (text := _text_of(part))}
    inner = {part.text for part in parts if isinstance(part, MessagePart) and part.kind == "value"}
    keys = {
        (id(one.holder), one.path[-1])
        for one in parts
        if not isinstance(one, MessagePart) and one.path and not _text_of(one)
    }

    def edited(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: edited(one, name) for name, one in value.items() if (id(value), name) not in keys}
        if isinstance(value, list):
            return [edited(one, key) for one in value]
        if not isinstance(value, str) or key in _NO_TEXTS:
            return value
        if key == "arguments":
            for text in inner:
                value = value.replace(f'{text}"', f'{text}{_PADDING}"')
            return value
        return value + _PADDING if value in texts else value

    return as_object(edited(body, ""))
