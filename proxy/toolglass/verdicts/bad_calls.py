"""Whose fault a bad call is, where the wire shows it. A parser can cause nearly any fault of a native one."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import NamedTuple

from toolglass.util.text import clip, words_of
from toolglass.verdicts.calls import CheckedCall, check_call
from toolglass.verdicts.checks.reply import CHECK_STOPS
from toolglass.verdicts.facts import Facts
from toolglass_adapters.model.codes import Blame, Outcome
from toolglass_adapters.model.tool_names import flattened
from toolglass_adapters.model.turn import Call, Tool
from toolglass_adapters.wire.jsonio import as_object, dumps

_WELL_FORMED = re.compile(r"[A-Za-z_][A-Za-z0-9_.\-]{0,63}")
_CONTROL_TOKEN = re.compile(
    r"<[|｜][^<>]{0,40}>|<[^<>]{0,40}[|｜]>|</?[a-z_:]{3,30}(?:[>=]|$)|\[[A-Z_]{3,20}\]"
)
# What the headers of some dialects have around a name.
_HEADER_WORDS = re.compile(
    r"^(?:(?:assistant)?(?:to=)?functions[./]|function=|call:)|(?:commentary|analysis|json|:\d+)+$"
)
_NOT_FOUND = re.compile(r"""^tool ['"]([^'"]{1,64})['"] not found$""")
_WRAPPERS = ("arguments", "parameters", "args", "input", "properties")
_UPGRADE = "Upgrade the server, and check that its tool-call parser and chat template belong to this model."


class Clue(NamedTuple):
    """What the wire shows of a bad call's origin."""

    blame: Blame | None = None
    because: str | None = None
    fix: str | None = None


def _takes_a_call(tool: Tool) -> bool:
    parameters = as_object((tool.schema or {}).get("properties"))
    return "name" in parameters and ("arguments" in parameters or "parameters" in parameters)


def _could_be_garbled(name: str, offered: str) -> bool:
    """A parser can cut a name or leave something on its end, but adds no word and changes no letter."""
    if name != offered and name.lower() == offered.lower():
        return False
    letters, own = "".join(words_of(name)), "".join(words_of(offered))
    has_own_word = re.fullmatch(rf"(?:[A-Za-z0-9]+_)*{re.escape(offered)}(?:_[A-Za-z]\w*)?", name)
    return letters in own or (own in letters and not has_own_word)


def _is_invented(checked: CheckedCall, tools: Mapping[str, Tool]) -> bool:
    """Whether a native call names a tool that no parser could have made of a right call.

    A parser can garble an offered name, and can take an argument called `name` for the tool's.
    """
    if not (tools and checked.arguments is not None and _WELL_FORMED.fullmatch(checked.name)):
        return False
    could_be_a_value = "_" not in checked.name or any(
        b'"name"' in dumps(one.schema) for one in tools.values()
    )
    if not checked.arguments and could_be_a_value:
        return False
    return not any(
        _could_be_garbled(checked.name, name) or _takes_a_call(tool) for name, tool in tools.items()
    )


def invented_name_in(error: str, tools: Mapping[str, Tool]) -> str | None:
    """The tool that a parser's error says it has not found, if no garbling of a right call explains it."""
    found = _NOT_FOUND.search(error[:300])
    is_invented = found and _is_invented(CheckedCall(Call(found[1], {"": None})), tools)
    return found[1] if found and is_invented else None


def _with_the_nearest_name(name: str, tools: Mapping[str, Tool], blame: Blame | None) -> Clue:
    letters, offered = "".join(words_of(name[:200])), {"".join(words_of(key[:200])): key for key in tools}
    prefixed = [
        one
        for one in offered
        if min(len(one), len(letters)) > 3 and (one.endswith(letters) or letters.endswith(one))
    ]
    if not (near := get_close_matches(letters, offered, n=1, cutoff=0.8) or prefixed):
        return Clue(blame)
    meant = clip(offered[near[0]], 80)
    fix = (
        f"Check that no prompt spells {meant} otherwise, and have the harness answer such a call with the "
        "names that it offers. A shorter name with no prefix is easier for a model to copy."
    )
    return Clue(blame, f"the nearest that was offered is {meant}", fix)


def _of_name(facts: Facts, checked: CheckedCall) -> Clue:
    name, tools = checked.name, facts.sent.tools
    if checked.call.namespace and name in tools:
        return Clue(because="it names another namespace")
    if name in tools or name in flattened(tools):
        fix = "This server returns no `namespace`. Offer the tools outside any namespace, or upgrade it."
        return Clue(Blame.STACK, "the server flattened its namespace", fix)
    if token := _CONTROL_TOKEN.search(name):
        return Clue(Blame.STACK, f"the server's parser left the marker {token[0]} in the name", _UPGRADE)
    if _HEADER_WORDS.sub("", name).strip() in tools:
        return Clue(Blame.STACK, "the server's parser left part of the call's header in the name", _UPGRADE)
    if any(name.startswith(one) and name[len(one) :] in tools for one in tools):
        return Clue(Blame.STACK, "the server joined the names of two calls", _UPGRADE)
    blame = Blame.MODEL if _is_invented(checked, tools) else None
    return _with_the_nearest_name(name, tools, blame)


def _is_wrapped(checked: CheckedCall, tools: Mapping[str, Tool]) -> str | None:
    """The key that holds valid arguments, one level too deep."""
    arguments = checked.arguments or {}
    key = next((key for key in _WRAPPERS if isinstance(arguments.get(key), dict)), None)
    if key is None or set(arguments) - {key, "name"}:
        return None
    inner = Call(checked.name, arguments[key], namespace=checked.call.namespace)
    return None if check_call(inner, tools).fault else key


def _of_arguments(facts: Facts, checked: CheckedCall) -> Clue:
    request = facts.sent
    if key := _is_wrapped(checked, request.tools):
        fix = (
            "Check that the chat template writes earlier calls as the model does: it copies what it is shown."
        )
        return Clue(None, f"valid arguments are wrapped in an extra `{key}` object", fix)
    has_reasoned = any(message.has_reasoning for message in request.messages)
    if checked.arguments == {} and has_reasoned and not request.keeps_reasoning:
        fix = (
            "Calls can decay to `{}` when the chat template drops earlier reasoning: try "
            '`"chat_template_kwargs": {"preserve_thinking": true}`.'
        )
        return Clue(fix=fix)
    return Clue()


def _of_unparsed(checked: CheckedCall) -> Clue:
    raw = checked.call.raw
    if re.search(r"\}\s*(?:<[|｜][^<>]{0,40}>|</[a-z_:]{3,30}>)\s*\Z", raw[-80:]):
        return Clue(None, "a marker is left after the arguments", _UPGRADE)
    return Clue()


def clue_to(facts: Facts, checked: CheckedCall) -> Clue:
    is_malformed = checked.fault == Outcome.MALFORMED_CALL
    if is_malformed and facts.sent.stop:
        return Clue(fix=CHECK_STOPS)
    if checked.call.source != "native":  # text shows what the model wrote, unless something cut it short
        is_cut = is_malformed and facts.reply.finish not in ("stop", "calls")
        blame = None if is_cut or checked.call.lacks_marker else Blame.MODEL
        is_unknown = checked.fault == Outcome.UNKNOWN_TOOL
        return _with_the_nearest_name(checked.name, facts.request.tools, blame) if is_unknown else Clue(blame)
    if checked.fault == Outcome.UNKNOWN_TOOL:
        return _of_name(facts, checked)
    return _of_unparsed(checked) if is_malformed else _of_arguments(facts, checked)
