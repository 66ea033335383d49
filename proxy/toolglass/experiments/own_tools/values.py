"""Draws arguments that fit a tool's schema. A parameter's name, format and examples make them plausible."""

import math
import re
from random import Random
from typing import Any

from rstr.xeger import Xeger

from toolglass.util.text import words_of
from toolglass.verdicts.schemas import UncheckableError, first_violation
from toolglass_adapters.wire.json_schema import References
from toolglass_adapters.wire.jsonio import JsonObject, as_count, as_object, as_objects, as_text

_TRIES, _DEEPEST, _OPTIONAL_DEPTH, _MOST_ITEMS, _LONGEST = 40, 12, 3, 50, 2000
WORDS = ("harbour", "lantern", "meadow", "orchard", "pebble", "saffron", "thistle", "willow")
_QUOTED = re.compile(r"""(?<!\w)(?:'([^'\n]{2,40})'|"([^"\n]{2,40})")(?!\w)""")
_BY_FORMAT = {
    "date-time": "2031-0{digit}-1{digit}T09:30:00Z",
    "date": "2031-0{digit}-1{digit}",
    "time": "0{digit}:30:00Z",
    "duration": "PT{digit}H",
    "email": "{word}@example.com",
    "hostname": "{word}.example.com",
    "ipv4": "192.0.2.{digit}",
    "ipv6": "2001:db8::{digit}",
    "uri": "https://example.com/{word}",
    "url": "https://example.com/{word}",
    "uuid": "0000000{digit}-0000-4000-8000-00000000{number}",
}
_BY_WORD = _BY_FORMAT | {
    "time": "0{digit}:30",
    "timestamp": _BY_FORMAT["date-time"],
    "host": _BY_FORMAT["hostname"],
    "timezone": "Europe/Lisbon",
    "mail": _BY_FORMAT["email"],
    **dict.fromkeys(("path", "file", "filename", "source", "destination"), "/data/{word}.txt"),
    **dict.fromkeys(("directory", "dir", "folder", "repo", "cwd"), "/data/{word}"),
    **dict.fromkeys(("pattern", "glob"), "{word}*"),
    **dict.fromkeys(("id", "code"), "{number}"),
    **dict.fromkeys(("content", "text", "message", "body", "description"), "The {word} opens at {digit}."),
}
_FILE_TEXT = {"content", "text", "line", "old", "new", "body"}
_LONG_ID = 9007199254740993


class _TooDeepError(Exception):
    """The schema requires itself."""


def _bound(schema: JsonObject, key: str) -> float | None:
    value = schema.get(key)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


