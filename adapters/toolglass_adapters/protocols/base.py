"""What a protocol provides, and the readers that protocols share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from zlib import crc32

from toolglass_adapters.model.as_functions import CUSTOM_SCHEMA
from toolglass_adapters.model.turn import Reply, Request, Tool
from toolglass_adapters.protocols.decoding import Decoder
from toolglass_adapters.protocols.editing import Editor
from toolglass_adapters.protocols.encoding import Encoder
from toolglass_adapters.protocols.framing import Framing
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text, dumps


@dataclass(frozen=True, slots=True)
class Protocol:
    """One generation API: how to read and edit its requests, and decode and encode its replies."""

    name: str
    path_suffix: str
    base_path: str
    """What its clients expect at the end of a base URL."""
    end_markers: tuple[bytes, ...]
    """Bytes that tell a client that a stream is over."""
    read_request: Callable[[JsonObject], Request]
    editor: Callable[[JsonObject], Editor]
    decoder: type[Decoder]
    encoder: type[Encoder]
    error_body: Callable[[str, str], JsonObject]
    """Toolglass's own error, from a code and a message, in the shape that this protocol's clients read."""
    with_token_limit: Callable[[JsonObject, int], JsonObject]
    """A copy of a request that allows so many tokens."""
    with_seed: Callable[[JsonObject, int], JsonObject] = lambda body, seed: body | {"seed": seed}
    """A copy of a request that fixes its sampling."""
    as_chat_settings: Callable[[JsonObject], JsonObject] = lambda _body: {}
    """What a request says about reasoning, in the fields of Chat Completions."""
    by_choice: Callable[[JsonObject], list[tuple[int, JsonObject]]] = lambda data: [(0, data)]
    """Splits an event that may be about several choices."""
    logprobs_fields: Mapping[str, object] = field(default_factory=dict)
    """What a request needs to get log-probabilities with their alternatives. Empty if the API has none."""
    key_header: str | None = None
    """Where it carries an API key, beside `Authorization`."""
    filter_reasons: tuple[str, ...] = ()
    """The finish reasons that say that a filter ended the reply."""
    chat_shaped: bool = False
    """Whether its messages and tools have the form of Chat Completions, in which stacks can be questioned."""

    @property
    def path(self) -> str:
        return self.base_path + self.path_suffix

    @property
    def framing(self) -> Framing:
        return self.decoder.framing

    def read_reply(self, body: bytes) -> Reply:
        return self.decoder().read_body(body)


def text_of(content: object) -> str:
    """The text of a message's content, which is a string or a list of parts."""
    if isinstance(content, str):
        return content
    return "".join([as_text(part.get("text")) for part in as_objects(content)])


def media_of(content: object) -> int:
    parts = content if isinstance(content, list) else []
    others = [
        {**part, "cache_control": None} if isinstance(part, dict) else part
        for part in parts
        if "text" not in as_object(part) and "refusal" not in as_object(part)
    ]
    return crc32(dumps(others, sort_keys=True)) if others else 0


def function_tool(spec: JsonObject, schema_key: str = "parameters") -> Tool:
    schema = spec.get(schema_key)
    return Tool(
        as_text(spec.get("name")),
        as_text(spec.get("description")),
        schema if isinstance(schema, dict) else None,
        deferred=spec.get("defer_loading") is True,
    )


def custom_tool(spec: JsonObject) -> Tool:
    """A tool that takes plain text. Its grammar joins its description."""
    given = as_object(spec.get("format"))
    grammar = as_object(given.get("grammar")) or given
    tool = replace(function_tool(spec), schema=CUSTOM_SCHEMA, kind="custom")
    if definition := as_text(grammar.get("definition")):
        tool.description += (
            f"\n\nThe input must fit this {as_text(grammar.get('syntax'))} grammar:\n{definition}"
        )
    return tool


def stop_strings(given: object) -> tuple[str, ...]:
    return tuple(
        one for one in (given if isinstance(given, list) else [given]) if one and isinstance(one, str)
    )


def is_json_format(given: object) -> bool:
    """Whether an object such as `response_format` asks for anything but free text."""
    return as_object(given).get("type") not in (None, "text")


def temperature_of(body: JsonObject) -> float | None:
    value = body.get("temperature")
    return value if isinstance(value, int | float) else None
