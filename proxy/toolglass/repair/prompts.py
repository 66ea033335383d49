"""Which repairs a prompt needs, and how large a context."""

from collections.abc import Iterator
from dataclasses import replace

from toolglass.channels.prompt_repairs import HistoryRepair, PromptRepairs
from toolglass.verdicts.prompt_losses import PromptLosses
from toolglass.verdicts.prompt_parts import MessagePart, ToolPart
from toolglass_adapters.model.codes import FlagName

_RESPELLED = ("$ref", "oneOf", "allOf", "const")
_LEAST_ROOM, _ROOM = 512, 2048  # tokens, for the reply


def _for_a_message(part: MessagePart) -> HistoryRepair | None:
    if part.number is not None:
        return "integers_as_text"
    if part.kind == "beside_calls":
        return "text_before_calls"
    if part.kind != "text":
        return None
    if part.role == "developer":
        return "developer_as_system"
    return "system_as_user" if part.role == "system" and part.place == "the text" else "join_parts"


def next_repairs(lost: PromptLosses, so_far: PromptRepairs) -> Iterator[PromptRepairs]:
    """Further repairs to try, each by itself, with those that change the least first."""
    of_tools = [part for part in lost.of_tools if part.keyword != "tool"]
    if respelled := {part.tool for part in of_tools if part.keyword in _RESPELLED} - so_far.respelled:
        yield replace(so_far, respelled=so_far.respelled | respelled)
    notes = dict(so_far.notes)
    for part in (part for part in of_tools if part.path):
        notes[part.tool] = tuple(dict.fromkeys([*notes.get(part.tool, ()), part.note]))
    if notes != so_far.notes:
        yield replace(so_far, notes=notes)
    of_messages = (part for part in lost.parts if isinstance(part, MessagePart))
    wanted = dict.fromkeys(filter(None, map(_for_a_message, of_messages)))
    wanted |= {"system_as_user": None} if "developer_as_system" in wanted else {}
    wanted |= {"join_parts": None} if "system_as_user" in wanted else {}
    for repair in (one for one in wanted if one not in so_far.history):
        yield replace(so_far, history=so_far.history | {repair})


def is_better(after: PromptLosses, before: PromptLosses) -> bool:
    """Whether a repair shows the model more, and takes nothing from it."""
    now, then = set(after.parts), set(before.parts)
    # Once a part is there, the ones that it holds are looked for too.
    holders = [one for one in then - now if isinstance(one, ToolPart)]
    is_known = (isinstance(part, ToolPart) and any(one.holds(part) for one in holders) for part in now - then)
    return now != then and all(is_known)


def fault_in(lost: PromptLosses, left: PromptLosses) -> str | None:
    """The flag for what a repair has put back."""
    if lost.altered != left.altered or (lost.of_history != left.of_history and not lost.by_age):
        return FlagName.PROMPT_ALTERED.value
    return FlagName.SCHEMA_STRIPPED.value if lost.of_tools != left.of_tools else None


def fits(tokens: int, max_tokens: int | None, context: int) -> bool:
    return tokens + min(max_tokens or _LEAST_ROOM, _LEAST_ROOM) <= context


def context_for(tokens: int, now: int) -> int:
    """The next size to ask for. It leaves room to grow, since each change loads the model again."""
    return 1 << max(tokens + tokens // 4 + _ROOM - 1, now).bit_length()
