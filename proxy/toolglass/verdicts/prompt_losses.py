"""Compares a rendered prompt with the request behind it, to see what the model was never shown.

Templates quote, escape and reorder, so texts are compared by their words. Wherever a word could have come
from elsewhere in the prompt it counts as present: every doubt leans the way that accuses nobody.
"""

import html
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from toolglass.util.text import clip, count
from toolglass.verdicts.prompt_size import in_prompt
from toolglass_adapters.dialects import without_reasoning
from toolglass_adapters.model.turn import Message, Request, Tool
from toolglass_adapters.wire.json_schema import References
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrtbf])")
_ENDS = 12  # words; a text counts as there if its start or its end is
_DEPTH = 32
_CONSTRAINTS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "format", "minItems", "maxItems", "uniqueItems"),
    *("default", "const", "enum", "additionalProperties", "$ref"),
)
_BRANCHES = ("oneOf", "anyOf", "allOf")


def _words(text: str) -> list[str]:
    plain = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", html.unescape(text))
    paired = plain.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return re.findall(r"[^\W_]+", paired)


def _phrase(words: list[str]) -> str:
    """Words joined with no spaces, since a template may put none between a marker and a message."""
    return "".join(words)


@dataclass(slots=True)
class PromptLosses:
    tools: list[str] = field(default_factory=list)
    tools_shown: bool = False
    """Every tool is surely in the prompt."""
    keywords: dict[str, list[str]] = field(default_factory=dict)
    """The missing keywords and parameters of each tool that is there."""
    messages: list[tuple[int, str]] = field(default_factory=list)
    """The position, from 1, and the role of each missing message."""
    calls: int = 0
    by_age: bool = False
    """A user's turn is among them, as when the context is full. A template loses a kind of message."""

    @property
    def schema_parts(self) -> str:
        """The missing parts of schemas, in words."""
        lost = [f"{', '.join(names)} of {tool}" for tool, names in self.keywords.items()]
        return clip("; ".join([*lost, *(f"all of {tool}" for tool in self.tools)]), 574)

    @property
    def of_schemas(self) -> str | None:
        return f"the rendered prompt lacks {self.schema_parts}" if self.schema_parts else None

    @property
    def of_history(self) -> str | None:
        roles = Counter("tool result" if role == "tool" else f"{role} message" for _, role in self.messages)
        lost = [count(n, kind) for kind, n in (roles + Counter({"earlier call": self.calls})).items()]
        places = clip(", ".join(str(position) for position, _ in self.messages), 80)
        where = f" (at position {places})" if places else ""
        return f"the rendered prompt lacks {' and '.join(lost)}{where}" if lost else None


def _said(message: Message) -> list[str]:
    """The words of a message that the prompt should hold.

    Templates drop earlier reasoning, and the text beside a call, on purpose.
    """
    if message.role != "assistant":
        return _words(message.text)
    return [] if message.calls else _words(without_reasoning(message.text))


def _missing_messages(messages: list[Message], prompt: str) -> Iterator[tuple[int, str]]:
    """The position and role of each message that the prompt lacks.

    Of several with the same words, the oldest are the ones to go.
    """
    seen = Counter[str]()
    for position, message in reversed(list(enumerate(messages, 1))):
        if words := _said(message):
            seen[whole := _phrase(words)] += 1
            if max(prompt.count(_phrase(end)) for end in (words[:_ENDS], words[-_ENDS:])) < seen[whole]:
                yield position, message.role


def _subschemas(schema: JsonObject, depth: int = 0) -> Iterator[JsonObject]:
    yield schema
    named = [
        one for key in ("properties", "$defs", "definitions") for one in as_object(schema.get(key)).values()
    ]
    listed = [one for key in _BRANCHES for one in as_objects(schema.get(key))]
    for inner in as_objects([*named, *listed, schema.get("items")]) if depth < _DEPTH else ():
        yield from _subschemas(inner, depth + 1)


class _Template:
    """Counts words in what a template wrote around the messages."""

    def __init__(self, prompt: str, messages: list[Message]) -> None:
        self._prompt = prompt
        self._quoted = " ".join(said for message in messages if (said := _phrase(_said(message))) in prompt)

    def count(self, text: object) -> int:
        """A text with no words is taken to be there."""
        word = _phrase(_words(str(text))[:_ENDS])
        return max(0, self._prompt.count(word) - self._quoted.count(word)) if word else sys.maxsize


def _inlined(reference: str, root: JsonObject, template: _Template) -> bool:
    """Whether a template wrote a reference out, so that the definition's parameters stand twice.

    Where the definitions are gone altogether, a lost parameter shows by itself.
    """
    section = reference.partition("/")[2].partition("/")[0]
    names = as_object(as_object(References(root).resolve(reference)).get("properties"))
    return not template.count(section) or all(template.count(one) > 1 for one in names)


def _shown(keyword: str, schema: JsonObject, root: JsonObject, template: _Template) -> bool:
    """Whether the prompt shows a keyword of a schema.

    Templates that write signatures in place of JSON give some keywords' meaning without their names.
    """
    value = schema[keyword]
    if template.count(keyword):
        return True
    if keyword == "$ref":
        return _inlined(str(value), root, template)
    if keyword in ("enum", "const", "pattern"):
        return all(
            template.count(one) for one in (value if isinstance(value, list) else [value]) if one is not None
        )
    implied = keyword in (*_BRANCHES, "additionalProperties") and not template.count("properties")
    return implied or (keyword == "additionalProperties" and value is True)


def _missing_keywords(tool: Tool, template: _Template) -> list[str]:
    lost, root = list[str](), tool.schema or {}
    for schema in _subschemas(root):
        present = (key for key in (*_CONSTRAINTS, *_BRANCHES) if key in schema)
        lost += [key for key in present if not _shown(key, schema, root, template)]
        lost += [
            f"parameter {name}" for name in as_object(schema.get("properties")) if not template.count(name)
        ]
    return list(dict.fromkeys(lost))


def losses(request: Request, rendered: str) -> PromptLosses:
    prompt = _phrase(_words(rendered))
    found = PromptLosses(messages=sorted(_missing_messages(request.messages, prompt)))
    found.by_age = any(role == "user" for _, role in found.messages)
    # Outside the messages, a tool's name can only have come from the tool list or an earlier call.
    template = _Template(prompt, request.messages)
    made = Counter(call.name for message in request.messages for call in message.calls)
    shown, listed = set(), {tool.name: tool for tool in in_prompt(request.tools.values())}
    for name in dict.fromkeys([*listed, *made]):
        times, tool = template.count(name), listed.get(name)
        described = tool is not None and bool(_words(tool.description))
        if tool and times and (times > made[name] or (described and template.count(tool.description))):
            shown.add(name)
        elif tool and (not times or described):
            found.tools.append(name)
        found.calls += max(0, made[name] - max(0, times - (name in shown)))
    found.tools_shown = len(shown) == len(listed)
    lost = {name: _missing_keywords(tool, template) for name, tool in listed.items() if name in shown}
    found.keywords = {name: keywords for name, keywords in lost.items() if keywords}
    return found
