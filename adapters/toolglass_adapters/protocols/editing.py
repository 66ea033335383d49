"""The edits that a channel makes to a request. Each protocol says where they go in its own body."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias

from toolglass_adapters.model.turn import Call
from toolglass_adapters.wire.jsonio import JsonObject

Content: TypeAlias = str | list[Any]
Place: TypeAlias = Literal["system", "user"]


class RewriteError(ValueError):
    """A channel cannot rewrite this request faithfully. The message says why."""


@dataclass(frozen=True, slots=True)
class Wording:
    """How earlier calls and their results are written as text."""

    calls: Callable[[list[Call]], str]
    around_result: Callable[[str], tuple[str, str]]
    """What goes before and after a result, from its tool's name."""


class Callers:
    """Finds the tool behind a result. Ids can be missing or reused, so the latest calls come first."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._unanswered: list[Call] = []

    def add(self, calls: list[Call]) -> None:
        self._names.update({call.id: call.name for call in calls if call.id})
        self._unanswered = list(calls)

    def name_for(self, call_id: object, stated: object = None) -> str:
        waiting = [call for call in self._unanswered if call.id == call_id]
        if not waiting and isinstance(call_id, str) and call_id in self._names:
            return self._names[call_id]
        if not waiting and stated and isinstance(stated, str):
            return stated
        if call := next(iter(waiting or self._unanswered), None):
            self._unanswered.remove(call)
            return call.name
        return "an earlier tool"


class Editor(ABC):
    """Edits a copy of a parsed body. The defaults fit a body with a list of role-and-content messages."""

    messages_key: ClassVar[str] = "messages"
    tool_keys: ClassVar[tuple[str, ...]] = ("tools", "tool_choice", "parallel_tool_calls")
    text_part: ClassVar[str] = "text"

    def __init__(self, body: JsonObject) -> None:
        self.body = dict(body)
        if isinstance(messages := body.get(self.messages_key), list):
            self.body[self.messages_key] = [dict(one) if isinstance(one, dict) else one for one in messages]

    def check(self) -> None:
        """Raise RewriteError for what cannot be carried over."""
        if not isinstance(self.body.get("tools") or [], list):
            raise RewriteError("`tools` is not a list")

    @abstractmethod
    def as_text(self, wording: Wording) -> Iterable[tuple[JsonObject, bool]]:
        """Each message with its calls or result written as text, and whether that changed it."""

    @abstractmethod
    def constrain(self, schema: JsonObject) -> None:
        """Make the reply fit a JSON Schema."""

    @property
    def messages(self) -> list[JsonObject]:
        found = self.body.get(self.messages_key)
        if not isinstance(found, list) or not all(isinstance(message, dict) for message in found):
            raise RewriteError(f"`{self.messages_key}` is not a list of objects")
        return found

    def joined(self, *contents: object, separator: str = "\n\n") -> Content:
        """Strings stay a string. Parts, such as images, are kept as they are."""
        present = [content for content in contents if content]
        if not all(isinstance(content, str | list) for content in present):
            raise RewriteError("a message's content is neither text nor a list of parts")
        if all(isinstance(content, str) for content in present):
            return separator.join(map(str, present))
        parts: list[Any] = []
        for content in present:
            text = f"{separator if parts else ''}{content}" if isinstance(content, str) else None
            parts += content if isinstance(content, list) else [{"type": self.text_part, "text": text}]
        return parts

    def worded_result(self, wording: Wording, name: str, content: object) -> Content:
        before, after = wording.around_result(name)
        return self.joined(before, content, after, separator="")

    def drop_tools(self, wording: Wording) -> None:
        """Templates silently drop calls and results once `tools` is gone. Many need roles to alternate."""
        for key in self.tool_keys:
            self.body.pop(key, None)
        merged: list[JsonObject] = []
        previous_changed = False
        for message, changed in self.as_text(wording):
            if merged and (changed or previous_changed) and merged[-1].get("role") == message.get("role"):
                merged[-1] = self.merged(merged[-1], message)
                previous_changed = True
            else:
                merged.append(message)
                previous_changed = changed
        self.body[self.messages_key] = merged

    def merged(self, first: JsonObject, second: JsonObject) -> JsonObject:
        return {**second, **first, "content": self.joined(first.get("content"), second.get("content"))}

    def add_to_system(self, text: str) -> None:
        messages = self.messages
        if messages and messages[0].get("role") in ("system", "developer"):
            messages[0]["content"] = self.joined(messages[0].get("content"), text)
        else:
            messages.insert(0, {"role": "system", "content": text})

    def add_hint(self, text: str, place: Place) -> None:
        if place == "system":
            self.add_to_system(text)
        elif first := next((message for message in self.messages if message.get("role") == "user"), None):
            first["content"] = self.joined(text, first.get("content"))
        else:
            raise RewriteError("the hint goes in the first user message, and there is none")

    def add_instruction(self, text: str) -> None:
        """At the end, so that what may change from turn to turn leaves the cached prefix alone."""
        if last := next(
            (message for message in reversed(self.messages) if message.get("role") == "user"), None
        ):
            last["content"] = self.joined(last.get("content"), text)
        else:
            self.add_to_system(text)
