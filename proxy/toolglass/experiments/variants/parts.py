"""The parts of a request that can be left out, on any API."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from toolglass.channels.incoming import Incoming
from toolglass_adapters.wire.json_paths import Path, children, walk
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text

TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")
SCHEMA_KEYS = ("parameters", "input_schema")
STRUCTURE = {
    *(
        "model",
        "messages",
        "input",
        "role",
        "type",
        "name",
        "function",
        "content",
        "text",
        "arguments",
        "output",
    ),
    *("id", "call_id", "tool_call_id", "tool_use_id", "tool_calls", *SCHEMA_KEYS, *TOKEN_LIMITS),
}
"""Without one of these, a request would be refused for another reason."""
NAME_HOLDERS = ("properties", "patternProperties", "$defs", "definitions")
_PLAIN_KEYWORDS = {"type", "properties", "required", "items", "description"}
_SAYS_WHAT_IS_ASKED = {"tools", "system", "instructions", "description", "stream", "namespace"}
_SAMPLING = {"temperature", "seed", "top_p", "top_k", "min_p", "options"}


class Part(NamedTuple):
    name: str
    paths: list[Path]


def history_key(body: JsonObject) -> str:
    return "input" if "input" in body else "messages"


def _grouped(places: Iterator[tuple[str, Path]]) -> list[Part]:
    paths = defaultdict(list)
    for name, path in places:
        paths[name].append(path)
    return [Part(*pair) for pair in paths.items()]


def _keywords_in(schema: object, path: Path) -> Iterator[Path]:
    for key, value in children(schema):
        if isinstance(key, str) and key not in _PLAIN_KEYWORDS:
            yield (*path, key)
        if key in NAME_HOLDERS:
            for name, inner in children(value):
                yield from _keywords_in(inner, (*path, key, name))
        elif key not in ("default", "const", "enum", "examples"):
            yield from _keywords_in(value, (*path, key))


def schemas_in(body: JsonObject) -> Iterator[tuple[str, Path, object]]:
    """Each tool's name, and where its schema is."""
    for path, value in walk(body.get("tools"), ("tools",)):
        if not set(SCHEMA_KEYS).intersection(path):
            name = as_text(as_object(value).get("name"))
            yield from ((name, (*path, key), value[key]) for key in SCHEMA_KEYS if key in as_object(value))


def keywords(request: Incoming) -> list[Part]:
    """Those of one name and tool stand together."""
    found = [
        (f"`{place[-1]}` in the schema of {name}", place)
        for name, path, schema in schemas_in(request.parsed)
        for place in _keywords_in(schema, path)
    ]
    return _grouped(iter(sorted(found, key=lambda pair: pair[0])))


def tools(request: Incoming) -> list[Part]:
    def name_of(entry: object) -> str:
        spec = as_object(as_object(entry).get("function") or entry)
        return as_text(spec.get("name") or spec.get("type"))

    return [
        Part(f"the tool {name_of(one)}", [("tools", n)]) for n, one in children(request.parsed.get("tools"))
    ]


def fields(request: Incoming) -> list[Part]:
    """The optional ones of the request, its messages and its tools, but for those that set the sampling."""

    def is_optional(path: Path) -> bool:
        is_inside = {*SCHEMA_KEYS, "arguments", "input"}.intersection(path[1:-1])
        is_listed = len(path) == 1 or path[0] in ("messages", "input", "tools", "system")
        return (
            is_listed
            and not is_inside
            and isinstance(path[-1], str)
            and path[-1] not in STRUCTURE | _SAYS_WHAT_IS_ASKED | _SAMPLING
        )

    paths = (path for path, _ in walk(request.parsed) if path and is_optional(path))
    return _grouped(
        (f"the field `{path[-1]}`" + (f" in `{path[0]}`" if path[1:] else ""), path) for path in paths
    )


def _speaker(item: JsonObject) -> str:
    blocks = [block.get("type") for block in as_objects(item.get("content"))]
    is_result = item.get("role") == "tool" or "tool_result" in blocks or "output" in item
    return "tool" if is_result else as_text(item.get("role")) or "assistant"


def earlier_messages(request: Incoming) -> list[Part]:
    """Each but the last of the user's. A turn of the model goes with its results."""
    key = history_key(request.parsed)
    speakers = [_speaker(as_object(item)) for _, item in children(request.parsed.get(key))]
    last = max((number for number, speaker in enumerate(speakers) if speaker == "user"), default=None)
    runs: list[list[int]] = []
    for number, speaker in enumerate(speakers):
        if not runs or not (speaker == "tool" or speaker == speakers[number - 1] == "assistant"):
            runs.append([])
        runs[-1].append(number)
    names = (
        f"messages {run[0] + 1} to {run[-1] + 1}" if run[1:] else f"message {run[0] + 1}" for run in runs
    )
    return [
        Part(name, [(key, n) for n in run]) for name, run in zip(names, runs, strict=True) if last not in run
    ]
