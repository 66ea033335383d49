"""What a model was never shown of a request, and how to say so."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from toolglass.util.text import clip, count, first_few, one_line
from toolglass.verdicts.prompt_parts import MessagePart, Part, ToolPart, message_parts, parts_of
from toolglass.verdicts.prompt_search import PromptSearch
from toolglass_adapters.model.turn import Request


@dataclass(slots=True)
class PromptLosses:
    of_tools: list[ToolPart] = field(default_factory=list)
    tools_shown: bool = False
    """Every tool is surely in the prompt."""
    messages: list[tuple[int, str]] = field(default_factory=list)
    """The position, from 1, and the role of each message that is missing whole."""
    calls: int = 0
    altered: dict[MessagePart, str | None] = field(default_factory=dict)
    """The missing parts of the other messages, each with what the prompt has in its place."""
    parts: list[Part] = field(default_factory=list)
    """All that is missing, with the reasoning that templates leave out on purpose."""
    by_age: bool = False
    """The oldest messages are gone, as when the context is full. A template loses a kind of message."""
    subject: str = "the rendered prompt"

    @property
    def tools(self) -> list[str]:
        return [part.tool for part in self.of_tools if part.keyword == "tool"]

    @property
    def keywords(self) -> dict[str, list[str]]:
        """The missing keywords, descriptions and parameters of each tool that is there."""
        found: dict[str, dict[str, None]] = {}
        for part in self.of_tools:
            if part.keyword != "tool":
                found.setdefault(part.tool, {})[part.label] = None
        return {tool: list(labels) for tool, labels in found.items()}

    @property
    def schema_parts(self) -> str:
        """The missing parts of schemas, in words."""
        lost = [f"{', '.join(labels)} of {tool}" for tool, labels in self.keywords.items()]
        return clip("; ".join([*lost, *(f"all of {tool}" for tool in self.tools)]), 574)

    @property
    def of_schemas(self) -> str | None:
        return f"{self.subject} lacks {self.schema_parts}" if self.schema_parts else None

    @property
    def of_history(self) -> str | None:
        roles = Counter("tool result" if role == "tool" else f"{role} message" for _, role in self.messages)
        lost = [count(n, kind) for kind, n in (roles + Counter({"earlier call": self.calls})).items()]
        places = clip(", ".join(str(position) for position, _ in self.messages), 80)
        where = f" (at position {places})" if places else ""
        return f"{self.subject} lacks {' and '.join(lost)}{where}" if lost else None

    def _alterations(self) -> Iterator[str]:
        for part, shown in self.altered.items():
            sent = part.text if shown else f"«{one_line(part.text, 60)}»"
            place = f"in message {part.position} ({part.role}), {clip(part.place, 80)}"
            yield f"{place} was sent as {sent}, and the prompt has {shown or 'nothing'} for it"

    @property
    def of_values(self) -> str | None:
        return first_few(list(self._alterations()), 2) if self.altered else None


def _sorted_out(
    every: list[MessagePart], lost: dict[MessagePart, str | None], of_tools: list[ToolPart]
) -> PromptLosses:
    """Tells whole messages and calls from parts of them."""
    found = PromptLosses(of_tools, parts=[*sorted(lost, key=lambda part: part.position), *of_tools])
    kept = {part.position for part in every if part.kind == "text" and part not in lost}
    whole = {part.position: part.role for part in lost if part.kind == "text" and part.position not in kept}
    found.messages, found.by_age = sorted(whole.items()), "user" in whole.values()
    without_calls = Counter(part.position for part in lost if part.kind == "call")
    found.calls, last_cut = without_calls.total(), max(whole, default=0) if found.by_age else 0
    for part in sorted(lost, key=lambda part: (lost[part] is None, part.position)):
        is_explained = part.position in whole or part.position in without_calls or part.position < last_cut
        if part.kind != "reasoning" and not is_explained:
            found.altered[part] = lost[part]
    return found


def losses(request: Request, rendered: str) -> PromptLosses:
    search = PromptSearch(request, rendered)
    lost: dict[MessagePart, str | None] = dict.fromkeys([*search.missing_texts(), *search.missing_calls()])
    found = _sorted_out(search.parts, lost | dict(search.rounded_numbers()), list(search.missing_of_tools()))
    found.tools_shown = all(search.shown_tools.values())
    return found


def losses_by_key(request: Request, keys: Collection[str]) -> PromptLosses:
    """For parts that are known to be missing from a prompt that nobody has seen."""
    lost = [part for part in parts_of(request) if part.key in keys]
    found = _sorted_out(
        message_parts(request),
        {part: None for part in lost if isinstance(part, MessagePart)},
        [part for part in lost if isinstance(part, ToolPart)],
    )
    found.subject = "by the server's count of its tokens, the prompt"
    return found
