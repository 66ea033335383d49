"""Reads the calls of Chat Completions, which requests and replies share, whole or in pieces."""

from dataclasses import dataclass, field

from toolglass_adapters.model.turn import Call, native_call
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_object, as_objects, as_text, load_object

_NEEDS_NO_ID = "function_call"  # the retired field has none
OBJECT_ARGUMENTS = "its arguments are an object where the protocol wants a string"


def _call_entries(message: JsonObject) -> list[JsonObject]:
    if entries := message.get("tool_calls"):
        return as_objects([entries] if isinstance(entries, dict) else entries)
    legacy = as_object(message.get("function_call"))  # some hosts send it with every reply, with blank values
    return [{"function": legacy, "id": _NEEDS_NO_ID}] if any(legacy.values()) else []


def has_calls(message: JsonObject) -> bool:
    return bool(message.get("tool_calls") or _call_entries(message))


def _parts(entry: JsonObject) -> tuple[str, str, object]:
    """A call's id, name and arguments, or a piece of each."""
    function = as_object(entry.get("function") or entry.get("custom"))
    return (
        as_text(entry.get("id")),
        as_text(function.get("name")),
        function.get("arguments", function.get("input")),
    )


def _real_id(call_id: str) -> str:
    return "" if call_id == _NEEDS_NO_ID else call_id


def _call(entry: JsonObject) -> Call:
    call_id, name, arguments = _parts(entry)
    call = native_call(name, arguments, _real_id(call_id))
    if "custom" in entry:
        call.kind = "custom"
    elif isinstance(arguments, dict):
        call.irregular = OBJECT_ARGUMENTS
    return call


def calls_in(message: JsonObject) -> list[Call]:
    return [_call(entry) for entry in _call_entries(message)]


@dataclass(slots=True)
class _Draft:
    """A call whose pieces are still arriving."""

    id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    whole: object = None
    shares_index: bool = False
    is_custom: bool = False

    def continues_with(self, call_id: str, name: str, arguments: object) -> bool:
        """Some stacks give every call index 0, and some repeat the id and name on every piece."""
        if not name or not self.name:
            return True
        if call_id and self.id and call_id != self.id:
            return False
        opens = isinstance(arguments, dict) or as_text(arguments).lstrip().startswith("{")
        if not opens and name == self.name:
            return True
        return self.whole is None and load_object("".join(self.pieces)) is None

    def add(self, call_id: str, name: str, arguments: object) -> None:
        self.id = self.id or call_id
        if name != self.name:
            self.name += name
        if isinstance(arguments, str):
            self.pieces.append(arguments)
        elif arguments is not None:
            self.whole = arguments

    def call(self) -> Call:
        call = native_call(self.name, "".join(self.pieces) or self.whole, _real_id(self.id))
        call.kind = "custom" if self.is_custom else "function"
        if isinstance(self.whole, dict):
            call.irregular = OBJECT_ARGUMENTS
        elif self.shares_index:
            call.irregular = "it reuses the index of an earlier call"
        elif not self.id:
            call.irregular = "it has no id"
        return call


class CallAssembler:
    """Joins the native calls of one choice, from its message or from its deltas."""

    def __init__(self, streamed: bool) -> None:
        self._streamed = streamed
        self._drafts: list[_Draft] = []
        self._by_index: dict[int | None, _Draft] = {}

    @property
    def next_index(self) -> int:
        return max([len(self._drafts), *(index + 1 for index in self._by_index if index is not None)])

    def add(self, delta: JsonObject) -> None:
        for entry in _call_entries(delta):
            piece = _parts(entry)
            index, draft = as_count(entry.get("index")), None
            if self._streamed and self._drafts:
                draft = self._drafts[-1] if index is None else self._by_index.get(index)
            if draft is None or not draft.continues_with(*piece):
                draft = self._by_index[index] = _Draft(piece[0], shares_index=draft is not None)
                self._drafts.append(draft)
            draft.add(*piece)
            draft.is_custom |= "custom" in entry and "function" not in entry

    def calls(self) -> list[Call]:
        return [draft.call() for draft in self._drafts]
