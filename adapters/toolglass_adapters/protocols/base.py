"""What a protocol provides, and the readers that protocols share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from zlib import crc32

from toolglass_adapters.model.as_functions import CUSTOM_SCHEMA
from toolglass_adapters.model.turn import Message, Reply, Request, Tool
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
    with_temperature: Callable[[JsonObject, int], JsonObject] = lambda body, value: (
        body | {"temperature": value}
    )
    with_context: Callable[[JsonObject, int], JsonObject] = lambda body, _tokens: body
    """A copy of a request that asks for a context of that size, if the API can."""
    as_chat_settings: Callable[[JsonObject], JsonObject] = lambda _body: {}
    """What a request says about reasoning and the reply's format, in the fields of Chat Completions."""
    reasoning_in: Callable[[JsonObject], str] = lambda _data: ""
    """The reasoning in one event of a stream, for the APIs that a request can be converted to."""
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


def _image_url(part: JsonObject) -> str:
    source, url = as_object(part.get("source")), part.get("image_url")
    if part.get("type") != "image":
        return as_text(url) or as_text(as_object(url).get("url"))
    if source.get("type") == "base64":
        return f"data:{source.get('media_type')};base64,{source.get('data')}"
    return as_text(source.get("url"))


def message_of(role: str, content: object) -> Message:
    """From content that is a string or a list of parts."""
    if not isinstance(content, list):
        return Message(role, as_text(content))
    texts = tuple([text for part in as_objects(content) if (text := as_text(part.get("text")))])
    refusals = tuple([text for part in as_objects(content) if (text := as_text(part.get("refusal")))])
    found = Message(role, "".join(texts), parts=texts + refusals if len(texts) > 1 or refusals else ())
    if others := [one for one in content if "text" not in as_object(one) and "refusal" not in as_object(one)]:
        steady = [{**one, "cache_control": None} if isinstance(one, dict) else one for one in others]
        found.media = crc32(dumps(steady, sort_keys=True))
        found.images = tuple(_image_url(as_object(one)) for one in others)
    return found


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


def response_format(given: object) -> JsonObject | None:
    """A format as Responses and Messages give it, in the form of Chat Completions."""
    asked = as_object(given)
    if asked.get("type") != "json_schema":
        return asked if is_json_format(asked) else None
    described = {key: value for key, value in asked.items() if key != "type"}
    return {"type": "json_schema", "json_schema": {"name": "reply"} | described}


def temperature_of(body: JsonObject) -> float | None:
    value = body.get("temperature")
    return value if isinstance(value, int | float) else None