class _Drawing:
    def __init__(self, root: JsonObject, rng: Random, optional_share: float, *, is_hard: bool) -> None:
        self._references, self._rng = References(root), rng
        self._optional_share, self._is_hard = optional_share, is_hard

    def merged(self, schema: Any, depth: int = 0) -> JsonObject:
        """One schema, from a reference, the parts of an `allOf`, and one of the alternatives."""
        if depth > _DEEPEST:
            raise _TooDeepError
        own, parts = dict(as_object(schema)), list[Any]()
        if reference := as_text(own.pop("$ref", None)):
            parts.append(self._references.resolve(reference))
        parts += as_objects(own.pop("allOf", None))
        for key in ("anyOf", "oneOf"):
            branches = as_objects(own.pop(key, None))
            is_deep = depth > _OPTIONAL_DEPTH
            wanted = [one for one in branches if is_deep or one.get("type") != "null"] or branches
            parts += [self._rng.choice(wanted)] if wanted else []
        for part in (self.merged(one, depth + 1) for one in parts):
            properties = as_object(part.get("properties")) | as_object(own.get("properties"))
            required = [*required_in(part), *required_in(own)]
            own = part | own | ({"properties": properties, "required": required} if properties else {})
        return own

    def _number(self, schema: JsonObject, words: list[str], *, is_whole: bool) -> float:
        step = _bound(schema, "multipleOf") or (1 if is_whole else 0.25)
        lows = [math.ceil(one / step) for one in [_bound(schema, "minimum")] if one is not None]
        lows += [
            math.floor(one / step) + 1 for one in [_bound(schema, "exclusiveMinimum")] if one is not None
        ]
        highs = [math.floor(one / step) for one in [_bound(schema, "maximum")] if one is not None]
        highs += [
            math.ceil(one / step) - 1 for one in [_bound(schema, "exclusiveMaximum")] if one is not None
        ]
        if self._is_hard and is_whole and step == 1 and not highs and words[-1:] == ["id"]:
            return _LONG_ID
        low, high = max(lows, default=-math.inf), min(highs, default=math.inf)
        if low > high:  # a narrow range between two steps
            ends = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum")
            return sum(_bound(schema, key) or 0 for key in ends) / 2
        start = max(low, min(2, high - 20))
        steps = self._rng.randint(int(start), int(min(high, start + 20)))
        # Many servers say `number` for a count.
        steps = steps * 4 if step == 0.25 and not (highs or lows) else steps
        value = round(steps * step, 10)
        return int(value) if value == int(value) else value

    def _plausible_text(self, schema: JsonObject, words: list[str]) -> str:
        rng, description = self._rng, as_text(schema.get("description"))
        _, *after = re.split(r"(?i)e\.g\.|such as|for example|examples?:", description, maxsplit=1)
        quoted = _QUOTED.findall(after[0].partition(")")[0] if after else description)
        # With no word for an example, several quoted values are the choices.
        if len(quoted) >= (1 if after else 2) and as_text(schema.get("format")) not in _BY_FORMAT:
            return "".join(rng.choice(quoted))
        hinted = [name for name, hint in (("date", "yyyy"), ("time", "hh:mm")) if hint in description.lower()]
        words = [*words, *hinted] if len(hinted) == 1 else words
        named = (_BY_WORD.get(word.removesuffix("s")) for word in reversed(words))
        form = _BY_FORMAT.get(as_text(schema.get("format"))) or next(filter(None, named), "{word}")
        form = _BY_WORD["directory"] if words[:1] in (["repo"], ["directory"]) and "path" in words else form
        text = form.format(word=rng.choice(WORDS), digit=rng.randint(1, 9), number=rng.randint(1000, 9999))
        return f"  {text}" if self._is_hard and _FILE_TEXT.intersection(words) else text

    def _text(self, schema: JsonObject, words: list[str]) -> str:
        least = min(as_count(schema.get("minLength")) or 0, _LONGEST)
        text = self._plausible_text(schema, words).ljust(least, "x")[: as_count(schema.get("maxLength"))]
        if (pattern := as_text(schema.get("pattern"))) and first_violation(
            {"properties": {"text": {"pattern": pattern}}}, {"text": text}
        ):
            if re.search(r"\{[\d,]*\d{4}", pattern):
                raise UncheckableError
            matching = Xeger(self._rng, star_plus_limit=max(least, 6))
            texts = [
                matching.xeger(
                    pattern.replace("(?<", "(?P<").replace("(?P<!", "(?<!").replace("(?P<=", "(?<=")
                )
                for _ in range(8)
            ]
            return max(
                texts, key=lambda one: (one.isprintable() and one == one.strip(), one.isascii(), bool(one))
            )
        return text

    def _list(self, schema: JsonObject, name: str, depth: int) -> list[Any]:
        first = schema.get("prefixItems", schema.get("items"))
        if isinstance(first, list):
            return [self.value(one, name, depth + 1) for one in first]
        least, most = as_count(schema.get("minItems")) or 0, as_count(schema.get("maxItems"))
        usual = 0 if depth > _OPTIONAL_DEPTH + 1 else 1 if self._is_hard else self._rng.randint(1, 2)
        size = min(max(least, usual), _MOST_ITEMS if most is None else min(most, _MOST_ITEMS))
        return [self.value(schema.get("items"), name, depth + 1) for _ in range(size)]

    def object_of(self, schema: JsonObject, depth: int) -> JsonObject:
        properties, required = as_object(schema.get("properties")), required_in(schema)
        share = self._optional_share if depth < _OPTIONAL_DEPTH else 0
        names = [name for name in properties if name in required or self._rng.random() < share]
        found = {
            name: self.value(properties.get(name), name, depth + 1)
            for name in dict.fromkeys([*names, *required])
        }
        others = schema.get("additionalProperties", True)
        if depth and not properties and not found and others is not False:
            found[self._rng.choice(WORDS)] = self.value(others, "", depth + 1)
        return found

    def value(self, given: Any, name: str, depth: int) -> Any:
        schema, words = self.merged(given, depth), words_of(name)
        if "const" in schema:
            return schema["const"]
        alone = {"properties": {"value": schema}}
        examples = schema["examples"] if isinstance(schema.get("examples"), list) else []
        for listed in (schema.get("enum"), [one for one in examples if fits(alone, {"value": one})]):
            if isinstance(listed, list) and listed:
                return self._rng.choice([one for one in listed if one is not None] or listed)
        kinds = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]
        kind = self._rng.choice([one for one in kinds if one != "null"] or ["null"])
        if kind == "object" or (kind is None and "properties" in schema):
            return self.object_of(schema, depth)
        if kind == "array" or (kind is None and "items" in schema):
            return self._list(schema, name, depth)
        if kind in ("integer", "number"):
            return self._number(schema, words, is_whole=kind == "integer")
        if kind == "boolean":
            return not schema["default"] if "default" in schema else self._rng.random() < 0.5
        return None if kind == "null" else self._text(schema, words)


def required_in(schema: JsonObject) -> list[str]:
    listed = schema.get("required")
    return [name for name in listed if isinstance(name, str)] if isinstance(listed, list) else []


def fits(schema: JsonObject, arguments: JsonObject) -> bool:
    """False where the schema cannot be used, too."""
    try:
        return first_violation(schema, arguments) is None
    except UncheckableError:
        return False


def drawn_arguments(
    schema: JsonObject, rng: Random, optional_share: float = 0, *, is_hard: bool = False
) -> JsonObject | None:
    """None if no valid ones were found. `is_hard` asks for values that parsers change, where they suit."""
    for attempt in range(_TRIES):
        is_early = attempt < _TRIES // 2
        drawing = _Drawing(schema, rng, optional_share * is_early, is_hard=is_hard and is_early)
        try:
            arguments = drawing.object_of(drawing.merged(schema), 0)
        except (
            _TooDeepError,
            UncheckableError,
            re.error,
            ArithmeticError,
            LookupError,
            TypeError,
            ValueError,
        ):
            continue
        if fits(schema, arguments):
            return arguments
    return None
