"""What a refusal is about, where its words are not known: a schema of the request's, or a field it names."""

import re
from collections.abc import Iterable, Iterator

from toolglass.util.text import clip, one_line
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.schemas import first_flaw
from toolglass_adapters.model.codes import Blame
from toolglass_adapters.model.turn import Tool
from toolglass_adapters.wire.json_paths import Path, spelled, value_at
from toolglass_adapters.wire.jsonio import as_object, as_text, dumps

_READ = 2000  # characters
_LOCATION = re.compile(r"""loc['"]?: ?[(\[]([^)\]]{1,300})""")  # Pydantic's
_DOTTED = re.compile(r"\b(?:messages|input|tools|system)(?:\.\d{1,6}|\[\d{1,6}\])(?:\.\w+|\[\d{1,6}\])*")
_IS_OF_TOOLS = re.compile(r"(?i)schema|\btool|function|\bparameters\b|not of type")
_IS_OF_A_NAME = re.compile(r"(?i)(?:tool|function).{0,40}\bname\b|\bname\b.{0,40}(?:tool|function|pattern)")
_GENERAL_WORDS = set(
    """a an argument bad body contains error failed http input internal invalid is malformed param parameter
    payload provider request returned server the unprocessable entity upstream validation was""".split()  # noqa: SIM905
)
_ALSO_PLAIN_WORDS = {"model", "messages", "input", "user", "stream", "tools", "system", "text", "n", "stop"}
_TOOL_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)


def path_in(facts: Facts) -> Path | None:
    """The place in the request that the error gives."""
    param = as_text(as_object(facts.reply.envelope.get("error")).get("param"))
    said = (
        f"{(facts.error or '')[:_READ]} {param} {dumps(facts.reply.envelope.get('detail')).decode()[:_READ]}"
    )
    found = (
        place[1]
        if (place := _LOCATION.search(said))
        else place[0]
        if (place := _DOTTED.search(said))
        else param
    )
    steps = [step for step in re.findall(r"\w{1,60}", found, re.ASCII) if step != "body"]
    return tuple(int(step) if step.isdigit() else step for step in steps) or None


def fields_named(error: str, names: Iterable[str], *, is_a_refusal: bool = True) -> Iterator[str]:
    """A name that is also a plain word counts only in quotation marks. In a crash, any one word may be."""
    words, quoted = set(re.findall(r"[\w-]+", error)), set(re.findall(r"""['"`]([\w-]+)['"`]""", error))
    for name in sorted(names):
        is_plain = name in _ALSO_PLAIN_WORDS or (name.isalpha() and not is_a_refusal)
        if name in (quoted if is_plain else words):
            yield name


def _flaw_of(tool: Tool, error: str) -> str | None:
    if _IS_OF_A_NAME.search(error) and not _TOOL_NAME.fullmatch(tool.name):
        return "its name may have only letters, digits, `_` and `-`, and 64 at most"
    if tool.schema and tool.schema.get("type", "object") != "object":
        return "its parameters must have the `type` object"
    return first_flaw(tool.schema) if tool.schema else None


def _of_the_tools(facts: Facts, error: str) -> tuple[Blame, str] | None:
    tools = [tool for tool in facts.sent.tools.values() if not tool.freeform]
    named = [tool for tool in tools if re.search(rf"""['"`]{re.escape(tool.name)}['"`]""", error)]
    says_nothing = _GENERAL_WORDS.issuperset(re.findall(r"[a-z]+", error.lower()))
    for tool in named or (tools if says_nothing or _IS_OF_TOOLS.search(error) else []):
        if flaw := _flaw_of(tool, error):
            is_shown = named or facts.status in (400, 422)
            fix = f"Have the harness correct the tool {one_line(tool.name, 80)}: {flaw}."
            return (Blame.HARNESS, fix) if is_shown else (Blame.UNDETERMINED, f"{fix} That may be the cause.")
    if named:
        name = one_line(named[0].name, 80)
        return Blame.UNDETERMINED, f"The schema of {name} is valid. Simplify it, or upgrade the server."
    return None


def _of_a_field(path: Path, value: object) -> str:
    is_a_choice = isinstance(value, str) and path[-1] in ("role", "type") and re.fullmatch(r"\w{1,40}", value)
    place = clip(spelled(path), 120)
    what = f"`{value}` as `{place}`" if is_a_choice else f"`{place}` as it was sent"
    return (
        f"The server does not take {what}. Upgrade the server, or have the harness change it or leave it out."
    )


def clue_to_refusal(facts: Facts) -> tuple[Blame, str] | None:
    """A blame and a fix. A valid field that one server refuses may be either party's fault."""
    if facts.status not in (400, 422, 500):
        return None
    error, body = (facts.error or "")[:_READ], facts.request_object()
    named = tuple(fields_named(error, body, is_a_refusal=facts.status != 500))
    path, value = value_at(body, path_in(facts) or named[:1])
    if path[:1] in ((), ("tools",)) and (found := _of_the_tools(facts, error)):
        return found
    return (Blame.UNDETERMINED, _of_a_field(path, value)) if path else None
