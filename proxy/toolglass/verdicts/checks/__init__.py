"""The flags. A new one is a record and its check, in the module for the part of an exchange that it reads."""

from toolglass.verdicts.checks import history, output, prompt, reply, request, results
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.records import UNCHECKED, Flag
from toolglass_adapters.model.codes import FlagName, Outcome

_PLACES: dict[str, int] = {name: place for place, name in enumerate(FlagName)}
_BUILT_IN = (
    *prompt.RECORDS,
    *reply.RECORDS,
    *history.RECORDS,
    *output.RECORDS,
    *request.RECORDS,
    *results.RECORDS,
)
FLAGS: dict[str, Flag] = {
    str(flag.name): flag for flag in sorted(_BUILT_IN, key=lambda flag: _PLACES.get(flag.name, len(_PLACES)))
}


def register(flag: Flag) -> None:
    """Adds a plug-in's flag."""
    FLAGS[flag.name] = flag


def flags_of(facts: Facts, outcome: Outcome) -> tuple[dict[str, str], list[str]]:
    """The raised flags with their evidence, and the names of the checks that could not be made."""
    raised: dict[str, str] = {}
    unchecked: list[str] = []
    if outcome == Outcome.PASSTHROUGH and facts.reply.not_an_answer:
        return raised, unchecked
    from_transcript = facts.exchange.reconstructed
    for name, flag in FLAGS.items():
        if flag.check is None or (from_transcript and flag.needs_wire):
            continue
        detail = flag.check(facts, outcome)
        if detail is UNCHECKED:
            unchecked.append(name)
        elif detail:
            raised[name] = detail
    if from_transcript and not facts.calls:
        unchecked.append(FlagName.TOOLS_DROPPED)
    lacks_schemas = from_transcript and not any(tool.schema for tool in facts.request.tools.values())
    if not all(checked.schema_checked and not lacks_schemas for checked in facts.calls):
        unchecked.append(Outcome.INVALID_ARGUMENTS)
    return raised, unchecked
