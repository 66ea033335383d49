"""The JSON Schema that a constrained reply must fit."""

from typing import Any

from toolglass.channels.definition import Constraint
from toolglass_adapters.model.as_functions import function_tools
from toolglass_adapters.model.turn import Request, Tool
from toolglass_adapters.protocols.editing import RewriteError
from toolglass_adapters.wire.json_schema import References
from toolglass_adapters.wire.jsonio import JsonObject

ANSWER_KEY = "answer"
_DATA_KEYWORDS = ("const", "default", "enum", "examples")
_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas")
_MOVED_OR_ROOT_ONLY = ("$defs", "definitions", "$schema", "$id")


def _closed(**properties: JsonObject) -> JsonObject:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


class _Embedding:
    """Moves one tool's schema inside another. Its references go to the shared `$defs`, under new names."""

    def __init__(self, tool: Tool, prefix: str, definitions: JsonObject) -> None:
        self._tool, self._prefix, self._definitions = tool, prefix, definitions
        self._references = References(tool.schema or {})
        self._names: dict[str, str] = {}

    def _target(self, reference: str) -> Any:
        if (found := self._references.resolve(reference)) is None:
            raise RewriteError(
                f"the schema of {self._tool.name} refers to {reference}, which is not inside it"
            )
        return found

    def _moved(self, reference: str) -> str:
        if reference not in self._names:
            name = self._names[reference] = f"{self._prefix}d{len(self._names)}"
            self._definitions[name] = self.copy(self._target(reference))
        return f"#/$defs/{self._names[reference]}"

    def _keyword(self, key: str, value: Any) -> Any:
        if key == "$ref" and isinstance(value, str):
            return self._moved(value)
        if key in _NAMED_SCHEMAS and isinstance(value, dict):
            return {name: self.copy(schema) for name, schema in value.items()}
        return value if key in _DATA_KEYWORDS else self.copy(value)

    def copy(self, schema: Any) -> Any:
        if isinstance(schema, list):
            return [self.copy(item) for item in schema]
        if isinstance(schema, dict):
            return {
                key: self._keyword(key, value)
                for key, value in schema.items()
                if key not in _MOVED_OR_ROOT_ONLY
            }
        return schema


def reply_schema(constraint: Constraint, request: Request) -> JsonObject:
    if request.chosen_tool and request.chosen_tool not in request.tools:
        raise RewriteError(f"`tool_choice` names {request.chosen_tool}, which is not among the tools")
    answer = _closed(**{ANSWER_KEY: {"type": "string"}})
    allowed = [request.chosen_tool] if request.chosen_tool else request.allowed_tools
    tools = [
        tool
        for key, tool in function_tools(request.tools).items()
        if allowed is None or {key, request.tools[key].namespace}.intersection(allowed)
    ]
    if request.choice == "none" or not tools:
        return answer
    if constraint == "names":
        return _closed(name={"enum": [tool.name for tool in tools]}, arguments={"type": "object"})
    definitions: JsonObject = {}
    choices = [
        _closed(
            name={"enum": [tool.name]},
            arguments=_Embedding(tool, f"t{n}", definitions).copy(tool.schema) if tool.schema else _closed(),
        )
        for n, tool in enumerate(tools)
    ]
    choices += [answer] if request.choice == "auto" else []
    return {"anyOf": choices, **({"$defs": definitions} if definitions else {})}
